//! Fleets of 10, 100 and 1,000 replicas, as tasks with their own connections to a real redis-server.

use std::cell::Cell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use circuit_examples::redis::Redis;
use circuit_runtime::fleet::{self, Fleet};
use circuit_runtime::{Breaker, Config, RateScope, State, register, testing};
use tokio::time::sleep;

const OUTAGE: Duration = Duration::from_secs(30);

struct Store(Redis);

impl Store {
    fn start() -> Self {
        Self(Redis::start().unwrap())
    }

    /// The commands that it has run, and the bytes that it has sent.
    fn work(&self) -> [f64; 2] {
        let info = self.0.command("INFO stats").unwrap();
        ["total_commands_processed:", "total_net_output_bytes:"]
            .map(|name| info.lines().find_map(|it| it.strip_prefix(name)?.parse().ok()).unwrap())
    }

    fn cpu_seconds(&self) -> f64 {
        let info = self.0.command("INFO cpu").unwrap();
        let find = |name| info.lines().find_map(|it| it.strip_prefix(name)?.parse::<f64>().ok());
        find("used_cpu_sys:").unwrap() + find("used_cpu_user:").unwrap()
    }

    /// [`Self::work`] for each replica and second, over 14 seconds.
    async fn load(&self, replicas: usize) -> [f64; 2] {
        let (before, start) = (self.work(), Instant::now());
        sleep(Duration::from_secs(14)).await;
        let (after, each) = (self.work(), start.elapsed().as_secs_f64() * replicas as f64);
        [0, 1].map(|it| (after[it] - before[it]) / each)
    }

    /// Each replica has a registry of its own.
    async fn replica(&self, service: &str) -> (Breaker, Fleet) {
        self.replica_with(service, Config::default()).await
    }

    async fn replica_with(&self, service: &str, config: Config) -> (Breaker, Fleet) {
        let _guard = testing::isolate();
        let breaker = register("pay", config).unwrap();
        (breaker, fleet::join(self.0.url(), service).await.unwrap())
    }

    async fn replicas(&self, count: usize) -> (Vec<Breaker>, Vec<Fleet>) {
        let mut all = Vec::new();
        for _ in 0..count {
            all.push(self.replica("shop").await);
        }
        sleep(Duration::from_secs(3)).await;
        all.into_iter().unzip()
    }
}

async fn leave(fleets: Vec<Fleet>) {
    for fleet in fleets {
        fleet.leave().await;
    }
}

async fn scale(count: usize) {
    let store = Store::start();
    let (breakers, fleets) = store.replicas(count).await;
    let [commands, bytes] = store.load(count).await;

    let mut slowest = Duration::ZERO;
    for (index, fleet) in fleets.iter().take(5).enumerate() {
        let (fleet, start) = (fleet.clone(), Instant::now());
        let state = if index % 2 == 0 { State::ForcedOpen } else { State::Bypassed };
        let control = tokio::spawn(async move {
            if index % 2 == 0 { fleet.force_open("pay").await } else { fleet.bypass("pay").await }
        });
        while breakers.iter().filter(|it| it.state() == state).count() * 100 < count * 99 {
            sleep(Duration::from_millis(5)).await;
        }
        slowest = slowest.max(start.elapsed());
        assert_eq!(control.await.unwrap().unwrap().applied, count);
    }
    let [held_commands, held_bytes] = store.load(count).await;
    let millis = slowest.as_millis();
    println!(
        "| {count} | {millis} ms | {commands:.2} | {bytes:.0} | {held_commands:.2} | {held_bytes:.0} |"
    );
    leave(fleets).await;
}

/// 1,000 replicas with 10,000 keys in trouble. Each has 40 of them open, and the first has all.
async fn keys_in_trouble() {
    let store = Store::start();
    let (breakers, fleets) = store.replicas(1_000).await;
    for (place, breaker) in breakers.iter().enumerate() {
        for key in (0..if place == 0 { 10_000 } else { 40 }).map(|it| (place * 10 + it) % 10_000) {
            let key = breaker.for_key(format_args!("tenant-{key}"));
            std::iter::from_fn(|| key.try_acquire().ok()).for_each(|permit| permit.failure());
        }
        tokio::task::yield_now().await;
    }
    sleep(Duration::from_secs(5)).await;
    let ([commands, bytes], mut slowest) = (store.load(1_000).await, Duration::ZERO);
    for key in ["tenant-9876", "tenant-5555", "tenant-7001"] {
        let start = Instant::now();
        while fleets[500].find_keys(None, key).await.unwrap().keys.is_empty() {
            assert!(start.elapsed() < Duration::from_secs(60), "{key} was not found");
            sleep(Duration::from_millis(100)).await;
        }
        slowest = slowest.max(start.elapsed());
    }
    println!(
        "\nWith 10,000 keys open among 1,000 replicas, each costs {commands:.2} commands and \
         {bytes:.0} bytes a second, and a key is found in {slowest:.1?}."
    );
    leave(fleets).await;
}

