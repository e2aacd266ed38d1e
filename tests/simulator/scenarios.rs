//! The scenarios that are written out, and what a breaker with only a name has to achieve in each.

use crate::dependency::Behaviour::{self, *};
use crate::dependency::Latency::*;
use crate::traffic::Arrivals;
use crate::weather::{Caller, Weather};

const LATENCY: f64 = 0.02;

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

#[derive(Clone, Debug)]
pub struct Scenario {
    pub title: &'static str,
    pub weather: Weather,
    pub target: Target,
    /// The seconds' worth of calls that may be refused while the dependency is well.
    pub may_refuse: f64,
}

/// A healthy minute, the trouble, and 70 healthy seconds.
pub fn trouble(behaviour: Behaviour, length: f64) -> Weather {
    let troubles = vec![(60.0..60.0 + length, behaviour)];
    Weather { troubles, end: 130.0 + length, ..Weather::healthy(Fixed(LATENCY)) }
}

pub fn brownout(length: f64) -> Scenario {
    Scenario {
        title: "A queueing server falls to 30% of the demand; a 1 s client timeout",
        weather: trouble(Queues(0.3, 0.3), length).by(Caller::HasClientTimeout(1.0)),
        target: Target::Served(80.0),
        may_refuse: 3.0,
    }
}

pub fn blip() -> Scenario {
    Scenario {
        title: "Connections refused for 2 s",
        weather: trouble(RefusesConnections, 2.0),
        target: Target::None,
        may_refuse: 2.5,
    }
}

/// Where trials hang for long, they are costly, and a tenth of the outage more may be refused.
#[rustfmt::skip]
pub fn all() -> Vec<Scenario> {
    let row = |title, weather, target, may_refuse| Scenario { title, weather, target, may_refuse };
    let well = |title, weather| row(title, weather, Target::None, 0.0);
    let flaky = |share, latency| Weather { errors: (share, LATENCY), ..Weather::healthy(Fixed(latency)) };
    let after_a_minute = |behaviour| Weather { end: 240.0, ..trouble(behaviour, 180.0) };
    vec![
        row("Every call hangs 10 s and fails, for five minutes", trouble(Fails(1.0, 10.0), 300.0), Target::LessWaiting(100.0), 38.0),
        row("No call ever answers, and there is no timeout", trouble(NeverAnswers(1.0), 300.0), Target::Stuck(3.0), 38.0),
        row("The same, behind the caller's own 300 ms timeout", trouble(NeverAnswers(1.0), 300.0).by(Caller::Leaves(1.0, Fixed(0.3))), Target::Reaching(3.0), 8.0),
        row("Four calls in five never end, and there is no timeout", trouble(NeverAnswers(0.8), 600.0), Target::Reaching(20.0), 68.0),
        row("The same, behind the caller's own 2 s timeout", trouble(NeverAnswers(0.8), 300.0).by(Caller::Leaves(1.0, Fixed(2.0))), Target::Reaching(10.0), 8.0),
        blip(),
        row("Connections refused for five minutes", trouble(RefusesConnections, 300.0), Target::Reaching(1.0), 8.0),
        brownout(180.0),
        row("The same, but callers drop the call after 1 s", brownout(180.0).weather.by(Caller::Leaves(1.0, Fixed(1.0))), Target::Served(80.0), 3.0),
        row("It restarts with a tenth of the capacity it needs, and warms over 40 s", trouble(Queues(0.1, 1.0), 40.0).by(Caller::HasClientTimeout(1.0)), Target::Served(70.0), 3.0),
        row("A quota of 30% of the demand; the rest get a quick error", trouble(Quota(0.3), 180.0), Target::Served(80.0), 3.0),
        row("The same quota, handed out at the start of each second", trouble(QuotaEachSecond(0.3), 180.0), Target::Served(80.0), 3.0),
        row("Answers take 10 s and 5% fail at once, with one 2 s outage", Weather { troubles: blip().weather.troubles, ..flaky(0.05, 10.0) }, Target::None, 15.0),
        row("A steady 35% fail", after_a_minute(Fails(0.35, LATENCY)), Target::None, 9.0),
        well("Long polls of up to 30 s, most callers leaving early", Weather::healthy(Between(0.0, 30.0)).by(Caller::Leaves(0.9, Between(0.5, 5.0)))),
        well("The same, but a fifth answer at once and the rest after 30 s", Weather::healthy(Mixed(0.8, LATENCY, 30.0)).by(Caller::Leaves(0.9, Fixed(2.0)))),
        well("Two 1 s calls race, and the loser is dropped", Weather::healthy(Between(0.9, 1.1)).by(Caller::Races)),
        well("Heavy tails", Weather::healthy(HeavyTail(0.01))),
        well("A steady 10% fail", flaky(0.1, LATENCY)),
        well("Bursts of ten times the rate", Weather { arrivals: Arrivals::Bursts, ..flaky(0.05, 0.3) }),
        well("A lasting slowdown from 20 to 600 ms", after_a_minute(Slows(Between(0.3, 0.9)))),
        well("A third of the calls start to take 5 s", after_a_minute(Slows(Mixed(0.33, LATENCY, 5.0)))),
    ]
}
