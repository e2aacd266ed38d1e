//! Worlds in which some calls fail and the rest are healthy. Hardly any healthy call may be lost.

use fastrand::Rng;

use super::{Kind, World};
use crate::chance::{between, spread};
use crate::dependency::Behaviour::{self, *};
use crate::simulation::Traffic;
use crate::traffic::{Arrivals, BadClient};

/// The share of the healthy calls that may be lost during the trouble.
const MAY_LOSE: f64 = 0.05;

#[rustfmt::skip]
pub const KINDS: [Kind; 10] = [
    ("One client adds up to ten times the traffic, all errors", bad_client),
    ("The same from start-up, for good", bad_client_from_the_start),
    ("The same, in bursts of its own", |world, random| bad_client_in(world, random, Arrivals::Bursts)),
    ("The same, beside healthy calls that come in bursts", beside_bursts),
    ("The same, and then a real outage", then_an_outage),
    ("One route fails, and takes 50 to 85% of the calls", broken_route),
    ("The same, on and off", flapping_route),
    ("The same, with streams", streamed_route),
    ("The same, on 20 replicas", route_of_replicas),
    ("Every call in flight fails at one instant", reset),
];

/// An error takes as long as an answer, or a tenth of that.
fn error_time(random: &mut Rng) -> f64 {
    if random.bool() { 1.0 } else { 0.1 }
}

fn add_partial(world: &mut World, behaviour: Behaviour, length: f64) {
    let length = world.add(behaviour, length);
    let healthy = if let FailsLikeAnswers(share, _) = behaviour { 1.0 - share } else { 1.0 };
    world.may_lose += MAY_LOSE * healthy * length;
}

fn bad_client_in(world: &mut World, random: &mut Rng, arrivals: Arrivals) {
    let start = world.weather.end;
    add_partial(world, Answers, 180.0 + 10.0 * world.p90);
    let (during, volume) = (start..world.weather.end, spread(random, 1.5..10.0));
    world.weather.bad_client =
        Some(BadClient { during, volume, arrivals, time: error_time(random) });
}

fn bad_client(world: &mut World, random: &mut Rng) {
    bad_client_in(world, random, Arrivals::Poisson);
}

fn bad_client_from_the_start(world: &mut World, random: &mut Rng) {
    world.weather.end = between(random, 1.0..10.0).ceil();
    bad_client(world, random);
    world.weather.bad_client.iter_mut().for_each(|it| it.during.end = 1e6);
    world.may_lose += MAY_LOSE * (120.0 + 10.0 * world.p90);
}

fn beside_bursts(world: &mut World, random: &mut Rng) {
    world.weather.arrivals = Arrivals::Bursts;
    bad_client(world, random);
}

/// Most trials after the outage are the bad client's, and fail.
fn then_an_outage(world: &mut World, random: &mut Rng) {
    bad_client(world, random);
    world.weather.bad_client.iter_mut().for_each(|it| it.during.end = 1e6);
    world.add(Fails(1.0, world.weather.errors.1), between(random, 30.0..120.0));
    world.may_lose = 6.0 + 2.0 * world.p90;
}

fn broken_route(world: &mut World, random: &mut Rng) {
    let behaviour = FailsLikeAnswers(between(random, 0.5..0.85), error_time(random));
    add_partial(world, behaviour, 180.0 + 10.0 * world.p90);
}

fn flapping_route(world: &mut World, random: &mut Rng) {
    let behaviour = FailsLikeAnswers(between(random, 0.5..0.85), error_time(random));
    for _ in 0..5 {
        add_partial(world, behaviour, between(random, 20.0..60.0));
        world.weather.end += between(random, 10.0..40.0).ceil();
    }
}

fn streamed_route(world: &mut World, random: &mut Rng) {
    world.weather.is_streamed = true;
    broken_route(world, random);
}

fn route_of_replicas(world: &mut World, random: &mut Rng) {
    world.traffic = Traffic { replicas: 20, rate: 20.0 * world.traffic.rate, ..world.traffic };
    broken_route(world, random);
}

fn reset(world: &mut World, _: &mut Rng) {
    world.add(ResetsConnections, 1.0);
}
