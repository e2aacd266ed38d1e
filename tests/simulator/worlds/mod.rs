//! Draws worlds at random: a dependency, its traffic, a trouble, and what a breaker has to achieve.
//!
//! Times are in seconds, and losses in seconds' worth of traffic.

mod loaded;
mod partial;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use crate::chance::{between, spread};
use crate::dependency::Behaviour::{self, *};
use crate::dependency::Latency;
use crate::simulation::Traffic;
use crate::traffic::{Arrival, Arrivals};
use crate::weather::{Caller, Weather};

/// The calls that a breaker may take to notice errors: two windows.
const TO_NOTICE: f64 = 200.0;
/// The calls that it may take to notice a hang.
const TO_NOTICE_A_HANG: f64 = 30.0;

type Trouble = fn(&mut World, &mut Rng);
type Kind = (&'static str, Trouble);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The dependency is well, or is in trouble as a whole.
    Whole,
    /// Some calls fail, and the rest are healthy.
    Partial,
    /// The server slows down with load.
    Loaded,
}

impl Family {
    pub const ALL: [Self; 3] = [Self::Whole, Self::Partial, Self::Loaded];

    /// Its kinds, each with a number of its own to mix into the seed.
    fn kinds(self) -> impl Iterator<Item = (u64, Kind)> {
        let (first, kinds): (u64, &[Kind]) = match self {
            Self::Whole => (0, &KINDS),
            Self::Partial => (32, &partial::KINDS),
            Self::Loaded => (64, &loaded::KINDS),
        };
        (first..).zip(kinds.iter().copied())
    }
}

/// The troubles that other kinds of traffic meet in turn.
const COMMON: [Trouble; 5] = [|_, _| (), some_fail, outage, hang, quota];

#[rustfmt::skip]
const KINDS: [Kind; 22] = [
    ("No trouble", |_, _| ()),
    ("A job adds slow calls, again and again", |world, random| job(world, random, false)),
    ("Slow batches take turns with the other calls", |world, random| job(world, random, true)),
    ("It stalls, then answers everything", stall),
    ("15 to 30% more calls fail or hang", some_fail),
    ("70 to 85% fail", most_fail),
    ("All fail quickly", outage),
    ("The same, on and off", flapping),
    ("All hang until the client gives up", hang),
    ("It rejects what is over its capacity", quota),
    ("It queues what is over its capacity", queue),
    ("A hang from start-up", hang_from_the_start),
    ("Two troubles in a row", two_troubles),
    ("A fixed pool of workers", pool),
    ("Bursts", bursts),
    ("One call a minute", trickle),
    ("20 replicas", replicas),
    ("Streams: no trouble, most fail, an outage or a quota", streams),
    ("Streams fall silent before the first item", |world, random| falls_silent(world, random, 0.0)),
    ("Streams fall silent half way", |world, random| falls_silent(world, random, 0.5)),
    ("Streams break off half way", breaks_off),
    ("Subscriptions that are quiet for hours", subscriptions),
];

#[derive(Clone, Debug)]
pub struct World {
    pub family: Family,
    pub kind: &'static str,
    pub weather: Weather,
    pub traffic: Traffic,
    /// How many fewer good answers than with no breaker it may get, while the dependency is not sick.
    pub may_lose: f64,
    /// The calls that may reach a sick dependency: this many, and this share of those that arrive.
    pub may_reach: (f64, f64),
    /// Without a stated `failure_rate`, quick errors may reach a dead dependency this many more times.
    pub may_reach_by_default: f64,
    /// Most calls fail and the rest are healthy. A stated `failure_rate` has to open, and the default must not.
    pub most_fail: bool,
    /// The share of a sick dependency's capacity that has to be served.
    pub must_serve: f64,
    median: f64,
    p90: f64,
}

