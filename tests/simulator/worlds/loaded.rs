//! Worlds whose server slows down with load. It must not stay collapsed.
//!
//! The demand holds still in these worlds, and the number of cores changes, which comes to the same.

use fastrand::Rng;

use super::{Kind, World};
use crate::chance::{between, spread};
use crate::dependency::{Behaviour, Latency};
use crate::server::{Cores, Model};
use crate::weather::Caller;

/// The load on a server that is well.
const USUAL_LOAD: f64 = 0.6;
/// A server that serves less than this share of its capacity has collapsed.
const COLLAPSED: f64 = 0.25;

#[rustfmt::skip]
pub const KINDS: [Kind; 6] = [
    ("Demand creeps up to 1.2 to 3 times the capacity", |world, random| overload(world, random, 300.0, true)),
    ("Demand jumps there for five minutes", |world, random| overload(world, random, 300.0, false)),
    ("It jumps, and capacity follows after 90 s", |world, random| overload(world, random, 90.0, false)),
    ("A stall, while the callers above retry three times", stall),
    ("A restart with a cold cache", cold_cache),
    ("A jump or a stall, with contention and patient clients", collapse),
];

/// Gives the world a server whose capacity in trouble is `1 / load` of the demand.
fn serve(world: &mut World, random: &mut Rng, load: f64, cores: impl FnOnce(f64) -> Cores) {
    let (few, time) = (spread(random, 4.0..32.0).round(), spread(random, 0.05..0.5));
    let patience = spread(random, 1.0..30.0).max(6.0 * time);
    world.weather.caller = Caller::HasClientTimeout(patience);
    equip(world, random, load, (cores(few), few, time));
}

/// Like `serve`, for a server that has `few` cores in trouble, and takes `time` for a call.
fn equip(world: &mut World, random: &mut Rng, load: f64, (cores, few, time): (Cores, f64, f64)) {
    let sigma = 0.25;
    world.traffic.rate = load * few / time;
    (world.median, world.p90) = (time, 1.4 * time);
    world.weather.latency =
        Latency::LogNormal { median: time / (sigma * sigma / 2.0_f64).exp(), sigma, outliers: 0.0 };
    world.weather.end = 90.0;
    world.weather.server = Some(Model {
        usual_cores: (few * load / USUAL_LOAD).round(),
        cores,
        contention: random.bool().then(|| between(random, 0.01..0.1)),
        works_for_leavers: random.bool(),
    });
    world.must_serve = COLLAPSED;
    // Once the trouble is over, it has a minute to come back.
    world.may_lose = 60.0;
}

fn overload(world: &mut World, random: &mut Rng, length: f64, creeps: bool) {
    let load = between(random, 1.2..3.0);
    serve(world, random, load, if creeps { Cores::FallTo } else { Cores::Are });
    world.add(Behaviour::IsLoaded(1.0 / load), length);
}

fn stall(world: &mut World, random: &mut Rng) {
    let length = between(random, 5.0..20.0);
    serve(world, random, USUAL_LOAD, |_| Cores::StallFor(length));
    world.weather.retries = 3;
    world.add(Behaviour::IsLoaded(1.0), 180.0);
}

fn cold_cache(world: &mut World, random: &mut Rng) {
    let slower = between(random, 3.0..10.0);
    serve(world, random, USUAL_LOAD, |cores| Cores::AreCold { slower, warmed_by: 100.0 * cores });
    if let Caller::HasClientTimeout(time) = &mut world.weather.caller {
        *time = time.max(3.0 * slower * world.median);
    }
    // With every core busy, it takes this long to warm up, and serves this share of the demand meanwhile.
    let (warming, share) =
        (50.0 * (1.0 + slower) * world.median, 2.0 / (1.0 + slower) / USUAL_LOAD);
    let length = 300.0 + warming;
    world.add(Behaviour::IsLoaded((300.0 + warming * share.min(1.0)) / length), length);
}

/// The server goes on working for callers who have left, and each of them waits for long before it leaves. So it
/// has a great backlog by the time that anything fails, which slows it further.
fn collapse(world: &mut World, random: &mut Rng) {
    let (cores, time) = (spread(random, 4.0..32.0).round(), spread(random, 0.1..0.6));
    if random.bool() {
        equip(world, random, 2.4, (Cores::Are(cores), cores, time));
        world.add(Behaviour::IsLoaded(1.0 / 2.4), 300.0);
    } else {
        let stall = Cores::StallFor(between(random, 5.0..20.0));
        equip(world, random, USUAL_LOAD, (stall, cores, time));
        world.weather.retries = 3;
        world.add(Behaviour::IsLoaded(1.0), 300.0);
    }
    world.weather.caller = Caller::HasClientTimeout(between(random, 10.0..12.0));
    if let Some(server) = &mut world.weather.server {
        server.contention = Some(between(random, 0.05..0.3));
        server.works_for_leavers = true;
    }
}