/// Replicas that share one rate, and each want twice an equal part of it.
async fn shared_rate(count: usize) {
    let (store, mut all) = (Store::start(), Vec::new());
    let config = Config::builder().rate_limit(5 * count as u32, Duration::from_secs(1));
    let config = config.rate_scope(RateScope::Fleet).build().unwrap();
    for _ in 0..count {
        all.push(store.replica_with("shop", config.clone()).await);
    }
    let admitted = Cell::new(0_u32);
    let traffic = async {
        let mut ticks = tokio::time::interval(Duration::from_millis(100));
        loop {
            ticks.tick().await;
            for permit in all.iter().filter_map(|it| it.0.try_acquire().ok()) {
                permit.success();
                admitted.update(|it| it + 1);
            }
        }
    };
    let measure = async {
        sleep(Duration::from_secs(5)).await;
        let (before, cpu, start) = (admitted.get(), store.cpu_seconds(), Instant::now());
        let [commands, bytes] = store.load(count).await;
        let seconds = start.elapsed().as_secs_f64();
        let used = 100.0 * f64::from(admitted.get() - before) / seconds / (5 * count) as f64;
        let busy = 100.0 * (store.cpu_seconds() - cpu) / seconds;
        println!("| {count} | {commands:.1} | {bytes:.0} | {busy:.1}% | {used:.0}% |");
    };
    tokio::select! {
        () = traffic => {}
        () = measure => {}
    }
    leave(all.into_iter().map(|it| it.1).collect()).await;
}

/// The failed calls of 100 replicas that each call every five seconds, beside three busy ones.
async fn quiet_failures(breakers: &[Breaker]) -> usize {
    let (start, mut failures) = (Instant::now(), 0);
    let mut ticks = tokio::time::interval(Duration::from_millis(50));
    for quiet in breakers[3..].iter().cycle().take_while(|_| start.elapsed() < OUTAGE) {
        let fail = |it: &Breaker| it.try_acquire().map(|permit| permit.failure()).is_ok();
        for busy in breakers[..3].iter().cycle().take(15) {
            fail(busy);
        }
        failures += usize::from(fail(quiet));
        ticks.tick().await;
    }
    failures
}

fn call_time(breaker: &Breaker) -> f64 {
    let start = Instant::now();
    (0..1_000_000).for_each(|_| black_box(breaker).try_acquire().unwrap().success());
    start.elapsed().as_secs_f64()
}

fn alone() -> Breaker {
    let _guard = testing::isolate();
    register("pay", Config::default()).unwrap()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Replicas | A control reaches 99% in | Commands a second, each | Bytes a second, each | Commands, under a control | Bytes |"
    );
    println!("|---|---|---|---|---|---|");
    for count in [10, 100, 1_000] {
        scale(count).await;
    }
    keys_in_trouble().await;

    println!(
        "\n| Replicas that share a rate | Commands a second, each | Bytes | The store's CPU | Quota used |"
    );
    println!("|---|---|---|---|---|");
    for count in [10, 1_000] {
        shared_rate(count).await;
    }

    let store = Store::start();
    let ((joined, fleet), single, mut best) = (store.replica("cost").await, alone(), [f64::MAX; 2]);
    for _ in 0..20 {
        best = [best[0].min(call_time(&joined)), best[1].min(call_time(&single))];
        sleep(Duration::from_millis(50)).await;
    }
    println!("\nA call in a fleet takes {:.2} of the time of one outside it.", best[0] / best[1]);
    fleet.leave().await;

    let ((fresh, _fleets), apart) =
        (store.replicas(103).await, Vec::from_iter((0..103).map(|_| alone())));
    let mut used = Vec::new();
    for _ in 0..103 {
        used.push(store.replica("used").await.0);
    }
    used.iter().for_each(|it| it.try_acquire().unwrap().success());
    let (apart, fresh, used) =
        tokio::join!(quiet_failures(&apart), quiet_failures(&fresh), quiet_failures(&used));
    println!(
        "In an outage of {OUTAGE:?}, 100 quiet replicas fail {apart} calls alone and {fresh} in a \
         fleet, or {used} if each had a success just before it."
    );
}
