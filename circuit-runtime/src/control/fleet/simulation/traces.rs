//! Sends one random trace of calls through a fleet, and through one process with the same rate.
//!
//! `TRACES=100..400` runs other seeds than the usual ones.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::runtime::Builder;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::super::address::Address;
use super::super::rates::{Drawer, settle};
use super::store::Server;
use crate::control::testing::isolate;
use crate::dependency::Breaker;
use crate::execution::low_priority;
use crate::options::{Config, RateScope};
use crate::policies::rate::share::{Link, PATIENCE};
use crate::registry::Registry;

#[derive(Debug)]
struct World {
    limit: u32,
    period: Duration,
    periods: u32,
    replicas: usize,
    keys: usize,
    /// The demand on the busiest key, as a multiple of the limit.
    load: f64,
    /// How unevenly the calls fall on the replicas. At 1 they fall evenly.
    skew: i32,
    most_in_a_burst: usize,
    most_cost: u64,
    /// Most calls are cheap, and a few cost the most.
    has_odd_costs: bool,
    max_wait: Option<Duration>,
    /// The shares of calls that have low priority, and whose callers leave early.
    low_share: f64,
    hasty_share: f64,
    restarts: usize,
}

#[derive(Clone, Copy)]
enum Event {
    Call { key: Option<usize>, cost: u64, is_low: bool, leaves_after: Duration },
    Deploy,
    Kill,
}

/// When each event comes, and to which replica.
type Trace = Vec<(Duration, usize, Event)>;
/// When each call of each key was admitted, and its cost.
pub(super) type Admitted = BTreeMap<Option<usize>, Vec<(Instant, u64)>>;

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl World {
    fn draw(random: &mut Rng) -> Self {
        let period = Duration::from_secs(pick(random, &[1, 1, 2, 10, 60, 3_600, 86_400]));
        let (calls, most_cost) = (pick(random, &[10, 40, 100, 300]), pick(random, &[1, 1, 1, 50]));
        let max_wait = period.mul_f64(pick(random, &[2.0, 8.0]) * random.f64());
        let max_wait = max_wait.min(Duration::from_secs(8));
        Self {
            limit: calls * (most_cost as u32).div_ceil(2),
            period,
            periods: (2_000 / calls).clamp(10, 40),
            replicas: pick(random, &[1, 2, 5, 20, 50]),
            keys: pick(random, &[0, 0, 0, 5, 10_000]),
            load: pick(random, &[0.5, 0.9, 1.2, 2.0]),
            skew: pick(random, &[1, 3, 10]),
            most_in_a_burst: pick(random, &[1, 1, 8, calls as usize]),
            most_cost,
            has_odd_costs: false,
            max_wait: random.bool().then_some(max_wait),
            low_share: pick(random, &[0.0, 0.0, 0.0, 0.5]),
            hasty_share: pick(random, &[0.0, 0.0, 0.2]),
            restarts: pick(random, &[0, 4, 10]),
        }
    }

    fn trace(&self, random: &mut Rng) -> Trace {
        let length = self.period * self.periods;
        let mean_cost = (1 + self.most_cost) as f64 / 2.0;
        let calls = (self.load * f64::from(self.limit * self.periods) / mean_cost) as usize;
        let mut trace = Trace::new();
        while trace.len() < calls * if self.keys > 0 { 2 } else { 1 } {
            let (mut time, is_low) = (length.mul_f64(random.f64()), random.f64() < self.low_share);
            // The busiest replica changes twice.
            let busiest = (3.0 * time.div_duration_f64(length)) as usize;
            let place = (random.f64().powi(self.skew) * self.replicas as f64) as usize;
            let is_hot = random.bool();
            for _ in 0..random.usize(1..=self.most_in_a_burst) {
                let key =
                    (self.keys > 0).then(|| if is_hot { 0 } else { random.usize(..self.keys) });
                let leaves_after = match self.max_wait.filter(|_| random.f64() < self.hasty_share) {
                    Some(max_wait) => PATIENCE + max_wait.mul_f64(random.f64()),
                    None => Duration::MAX,
                };
                let cost = if self.has_odd_costs {
                    pick(random, &[1, 1, 1, 5, 20, self.most_cost])
                } else {
                    random.u64(1..=self.most_cost)
                };
                let call = Event::Call { key, cost, is_low, leaves_after };
                trace.push((time, (place + busiest) % self.replicas, call));
                time += Duration::from_micros(random.u64(..2_000));
            }
        }
        for _ in 0..self.restarts {
            let event = pick(random, &[Event::Deploy, Event::Kill]);
            trace.push((length.mul_f64(random.f64()), random.usize(..self.replicas), event));
        }
        trace.sort_by_key(|it| it.0);
        trace
    }

    fn config(&self, scope: RateScope) -> Config {
        let config = Config::builder().rate_limit(self.limit, self.period).rate_scope(scope);
        self.max_wait.into_iter().fold(config, |it, time| it.max_wait(time)).build().unwrap()
    }
}

/// A process with nothing of a fleet but its shared rates, since a day of the other tasks' turns would take too long.
struct Process {
    breaker: Breaker,
    link: Arc<Link>,
    task: JoinHandle<()>,
}

impl Process {
    fn start(world: &World, server: &Server, id: usize) -> Self {
        let (_guard, registry) = (isolate(), Registry::current());
        let (address, link) = (Address::simulated(server.link()), &registry.subscribers.fleet);
        let drawer = Drawer::new(&registry, Arc::new(address), "shop", &id.to_string());
        link.replicas.store(world.replicas as u32, Relaxed);
        Self {
            breaker: Breaker::new("pay", world.config(RateScope::Fleet)),
            link: Arc::clone(link),
            task: tokio::spawn(drawer.run(world.period * 4)),
        }
    }
}