impl World {
    fn new(family: Family, kind: &'static str, seed: u64, random: &mut Rng) -> Self {
        let (rate, median) = (spread(random, 1.0..300.0), spread(random, 0.002..30.0));
        let sigma = if random.bool() { 0.25 } else { 1.0 };
        let outliers = if random.u8(..4) == 0 { 0.01 } else { 0.0 };
        let errors = (between(random, 0.0..0.1), spread(random, 0.001..0.05));
        let p90 = median * (1.28_f64 * sigma).exp();
        let healthy = Weather::healthy(Latency::LogNormal { median, sigma, outliers });
        Self {
            family,
            kind,
            weather: Weather { errors, end: (60.0 + 3.0 * p90 + 40.0 / rate).ceil(), ..healthy },
            traffic: Traffic::new(rate, seed),
            may_lose: 0.0,
            may_reach: (0.0, 1.0),
            may_reach_by_default: 0.0,
            most_fail: false,
            must_serve: 0.0,
            median,
            p90,
        }
    }

    fn replay(&mut self, trace: &Arc<[Arrival]>, random: &mut Rng) {
        let mut times: Vec<f64> = trace.iter().filter_map(|it| it.work).collect();
        times.sort_by(f64::total_cmp);
        (self.median, self.p90) = (times[times.len() / 2], times[times.len() * 9 / 10]);
        let length = trace[trace.len() - 1].at;
        self.traffic.rate = trace.len() as f64 / length;
        self.weather.arrivals = Arrivals::Replay(Arc::clone(trace));
        self.weather.end = between(random, 120.0..length - 900.0).ceil();
    }

    pub fn is_healthy(&self) -> bool {
        self.weather.troubles.is_empty()
    }

    /// Adds a trouble to the end of the run, and returns its length.
    fn add(&mut self, behaviour: Behaviour, length: f64) -> f64 {
        let start = self.weather.end;
        self.weather.end += length.ceil();
        self.weather.troubles.push((start..self.weather.end, behaviour));
        length.ceil()
    }

    /// Allows more calls to reach it, for each replica.
    fn allow(&mut self, calls: f64) {
        self.may_reach = (self.may_reach.0 + calls * f64::from(self.traffic.replicas), 0.0);
    }

    /// Allows recovery to take a tenth of the latest trouble longer, if its trials are costly. There is about one
    /// trial a second, and each holds its caller for this long.
    fn spare_costly_trials(&mut self, holds_for: f64) {
        let workers = (self.rate_of_one() * self.median).max(2.0);
        if self.rate_of_one() < 20.0 || holds_for > workers {
            self.spare_the_trials();
        }
    }

    fn spare_the_trials(&mut self) {
        let length = self.weather.troubles.last().map_or(0.0, |it| it.0.end - it.0.start);
        self.may_lose += (length / 10.0).min(300.0);
    }

    fn rate_of_one(&self) -> f64 {
        self.traffic.rate / f64::from(self.traffic.replicas)
    }

    /// Gives the client a timeout, and returns it.
    fn time_out(&mut self, random: &mut Rng) -> f64 {
        let time = (self.p90 * between(random, 3.0..6.0)).max(spread(random, 1.0..10.0));
        self.weather.caller = Caller::HasClientTimeout(time);
        time
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, weather, traffic: Traffic { rate, seed, .. }, median, p90, .. } = self;
        let (errors, trouble, caller) = (weather.errors.0, weather.troubles.last(), weather.caller);
        write!(f, "{kind}, seed {seed}: {rate:.2} calls a second, median {median:.3} s, ")?;
        write!(f, "p90 {p90:.3} s, {errors:.2} fail, {trouble:.2?}, {caller:.1?}")?;
        weather.bad_client.iter().try_for_each(|it| write!(f, ", {it:.1?}"))?;
        weather.server.iter().try_for_each(|it| write!(f, ", {it:.2?}"))
    }
}

