//! How a dependency behaves. Times are in seconds.

use fastrand::Rng;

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
        }
    }
}

/// Capacities are shares of the demand.
#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    Answers(Latency),
    /// This share of calls fails after `error_time`.
    Flaky {
        share: f64,
        error_time: f64,
        latency: Latency,
    },
    RefusesConnections,
    /// Every call fails after this long.
    Hangs(f64),
    NeverAnswers,
    /// Serves calls in order, also those whose callers have left. Its capacity grows from the first
    /// share to the second during the trouble.
    Queues {
        capacity: (f64, f64),
        latency: f64,
    },
    /// A token bucket that holds a second's worth.
    Quota {
        capacity: f64,
        latency: f64,
    },
    /// The same quota, handed out at the start of each second.
    QuotaEachSecond {
        capacity: f64,
        latency: f64,
    },
}

impl Behaviour {
    /// The share of the demand that it can serve, when `progress` of the trouble has passed.
    pub fn capacity(self, progress: f64) -> f64 {
        match self {
            Self::Answers(_) => 1.0,
            Self::Flaky { share, .. } => 1.0 - share,
            Self::RefusesConnections | Self::Hangs(_) | Self::NeverAnswers => 0.0,
            Self::Queues { capacity: (first, last), .. } => first + (last - first) * progress,
            Self::Quota { capacity, .. } | Self::QuotaEachSecond { capacity, .. } => capacity,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reply {
    /// `None` for never.
    pub after: Option<f64>,
    pub is_ok: bool,
}

pub struct Dependency {
    random: Rng,
    demand: f64,
    busy_until: f64,
    /// The quota that is left, and when that was worked out.
    tokens: (f64, f64),
}

impl Dependency {
    pub fn new(seed: u64, demand: f64) -> Self {
        Self { random: Rng::with_seed(seed), demand, busy_until: 0.0, tokens: (0.0, f64::MIN) }
    }

    pub fn reply(&mut self, behaviour: Behaviour, progress: f64, now: f64) -> Reply {
        let per_second = behaviour.capacity(progress) * self.demand;
        let (after, is_ok) = match behaviour {
            Behaviour::Flaky { share, error_time, .. } if self.random.f64() < share => {
                (error_time, false)
            }
            Behaviour::Answers(latency) | Behaviour::Flaky { latency, .. } => {
                (latency.draw(&mut self.random), true)
            }
            Behaviour::RefusesConnections => (AT_ONCE, false),
            Behaviour::Hangs(time) => (time, false),
            Behaviour::NeverAnswers => return Reply { after: None, is_ok: false },
            Behaviour::Queues { latency, .. } => {
                let start = self.busy_until.max(now);
                self.busy_until = start + 1.0 / per_second;
                (start - now + latency, true)
            }
            Behaviour::Quota { latency, .. } => self.spend(per_second, now, latency),
            Behaviour::QuotaEachSecond { latency, .. } => {
                self.spend(per_second, now.floor(), latency)
            }
        };
        Reply { after: Some(after), is_ok }
    }

    fn spend(&mut self, per_second: f64, now: f64, latency: f64) -> (f64, bool) {
        let (left, since) = self.tokens;
        let tokens = (left + (now - since) * per_second).min(per_second.max(1.0));
        self.tokens = (if tokens >= 1.0 { tokens - 1.0 } else { tokens }, now);
        if tokens >= 1.0 { (latency, true) } else { (AT_ONCE, false) }
    }
}
