//! How a dependency behaves. Times are in seconds.

use std::ops::Range;

use fastrand::Rng;

use crate::weather::Weather;

/// How long an error takes when there is no work behind it.
const AT_ONCE: f64 = 0.001;

#[derive(Clone, Copy, Debug)]
pub enum Latency {
    Fixed(f64),
    /// Uniform between the two.
    Between(f64, f64),
    /// Pareto with shape 1.2, from this time up to a minute.
    HeavyTail(f64),
    /// This share takes the second time, and the rest the first.
    Mixed(f64, f64, f64),
    /// A share `outliers` of the calls take a hundred times as long.
    LogNormal {
        median: f64,
        sigma: f64,
        outliers: f64,
    },
}

impl Latency {
    pub fn draw(self, random: &mut Rng) -> f64 {
        match self {
            Self::Fixed(time) => time,
            Self::Between(least, most) => least + (most - least) * random.f64(),
            Self::HeavyTail(least) => (least / (1.0 - random.f64()).powf(1.0 / 1.2)).min(60.0),
            Self::Mixed(share, quick, slow) => {
                if random.f64() < share {
                    slow
                } else {
                    quick
                }
            }
            Self::LogNormal { median, sigma, outliers } => {
                let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
                let normal = radius * (std::f64::consts::TAU * random.f64()).cos();
                median * (sigma * normal).exp() * if random.f64() < outliers { 100.0 } else { 1.0 }
            }
        }
    }
}

/// Capacities are shares of the demand.
#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    Answers,
    /// It answers, but takes these times.
    Slows(Latency),
    /// It answers nothing until the trouble ends, and then everything.
    Stalls,
    /// This share of calls fails after this long.
    Fails(f64, f64),
    /// One route is broken. This share of calls fails, after that share of the time of an answer.
    FailsLikeAnswers(f64, f64),
    /// The calls that are in flight when the trouble begins all fail at that instant.
    ResetsConnections,
    /// The weather's server is in trouble, and has capacity for this share.
    IsLoaded(f64),
    /// This share of calls never ends.
    NeverAnswers(f64),
    /// Every answer falls silent when this share of it has been sent.
    FallsSilent(f64),
    /// Every answer breaks off half way.
    BreaksOff,
    RefusesConnections,
    /// Serves calls in order, also those whose callers have left. Its capacity grows from the first
    /// share to the second during the trouble.
    Queues(f64, f64),
    /// A token bucket that holds a second's worth.
    Quota(f64),
    /// The same quota, handed out at the start of each second.
    QuotaEachSecond(f64),
}

impl Behaviour {
    /// The share of the demand that it can serve, when `progress` of the trouble has passed.
    pub fn capacity(self, progress: f64) -> f64 {
        match self {
            Self::Answers | Self::Slows(_) | Self::Stalls | Self::ResetsConnections => 1.0,
            // Whatever its share, the other routes are well.
            Self::FailsLikeAnswers(..) => 1.0,
            Self::Fails(share, _) | Self::NeverAnswers(share) => 1.0 - share,
            Self::FallsSilent(_) | Self::BreaksOff | Self::RefusesConnections => 0.0,
            Self::Queues(first, last) => first + (last - first) * progress,
            Self::IsLoaded(capacity) | Self::Quota(capacity) | Self::QuotaEachSecond(capacity) => {
                capacity
            }
        }
    }
}

/// A call brings its own luck, so that it fares alike under every protection that lets it through.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub seed: u64,
    /// How long a healthy answer takes, if the traffic says so.
    pub work: Option<f64>,
    pub fails_after: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Reply {
    /// `None` for never.
    pub after: Option<f64>,
    pub is_ok: bool,
    /// For how long a streamed answer gives items.
    pub flows_for: Option<f64>,
}

pub struct Dependency {
    demand: f64,
    busy_until: f64,
    /// The quota that is left, and when that was worked out.
    tokens: (f64, f64),
}

impl Dependency {
    pub fn new(demand: f64) -> Self {
        Self { demand, busy_until: 0.0, tokens: (0.0, f64::MIN) }
    }

    pub fn reply(&mut self, weather: &Weather, call: Call, now: f64) -> Reply {
        let random = &mut Rng::with_seed(call.seed);
        let (behaviour, trouble) = weather.at(now);
        let per_second = weather.capacity(now) * self.demand;
        let work = call.work.unwrap_or_else(|| weather.latency.draw(random));
        let (errors, error_time) = weather.errors;
        let (after, is_ok) = match behaviour {
            _ if random.f64() < errors => (error_time, false),
            _ if call.fails_after.is_some() && behaviour.capacity(0.0) > 0.0 => {
                (work * call.fails_after.unwrap_or_default(), false)
            }
            Behaviour::FailsLikeAnswers(share, time) if random.f64() < share => {
                (work * time, false)
            }
            Behaviour::Fails(share, time) if random.f64() < share => (time, false),
            Behaviour::NeverAnswers(share) if random.f64() < share => {
                return Reply { after: None, is_ok: false, flows_for: None };
            }
            Behaviour::Answers
            | Behaviour::Fails(..)
            | Behaviour::FailsLikeAnswers(..)
            | Behaviour::ResetsConnections
            | Behaviour::IsLoaded(_)
            | Behaviour::NeverAnswers(_) => (work, true),
            Behaviour::FallsSilent(share) => {
                return Reply { after: None, is_ok: false, flows_for: Some(work * share) };
            }
            Behaviour::BreaksOff => {
                return Reply {
                    after: Some(work / 2.0),
                    is_ok: false,
                    flows_for: Some(work / 2.0),
                };
            }
            Behaviour::Slows(latency) => (latency.draw(random), true),
            Behaviour::Stalls => (trouble.end - now + work, true),
            Behaviour::RefusesConnections => (AT_ONCE, false),
            Behaviour::Queues(..) => {
                let start = self.busy_until.max(now);
                self.busy_until = start + 1.0 / per_second;
                (start - now + work, true)
            }
            Behaviour::Quota(_) => self.spend(per_second, now, work),
            Behaviour::QuotaEachSecond(_) => self.spend(per_second, now.floor(), work),
        };
        let is_cut = |it: &&(Range<f64>, Behaviour)| {
            matches!(it.1, Behaviour::ResetsConnections) && (now..now + after).contains(&it.0.start)
        };
        let (after, is_ok) = weather
            .troubles
            .iter()
            .find(is_cut)
            .map_or((after, is_ok), |it| (it.0.start - now, false));
        Reply { after: Some(after), is_ok, flows_for: is_ok.then_some(after) }
    }

    fn spend(&mut self, per_second: f64, now: f64, latency: f64) -> (f64, bool) {
        let (left, since) = self.tokens;
        let tokens = (left + (now - since) * per_second).min(per_second.max(1.0));
        self.tokens = (if tokens >= 1.0 { tokens - 1.0 } else { tokens }, now);
        if tokens >= 1.0 { (latency, true) } else { (AT_ONCE, false) }
    }
}