/// A world of each kind for each seed. A long world has its rate lowered to about `most_calls`.
pub fn draw(
    family: Family,
    seeds: Range<u64>,
    most_calls: f64,
    trace: Option<&Arc<[Arrival]>>,
) -> Vec<World> {
    let replayed = trace.filter(|_| family == Family::Whole);
    let replayed = replayed.map(|_| (KINDS.len() as u64, ("Replayed traffic", common as Trouble)));
    let mut worlds = Vec::new();
    for (index, (kind, trouble)) in family.kinds().chain(replayed) {
        for seed in seeds.clone() {
            let trace = trace.filter(|_| index == KINDS.len() as u64);
            let draw = |slower: f64| {
                let random = &mut Rng::with_seed(seed << 8 | index).fork();
                let mut world = World::new(family, kind, seed, random);
                world.traffic.rate /= slower;
                trace.inspect(|trace| world.replay(trace, random));
                trouble(&mut world, random);
                world.weather.end += (120.0 + 10.0 * world.p90).ceil();
                world
            };
            let whole = draw(1.0);
            let volume = 1.0 + whole.weather.bad_client.map_or(0.0, |it| it.volume);
            worlds.push(draw(
                (volume * whole.traffic.rate * whole.weather.end / most_calls).max(1.0),
            ));
        }
    }
    worlds
}

fn common(world: &mut World, random: &mut Rng) {
    COMMON[world.traffic.seed as usize % COMMON.len()](world, random);
}

fn job(world: &mut World, random: &mut Rng, is_alone: bool) {
    let (period, work) = (between(random, 90.0..150.0), between(random, 2.0..15.0));
    world.weather.arrivals = Arrivals::Job { period, work, is_alone };
    world.weather.end += (3.0 * period).ceil();
    // One slow call's time, once, at four times the usual rate.
    world.may_lose = 4.0 * work;
}

fn stall(world: &mut World, random: &mut Rng) {
    world.may_lose = world.add(Stalls, between(random, 0.0..5.0));
}

fn some_fail(world: &mut World, random: &mut Rng) {
    let share = between(random, 0.15..0.3);
    let behaviour = if random.bool() {
        Fails(share, world.weather.errors.1)
    } else {
        world.time_out(random);
        NeverAnswers(share)
    };
    world.may_lose = 0.01 * world.add(behaviour, 300.0);
}

fn most_fail(world: &mut World, random: &mut Rng) {
    let behaviour = Fails(between(random, 0.7..0.85), world.weather.errors.1);
    let length = world.add(behaviour, 180.0 + 10.0 * world.p90);
    world.allow(TO_NOTICE + length.max(0.25 * length * world.rate_of_one()));
    (world.may_lose, world.most_fail) = (6.0, true);
}

fn fail_quickly(world: &mut World, length: f64) {
    let length = world.add(Fails(1.0, world.weather.errors.1), length);
    world.allow(TO_NOTICE + length);
    world.spare_costly_trials(0.0);
    world.may_reach_by_default += (2.0 + 4.0 * world.p90) * world.traffic.rate;
}

fn outage(world: &mut World, random: &mut Rng) {
    let length = spread(random, 2.0..300.0);
    fail_quickly(world, length);
    world.may_lose += length.clamp(2.0, 6.0);
}

fn flapping(world: &mut World, random: &mut Rng) {
    for _ in 0..5 {
        fail_quickly(world, between(random, 10.0..40.0));
        world.weather.end += between(random, 10.0..40.0).ceil();
        world.may_lose += 4.0;
    }
}

fn hang_noticed_in(world: &mut World, random: &mut Rng, behaviour: Behaviour, time: f64) {
    let timeout = world.time_out(random);
    let length = world.add(behaviour, between(random, 30.0..300.0) + 2.0 * time);
    world.allow(time * world.rate_of_one() + TO_NOTICE_A_HANG + length / 2.0);
    world.may_lose += 6.0 + 1.5 * world.median;
    // With no answer to go by, the client of a hang from start-up has no timeout. Neither need a stream's reader.
    let has_timeout = !world.weather.is_streamed && world.weather.troubles[0].0.start > 0.0;
    world.spare_costly_trials(if has_timeout { timeout } else { f64::MAX });
}

fn hang(world: &mut World, random: &mut Rng) {
    hang_noticed_in(world, random, NeverAnswers(1.0), 2.0 + 2.0 * world.p90);
}

