//! Fleets of 10, 100 and 1,000 replicas, as tasks with their own connections to a real redis-server.
//!
//! With the argument `rates`, it measures only shared rates.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use circuit_examples::redis::Redis;
use circuit_runtime::fleet::{self, Fleet};
use circuit_runtime::{Breaker, Config, RateScope, State, register, testing};
use redis::aio::MultiplexedConnection;
use redis::cmd;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, sleep};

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

    /// How often it has run a script by its digest.
    fn scripts(&self) -> f64 {
        let info = self.0.command("INFO commandstats").unwrap();
        let calls = info.split_once("cmdstat_evalsha:calls=").and_then(|it| it.1.split_once(','));
        calls.map_or(0.0, |it| it.0.parse().unwrap())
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

fn rate(calls: u32, scope: RateScope) -> Config {
    let config = Config::builder().rate_limit(calls, Duration::from_secs(1));
    config.rate_scope(scope).build().unwrap()
}

async fn call(breaker: &Breaker) -> bool {
    breaker.call(async { Ok::<(), ()>(()) }).await.is_ok()
}

/// The usual way to share a rate: each request runs a script that keeps a sliding log in a sorted set.
#[derive(Clone)]
struct ScriptPerRequest {
    connection: MultiplexedConnection,
    digest: String,
}

impl ScriptPerRequest {
    const SCRIPT: &str = "
        local time = redis.call('TIME')
        local now = time[1] * 1000000 + time[2]
        redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 1000000)
        if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[1]) then return 0 end
        redis.call('ZADD', KEYS[1], now, ARGV[2])
        redis.call('PEXPIRE', KEYS[1], 1000)
        return 1";

    async fn connect(store: &Store) -> Self {
        let client = redis::Client::open(store.0.url()).unwrap();
        let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let connection = client.get_multiplexed_async_connection_with_config(&config).await;
        let (mut connection, load) =
            (connection.unwrap(), cmd("SCRIPT").arg("LOAD").arg(Self::SCRIPT).take());
        Self { digest: load.query_async(&mut connection).await.unwrap(), connection }
    }

    async fn call(&mut self, key: &str, limit: u32) -> bool {
        let mut command = cmd("EVALSHA");
        command.arg(&self.digest).arg(1).arg(key).arg(limit).arg(fastrand::u64(..));
        command.query_async(&mut self.connection).await.unwrap()
    }
}

/// What a call costs on a busy replica, in rounds that take turns with a local rate, and what a cold key's call waits.
async fn shared_rate_calls() {
    let store = Store::start();
    let (shared, fleet) = store.replica_with("shop", rate(1 << 30, RateScope::Fleet)).await;
    let local = Breaker::new("local", rate(1 << 30, RateScope::Replica));
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..1_000 {
        for (breaker, times) in [&shared, &local].into_iter().zip(&mut rounds) {
            let start = Instant::now();
            for _ in 0..10_000 {
                assert!(call(black_box(breaker)).await);
            }
            times.push(start.elapsed() / 10_000);
        }
    }
    let (mut script, mut waits) =
        (ScriptPerRequest::connect(&store).await, [Vec::new(), Vec::new()]);
    for key in (0..2_000).map(|it| it.to_string()) {
        let start = Instant::now();
        assert!(call(&shared.for_key(&key)).await);
        waits[0].push(start.elapsed());
        let start = Instant::now();
        assert!(script.call(&key, 100).await);
        waits[1].push(start.elapsed());
    }
    println!("\n| A call | Median | 90th percentile | Median, as a multiple |\n|---|---|---|---|");
    let names = [
        ["on a busy replica", "under a local rate"],
        ["on a cold key", "with a script for each request"],
    ];
    for (names, mut pair) in names.into_iter().zip([rounds, waits]) {
        pair.iter_mut().for_each(|it| it.sort());
        let percentile = |times: &[Duration], percent: usize| times[times.len() * percent / 100];
        for (name, times) in names.into_iter().zip(&pair) {
            let (median, slow) = (percentile(times, 50), percentile(times, 90));
            let ratio = median.div_duration_f64(percentile(&pair[1], 50));
            println!("| {name} | {median:.0?} | {slow:.0?} | {ratio:.2} |");
        }
    }
    fleet.leave().await;
}

/// The store's load from replicas that make so many calls a second each, under a rate that is `room` times their sum.
async fn shared_rate_load(count: usize, each: u32, room: f64) {
    let limit = (room * f64::from(count as u32 * each)) as u32;
    print!("| {count} | {each} | {limit} |");
    for uses_a_script in [false, true] {
        let (store, mut fleets, mut tasks) = (Store::start(), Vec::new(), JoinSet::new());
        let (made, admitted) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
        for _ in 0..count {
            let mut way = if uses_a_script {
                Err(ScriptPerRequest::connect(&store).await)
            } else {
                let (breaker, fleet) =
                    store.replica_with("shop", rate(limit, RateScope::Fleet)).await;
                fleets.push(fleet);
                Ok(breaker)
            };
            let (made, admitted) = (Arc::clone(&made), Arc::clone(&admitted));
            tasks.spawn(async move {
                sleep(Duration::from_secs_f64(5.0 + fastrand::f64())).await;
                let mut ticks = tokio::time::interval(Duration::from_secs(1) / each);
                ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
                loop {
                    ticks.tick().await;
                    let is_admitted = match &mut way {
                        Ok(breaker) => call(breaker).await,
                        Err(script) => script.call("pay", limit).await,
                    };
                    made.fetch_add(1, Relaxed);
                    admitted.fetch_add(is_admitted.into(), Relaxed);
                }
            });
        }
        sleep(Duration::from_secs(8)).await;
        let read = || {
            [
                made.load(Relaxed).into(),
                admitted.load(Relaxed).into(),
                store.scripts(),
                store.cpu_seconds(),
            ]
        };
        let (before, start) = (read(), Instant::now());
        sleep(Duration::from_secs(6)).await;
        let (after, seconds) = (read(), start.elapsed().as_secs_f64());
        let [made, admitted, scripts, cpu] =
            [0, 1, 2, 3].map(|it| (after[it] - before[it]) / seconds);
        print!(" {made:.0} | {admitted:.0} | {scripts:.0} | {:.0}% |", 100.0 * cpu);
        tasks.shutdown().await;
        leave(fleets).await;
    }
    println!();
}

async fn shared_rates() {
    shared_rate_calls().await;
    println!(
        "\n| Replicas | Calls a second, each | Limit | Made | Admitted | Scripts | The store's CPU | The same with a script for each request | | | |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|---|");
    for (count, each, room) in
        [(10, 1_000, 2.0), (10, 1_000, 0.8), (1_000, 2, 2.0), (1_000, 2, 0.5), (1_000, 50, 2.0)]
    {
        shared_rate_load(count, each, room).await;
    }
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
    shared_rates().await;
    if std::env::args().any(|it| it == "rates") {
        return;
    }
    println!(
        "\n| Replicas | A control reaches 99% in | Commands a second, each | Bytes a second, each | Commands, under a control | Bytes |"
    );
    println!("|---|---|---|---|---|---|");
    for count in [10, 100, 1_000] {
        scale(count).await;
    }
    keys_in_trouble().await;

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
