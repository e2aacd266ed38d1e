//! The kinds of weather, and what a breaker with only a name has to achieve in each.

use std::ops::Range;

use crate::dependency::Behaviour::{self, *};
use crate::dependency::Latency::{self, *};

const LATENCY: f64 = 0.02;
pub const HEALTHY: Behaviour = Answers(Fixed(LATENCY));

#[derive(Clone, Copy, Debug)]
pub enum Caller {
    Waits,
    /// Its HTTP client returns an error after this long.
    HasClientTimeout(f64),
    /// This share of callers drop the guarded call after a time.
    Leaves(f64, Latency),
    /// It makes two calls, and drops the slower.
    Races,
}

/// A bound on what happens during the trouble.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    None,
    /// Callers wait at least this many times less than with no breaker.
    LessWaiting(f64),
    /// At most this many seconds' worth of calls never end.
    Stuck(f64),
    /// At most this percentage of calls reach the dependency.
    Reaching(f64),
    /// At least this percentage of its capacity is served.
    Served(f64),
}

/// Times are in seconds.
#[derive(Clone, Debug)]
pub struct Weather {
    pub title: &'static str,
    pub usual: Behaviour,
    pub troubles: Vec<(Range<f64>, Behaviour)>,
    pub end: f64,
    pub caller: Caller,
    /// Each ten seconds' calls all come within one second.
    pub is_bursty: bool,
    pub target: Target,
    /// The seconds' worth of calls that may be refused while the dependency is well.
    pub may_refuse: f64,
}

impl Weather {
    pub fn steady(title: &'static str, usual: Behaviour) -> Self {
        Self {
            title,
            usual,
            troubles: Vec::new(),
            end: 180.0,
            caller: Caller::Waits,
            is_bursty: false,
            target: Target::None,
            may_refuse: 0.0,
        }
    }

    /// A healthy minute, the trouble, and 70 healthy seconds.
    pub fn trouble(title: &'static str, behaviour: Behaviour, length: f64) -> Self {
        let troubles = vec![(60.0..60.0 + length, behaviour)];
        Self { troubles, end: 130.0 + length, ..Self::steady(title, HEALTHY) }
    }

    pub fn by(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    fn expect(self, target: Target, may_refuse: f64) -> Self {
        Self { target, may_refuse, ..self }
    }

    /// The behaviour at `now`, and how far through its trouble that is.
    pub fn at(&self, now: f64) -> (Behaviour, f64) {
        let trouble = self.troubles.iter().find(|(range, _)| range.contains(&now));
        trouble.map_or((self.usual, 0.0), |(Range { start, end }, it)| {
            (*it, (now - start) / (end - start))
        })
    }

    /// Whether the dependency cannot serve most of the demand.
    pub fn is_sick(&self, now: f64) -> bool {
        let is_bad = |behaviour: &Behaviour| behaviour.capacity(0.0) <= 0.5;
        self.troubles.iter().any(|(range, behaviour)| range.contains(&now) && is_bad(behaviour))
    }
}

pub fn brownout(length: f64) -> Weather {
    let slow = Queues { capacity: (0.3, 0.3), latency: LATENCY };
    Weather::trouble(
        "A queueing server falls to 30% of the demand; a 1 s client timeout",
        slow,
        length,
    )
    .by(Caller::HasClientTimeout(1.0))
    .expect(Target::Served(80.0), 3.0)
}

pub fn blip() -> Weather {
    Weather::trouble("Connections refused for 2 s", RefusesConnections, 2.0)
        .expect(Target::None, 2.5)
}

#[rustfmt::skip]
pub fn all() -> Vec<Weather> {
    let (trouble, steady) = (Weather::trouble, Weather::steady);
    let flaky = |share, latency| Flaky { share, error_time: LATENCY, latency: Fixed(latency) };
    let after_a_minute = |title, behaviour| Weather { end: 240.0, ..trouble(title, behaviour, 180.0) };
    vec![
        trouble("Every call hangs 10 s and fails, for five minutes", Hangs(10.0), 300.0).expect(Target::LessWaiting(100.0), 8.0),
        trouble("No call ever answers, and there is no timeout", NeverAnswers, 300.0).expect(Target::Stuck(3.0), 8.0),
        trouble("The same, behind the caller's own 300 ms timeout", NeverAnswers, 300.0).by(Caller::Leaves(1.0, Fixed(0.3))).expect(Target::Reaching(3.0), 8.0),
        blip(),
        trouble("Connections refused for five minutes", RefusesConnections, 300.0).expect(Target::Reaching(1.0), 8.0),
        brownout(180.0),
        Weather { title: "The same, but callers drop the call after 1 s", ..brownout(180.0).by(Caller::Leaves(1.0, Fixed(1.0))) },
        trouble("It restarts with a tenth of the capacity it needs, and warms over 40 s", Queues { capacity: (0.1, 1.0), latency: LATENCY }, 40.0).by(Caller::HasClientTimeout(1.0)).expect(Target::Served(70.0), 3.0),
        trouble("A quota of 30% of the demand; the rest get a quick error", Quota { capacity: 0.3, latency: LATENCY }, 180.0).expect(Target::Served(80.0), 3.0),
        trouble("The same quota, handed out at the start of each second", QuotaEachSecond { capacity: 0.3, latency: LATENCY }, 180.0).expect(Target::Served(80.0), 3.0),
        Weather { usual: flaky(0.05, 10.0), end: 180.0, ..trouble("Answers take 10 s and 5% fail at once, with one 2 s outage", RefusesConnections, 2.0) }.expect(Target::None, 15.0),
        after_a_minute("A steady 35% fail", flaky(0.35, LATENCY)).expect(Target::None, 9.0),
        steady("Long polls of up to 30 s, most callers leaving early", Answers(Between(0.0, 30.0))).by(Caller::Leaves(0.9, Between(0.5, 5.0))),
        steady("The same, but a fifth answer at once and the rest after 30 s", Answers(Mixed(0.8, LATENCY, 30.0))).by(Caller::Leaves(0.9, Fixed(2.0))),
        steady("Two 1 s calls race, and the loser is dropped", Answers(Between(0.9, 1.1))).by(Caller::Races),
        steady("Heavy tails", Answers(HeavyTail(0.01))),
        steady("A steady 10% fail", flaky(0.1, LATENCY)),
        Weather { is_bursty: true, ..steady("Bursts of ten times the rate", flaky(0.05, 0.3)) },
        after_a_minute("A lasting slowdown from 20 to 600 ms", Answers(Between(0.3, 0.9))),
        after_a_minute("A third of the calls start to take 5 s", Answers(Mixed(0.33, LATENCY, 5.0))),
    ]
}