fn hang_from_the_start(world: &mut World, random: &mut Rng) {
    world.weather.end = 0.0;
    hang_noticed_in(world, random, NeverAnswers(1.0), 62.0);
    world.weather.caller = Caller::Waits;
}

fn two_troubles(world: &mut World, random: &mut Rng) {
    let order: [Trouble; 2] = if random.bool() { [outage, hang] } else { [hang, outage] };
    order[0](world, random);
    world.weather.end += between(random, 0.0..60.0).floor();
    order[1](world, random);
}

fn quota(world: &mut World, random: &mut Rng) {
    world.add(Quota(between(random, 0.15..0.3)), 180.0 + 10.0 * world.p90);
    (world.must_serve, world.may_lose) = (0.8, 6.0);
}

fn queue(world: &mut World, random: &mut Rng) {
    // The client waits for at least a few of the server's turns.
    let patience = world.time_out(random).max(20.0 / world.traffic.rate);
    world.weather.caller = Caller::HasClientTimeout(patience);
    let capacity = between(random, 0.15..0.3);
    world.add(Queues(capacity, capacity), 180.0 + 40.0 * patience);
    (world.must_serve, world.may_lose) = (0.75, 6.0 + 3.0 * world.p90);
}

fn pool(world: &mut World, random: &mut Rng) {
    let (workers, rest) = (spread(random, 4.0..256.0) as u32, spread(random, 0.1..1.0));
    world.weather.arrivals = Arrivals::Pool { workers, rest };
    world.traffic.rate = f64::from(workers) / (rest + (world.median + world.p90) / 2.0);
    world.weather.end += (40.0 / world.traffic.rate).ceil();
    common(world, random);
}

fn bursts(world: &mut World, random: &mut Rng) {
    world.weather.arrivals = Arrivals::Bursts;
    common(world, random);
    // A whole burst is under way before any of it is late.
    if world.may_reach.1 == 0.0 {
        world.allow(10.0 * world.traffic.rate);
    }
}

fn trickle(world: &mut World, random: &mut Rng) {
    (world.traffic.rate, world.weather.end) = (1.0 / 60.0, 3_600.0);
    let (length, timeout) = (between(random, 600.0..7_200.0), world.time_out(random));
    match world.traffic.seed % 3 {
        0 => world.weather.end += length.ceil(),
        1 => _ = world.add(RefusesConnections, length),
        _ => _ = world.add(Fails(1.0, timeout), length),
    }
    world.spare_the_trials();
    world.weather.end += 3_600.0;
}

fn replicas(world: &mut World, random: &mut Rng) {
    world.traffic = Traffic { replicas: 20, rate: 20.0 * world.traffic.rate, ..world.traffic };
    common(world, random);
}

fn streams(world: &mut World, random: &mut Rng) {
    world.weather.is_streamed = true;
    [COMMON[0], most_fail, outage, quota][world.traffic.seed as usize % 4](world, random);
}

/// Half of the readers have a timeout of their own.
fn falls_silent(world: &mut World, random: &mut Rng, share: f64) {
    world.weather.is_streamed = true;
    hang_noticed_in(world, random, FallsSilent(share), 2.0 + 2.0 * world.p90);
    world.weather.caller = match world.weather.caller {
        Caller::HasClientTimeout(time) if random.bool() => {
            Caller::Leaves(1.0, Latency::Fixed(time))
        }
        _ => Caller::Waits,
    };
}

/// Failures that take as long as this show no sooner than a hang, and are held to its targets.
fn breaks_off(world: &mut World, random: &mut Rng) {
    world.weather.is_streamed = true;
    hang_noticed_in(world, random, BreaksOff, 2.0 + 2.0 * world.p90);
    world.allow(TO_NOTICE);
    world.weather.caller = Caller::Waits;
}

fn subscriptions(world: &mut World, random: &mut Rng) {
    (world.weather.is_streamed, world.weather.latency) =
        (true, Latency::Between(20_000.0, 90_000.0));
    world.weather.end += 600.0;
    if random.bool() {
        outage(world, random);
    }
}
