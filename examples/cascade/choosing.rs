//! Ways to choose among five replicas, of which one is 40 times slower and one fails 40% of calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use circuit_runtime::{Breaker, Config};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

const REPLICAS: [usize; 5] = [0, 1, 2, 3, 4];
const SLOW: usize = 0;
const FAILING: usize = 1;
/// In seconds: the median answer, when the two heal, and when the run ends.
const MEDIAN: f64 = 0.02;
const HEALS: f64 = 120.0;
const ENDS: f64 = 160.0;
/// How many clients, and the calls a second of each.
const TRAFFIC: [(usize, f64); 4] = [(1, 200.0), (20, 50.0), (20, 10.0), (20, 2.0)];

#[derive(Clone, Copy, Debug)]
enum Way {
    RoundRobin,
    /// The better of two random choices, by the client's calls in flight.
    TwoChoices,
    Choose,
}

struct Client {
    breaker: Breaker,
    in_flight: [Cell<u32>; REPLICAS.len()],
}

impl Client {
    fn pick(&self, way: Way, nth: usize) -> Option<usize> {
        match way {
            Way::RoundRobin => Some(nth % REPLICAS.len()),
            Way::TwoChoices => {
                let first = fastrand::usize(..REPLICAS.len());
                let second = (first + fastrand::usize(1..REPLICAS.len())) % REPLICAS.len();
                [first, second].into_iter().min_by_key(|&it| self.in_flight[it].get())
            }
            Way::Choose => self.breaker.choose(&REPLICAS).copied(),
        }
    }
}

/// Times are in seconds.
struct Call {
    began: f64,
    replica: usize,
    took: f64,
    has_failed: bool,
}

async fn send(client: Rc<Client>, replica: usize, began: f64) -> Call {
    let is_sick = |sick: usize| replica == sick && began < HEALS;
    let spread = (fastrand::f64() + fastrand::f64() - 1.0).exp();
    let took = MEDIAN * spread * if is_sick(SLOW) { 40.0 } else { 1.0 };
    let answer = async {
        sleep(Duration::from_secs_f64(took)).await;
        if is_sick(FAILING) && fastrand::f64() < 0.4 { Err(()) } else { Ok(()) }
    };
    client.in_flight[replica].update(|it| it + 1);
    let has_failed = client.breaker.for_key(replica).call(answer).await.is_err();
    client.in_flight[replica].update(|it| it - 1);
    Call { began, replica, took, has_failed }
}

fn run(way: Way, (clients, rate): (usize, f64), seed: u64) -> std::io::Result<Vec<Call>> {
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    let (tasks, calls) = (LocalSet::new(), Rc::new(RefCell::new(Vec::new())));
    for first in 0..clients {
        let calls = Rc::clone(&calls);
        tasks.spawn_local(async move {
            let breaker = Breaker::new("replicas", Config::default());
            let client = Rc::new(Client { breaker, in_flight: Default::default() });
            let start = Instant::now();
            let times = std::iter::successors(Some(0.0), |at| {
                Some(at - (1.0 - fastrand::f64()).ln() / rate)
            });
            for (nth, began) in times.take_while(|at| *at < ENDS).enumerate() {
                sleep_until(start + Duration::from_secs_f64(began)).await;
                let Some(replica) = client.pick(way, first + nth) else { continue };
                let (call, calls) = (send(Rc::clone(&client), replica, began), Rc::clone(&calls));
                spawn_local(async move {
                    let call = call.await;
                    calls.borrow_mut().push(call);
                });
            }
        });
    }
    runtime.block_on(tasks);
    Ok(calls.take())
}

#[derive(Debug)]
struct Figures {
    /// While the two are sick: their share, the share that failed, and the mean time.
    sick: f64,
    failed: f64,
    mean: f64,
    /// The most that one replica had of any 200 calls in a row.
    busiest: f64,
    /// Seconds from the healing to the middle of the first five in which each has 15% of the calls.
    healed_after: Option<f64>,
}

impl Figures {
    fn of(mut calls: Vec<Call>) -> Self {
        calls.sort_by(|a, b| a.began.total_cmp(&b.began));
        let during = |from: f64, to: f64| {
            &calls[calls.partition_point(|it| it.began < from)
                ..calls.partition_point(|it| it.began < to)]
        };
        let mean = |calls: &[Call], of: &dyn Fn(&Call) -> f64| {
            calls.iter().map(of).sum::<f64>() / calls.len() as f64
        };
        let share =
            |calls: &[Call], replica: usize| mean(calls, &|it| f64::from(it.replica == replica));
        let is_back = |after: &f64| {
            let calls = during(HEALS + after - 2.5, HEALS + after + 2.5);
            share(calls, SLOW).min(share(calls, FAILING)) >= 0.15
        };
        let sick = during(0.0, HEALS);
        let shares = calls.chunks_exact(200).flat_map(|calls| REPLICAS.map(|it| share(calls, it)));
        Self {
            sick: share(sick, SLOW) + share(sick, FAILING),
            failed: mean(sick, &|it| f64::from(it.has_failed)),
            mean: mean(sick, &|it| it.took),
            busiest: shares.fold(0.0, f64::max),
            healed_after: (0..37).map(f64::from).find(is_back),
        }
    }
}

pub fn print() -> anyhow::Result<()> {
    println!(
        "| Clients, calls a second each | Way | To the sick two | Failed | Mean time | Busiest replica | Share back after |"
    );
    println!("|{}", "---|".repeat(7));
    for traffic @ (clients, rate) in TRAFFIC {
        for way in [Way::RoundRobin, Way::TwoChoices, Way::Choose] {
            let Figures { sick, failed, mean, busiest, healed_after } =
                Figures::of(run(way, traffic, 3_000)?);
            let [sick, failed, busiest] = [sick, failed, busiest].map(|it| it * 100.0);
            let healed = healed_after.map_or("never".to_owned(), |it| format!("{it} s"));
            println!(
                "| {clients}, {rate} | {way:?} | {sick:.1}% | {failed:.1}% | {:.0} ms | {busiest:.0}% | {healed} |",
                mean * 1_000.0
            );
        }
    }
    Ok(())
}

#[test]
fn the_sick_get_little_and_the_healed_get_their_share_back() {
    for (seed, traffic) in (0..).zip([TRAFFIC[0], TRAFFIC[2], TRAFFIC[0], TRAFFIC[2]]) {
        let it = Figures::of(run(Way::Choose, traffic, seed).unwrap());
        println!("{traffic:?} {it:?}");
        let is_back = it.healed_after.is_some_and(|after| after <= 15.0);
        assert!(it.sick < 0.05 && it.busiest < 0.5 && is_back, "{traffic:?}: {it:?}");
    }
}