async fn run(world: &World, trace: &Trace, scope: RateScope) -> Admitted {
    let (server, began) = (Server::new(), Instant::now());
    let alone = Breaker::new("pay", world.config(RateScope::Replica));
    let start = |id| (scope == RateScope::Fleet).then(|| Process::start(world, &server, id));
    let mut replicas = Vec::from_iter((0..world.replicas).map(|id| (start(id), JoinSet::new())));
    let admitted = Arc::new(Mutex::new(Admitted::new()));
    for (number, &(time, replica, event)) in trace.iter().enumerate() {
        sleep_until(began + time).await;
        let (process, calls) = &mut replicas[replica];
        let Event::Call { key, cost, is_low, leaves_after } = event else {
            // The replica's waiting calls end with it, in the one process too.
            calls.shutdown().await;
            if let Some(old) = std::mem::replace(process, start(world.replicas + number)) {
                tokio::spawn(async move {
                    if let Event::Deploy = event {
                        settle(&old.link).await;
                    }
                    old.task.abort();
                });
            }
            continue;
        };
        let breaker = process.as_ref().map_or(&alone, |it| &it.breaker);
        let breaker = key.map_or(breaker.clone(), |key| breaker.for_key(key)).with_cost(cost);
        let admitted = Arc::clone(&admitted);
        calls.spawn(async move {
            let call = breaker.call(async {
                admitted.lock().unwrap().entry(key).or_default().push((Instant::now(), cost));
                Ok::<(), ()>(())
            });
            let call = timeout(leaves_after, call);
            _ = if is_low { low_priority(call).await } else { call.await };
        });
    }
    sleep(world.max_wait.unwrap_or_default() + Duration::from_secs(1)).await;
    std::mem::take(&mut admitted.lock().unwrap())
}

/// The greatest cost that began in any one period.
pub(super) fn fullest(calls: &[(Instant, u64)], period: Duration) -> u64 {
    let from = |first: usize| {
        let within = calls[first..].iter().take_while(|it| it.0 < calls[first].0 + period);
        within.map(|it| it.1).sum()
    };
    (0..calls.len()).map(from).max().unwrap_or(0)
}

/// Whether the fleet admits within 5% of what the one process does, and is never more than 5% over the limit.
fn agrees(world: &World, random: &mut Rng) -> bool {
    let trace = world.trace(random);
    let [one, fleet] = [RateScope::Replica, RateScope::Fleet].map(|scope| {
        fastrand::seed(random.get_seed());
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(run(world, &trace, scope))
    });
    // The busiest key is compared by itself too, so that thousands of quiet ones cannot hide a loss.
    let [all, busiest] = [usize::MAX, 1].map(|keys| {
        let sum = |it: &Admitted| it.values().take(keys).flatten().map(|it| it.1).sum::<u64>();
        sum(&fleet) as f64 / sum(&one) as f64
    });
    let most = fleet.values().map(|it| fullest(it, world.period)).max().unwrap();
    let most = most as f64 / f64::from(world.limit);
    println!("admits {all:.3} and {busiest:.3}, at most {most:.3} of the limit: {world:?}");
    (all - 1.0).abs().max((busiest - 1.0).abs()) <= 0.05 && most <= 1.05
}

#[test]
#[ignore = "needs redis-server"]
fn a_fleet_admits_what_one_process_would_and_keeps_to_the_limit() {
    let seeds = std::env::var("TRACES").unwrap_or("0..62".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let misses = |seed: &u64| {
        print!("{seed}: ");
        let mut random = Rng::with_seed(*seed);
        !agrees(&World::draw(&mut random), &mut random)
    };
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    assert_eq!(Vec::from_iter(seeds.filter(misses)), [0; 0]);
}

#[test]
#[ignore = "needs redis-server"]
fn so_does_a_fleet_of_a_thousand_quiet_replicas() {
    let world = World {
        limit: 1_000,
        period: Duration::from_secs(1),
        periods: 5,
        replicas: 1_000,
        keys: 0,
        load: 2.0,
        skew: 1,
        most_in_a_burst: 1,
        most_cost: 1,
        has_odd_costs: false,
        max_wait: None,
        low_share: 0.0,
        hasty_share: 0.0,
        restarts: 0,
    };
    assert!(agrees(&world, &mut Rng::with_seed(0)));
}

#[test]
#[ignore = "needs redis-server"]
fn so_do_long_lines_of_unlike_costs_whose_callers_leave() {
    let worlds = [
        (500, 3, 1.2, 10_000, 0.0),
        (500, 3, 2.0, 10_000, 0.8),
        (500, 20, 2.0, 10_000, 0.2),
        (110, 3, 6.0, 3_500, 0.0),
        (110, 10, 4.0, 1_500, 0.0),
    ];
    let agrees = |&(limit, replicas, load, max_wait, hasty_share): &_| {
        let world = World {
            limit,
            period: Duration::from_secs(1),
            periods: 120,
            replicas,
            keys: 0,
            load,
            skew: 1,
            most_in_a_burst: 1,
            most_cost: 100,
            has_odd_costs: limit < 500,
            max_wait: Some(Duration::from_millis(max_wait)),
            low_share: 0.0,
            hasty_share,
            restarts: 0,
        };
        agrees(&world, &mut Rng::with_seed(0))
    };
    assert_eq!(worlds.each_ref().map(agrees), [true; 5]);
}
