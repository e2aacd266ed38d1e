//! Shared rates, case by case. Those that reach the store need `redis-server`: run them with `--ignored`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::cmd;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::store::Server;
use super::traces::fullest;
use super::{Process, wait};
use crate::base::error::{CallError, CircuitErrorKind};
use crate::base::time::Moment;
use crate::control::testing::isolate;
use crate::dependency::Breaker;
use crate::execution::low_priority;
use crate::options::{Config, ConfigBuilder, RateScope};
use crate::policies::rate::share::PATIENCE;

const HOUR: u64 = 3_600;

fn rate(calls: u32, seconds: u64) -> ConfigBuilder {
    Config::builder().rate_limit(calls, Duration::from_secs(seconds)).rate_scope(RateScope::Fleet)
}

async fn join(server: &Server, config: &ConfigBuilder) -> Process {
    Process::start_with(server.link(), config.clone().build().unwrap()).await
}

async fn fleet(count: usize, config: &ConfigBuilder) -> (Server, Vec<Process>) {
    fastrand::seed(1);
    let (server, mut all) = (Server::new(), Vec::new());
    for _ in 0..count {
        all.push(join(&server, config).await);
    }
    wait(3.0).await;
    (server, all)
}

async fn call(breaker: &Breaker) -> bool {
    breaker.call(async { Ok::<(), ()>(()) }).await.is_ok()
}

/// How many of so many calls in a row are admitted.
async fn calls(breaker: &Breaker, count: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..count {
        admitted += usize::from(call(breaker).await);
    }
    admitted
}

/// Makes a call every `gap` seconds for so many `seconds`. Returns when each was admitted, if it was.
async fn stream(breaker: Breaker, gap: f64, seconds: f64) -> Vec<Option<Instant>> {
    let mut all = JoinSet::new();
    wait(gap * fastrand::f64()).await;
    let began = Instant::now();
    for number in 0..(seconds / gap) as u32 {
        tokio::time::sleep_until(began + Duration::from_secs_f64(gap) * number).await;
        let breaker = breaker.clone();
        all.spawn(async move { call(&breaker).await.then(Instant::now) });
    }
    all.join_all().await
}

/// Workers that each make their next call as soon as the last has ended, and note when they are admitted.
fn workers(breaker: &Breaker, count: usize, is_low: bool, log: &Log) -> JoinSet<()> {
    let work = |_| {
        let (breaker, log) = (breaker.clone(), Arc::clone(log));
        async move {
            loop {
                let call = call(&breaker);
                let is_admitted = if is_low { low_priority(call).await } else { call.await };
                if is_admitted {
                    log.lock().unwrap().push((Instant::now(), breaker.cost));
                }
                wait(0.002).await;
            }
        }
    };
    (0..count).map(work).collect()
}

type Log = Arc<Mutex<Vec<(Instant, u64)>>>;

fn empty(server: &Server) {
    *server.contents() = Default::default();
    server.scripts().query(&cmd("FLUSHALL")).unwrap();
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_successor_has_what_is_left_after_a_deploy_or_a_kill() {
    for (leaves, left) in [(true, 4_997..=4_997), (false, 4_994..=4_997)] {
        let (server, mut all) = fleet(1, &rate(5_000, HOUR)).await;
        assert_eq!(calls(&all[0].pay, 3).await, 3);
        if leaves {
            all[0].fleet.clone().leave().await;
        }
        all.clear();
        let admitted = calls(&join(&server, &rate(5_000, HOUR)).await.pay, 5_100).await;
        assert!(left.contains(&admitted), "{admitted}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn short_lived_processes_share_a_daily_quota() {
    let (server, mut admitted) = (Server::new(), Vec::new());
    for _ in 0..5 {
        let process = join(&server, &rate(10_000, 24 * HOUR)).await;
        admitted.push(calls(&process.pay, 3_000).await);
        process.fleet.clone().leave().await;
    }
    assert_eq!(admitted, [3_000, 3_000, 3_000, 1_000, 0]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn no_call_of_a_thousand_quiet_keys_is_refused() {
    for config in [rate(60, 60), rate(60, 60).max_wait(Duration::from_secs(2))] {
        let (_server, all) = fleet(4, &config).await;
        for number in 0..3_000 {
            assert!(call(&all[fastrand::usize(..4)].pay.for_key(number % 1_000)).await);
            wait(0.03).await;
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_spent_quota_gives_a_new_replica_nothing_and_is_not_asked_again() {
    let (_server, all) = fleet(5, &rate(600, 60)).await;
    assert_eq!(calls(&all[0].pay.for_key("acme"), 700).await, 600);
    for process in &all[1..] {
        let (key, began) = (process.pay.for_key("acme"), Instant::now());
        assert!(!call(&key).await && began.elapsed() < Duration::from_millis(10));
        let began = Instant::now();
        assert_eq!((calls(&key, 100).await, began.elapsed()), (0, Duration::ZERO));
        assert!(key.try_acquire().unwrap_err().retry_after() > Some(Duration::from_secs(55)));
        assert!(!key.is_ready());
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_hungry_replica_costs_quiet_ones_no_call() {
    let (_server, all) = fleet(13, &rate(100, 1).max_wait(Duration::from_secs(2))).await;
    for has_workers in [true, false] {
        let log = Log::default();
        let _workers = workers(&all[0].pay, if has_workers { 150 } else { 0 }, false, &log);
        let seconds = if has_workers { 0.0 } else { 15.0 };
        let hungry = tokio::spawn(stream(all[0].pay.clone(), 0.004, seconds));
        let quiet: JoinSet<_> =
            all[1..].iter().map(|it| stream(it.pay.clone(), 1.5, 15.0)).collect();
        let quiet = quiet.join_all().await.concat();
        assert_eq!(quiet.iter().filter(|it| it.is_none()).count(), 0, "{has_workers}");
        let hungry = hungry.await.unwrap().iter().flatten().count() + log.lock().unwrap().len();
        assert!(hungry + quiet.len() >= 1_450, "{hungry}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn waiters_on_all_replicas_go_in_order() {
    let (_server, all) = fleet(3, &rate(5, 10).max_wait(Duration::from_secs(60))).await;
    let mut waiters = JoinSet::new();
    for number in 0..25 {
        let breaker = all[if number < 12 { 0 } else { fastrand::usize(..3) }].pay.clone();
        waiters.spawn(async move { call(&breaker).await.then_some(number) });
        wait(0.3).await;
    }
    assert_eq!(waiters.join_all().await, Vec::from_iter((0..25).map(Some)));
    wait(3.0).await;
    let view = all[0].fleet.rate("pay", None).await.unwrap().unwrap();
    assert_eq!(view.shares.iter().map(|it| it.delayed).sum::<u64>(), 20);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn the_places_of_a_dead_replica_are_given_to_others() {
    let (_server, mut all) = fleet(2, &rate(20, 60).max_wait(Duration::from_secs(90))).await;
    let waiters = workers(&all[1].pay, 20, false, &Log::default());
    wait(5.0).await;
    drop((all.pop(), waiters));
    wait(15.0).await;
    let began = Instant::now();
    assert_eq!(calls(&all[0].pay, 20).await, 20);
    assert!(began.elapsed() < Duration::from_secs(45), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn large_costs_and_more_replicas_than_calls_take_turns() {
    let (_server, all) = fleet(20, &rate(9_000, 3).max_wait(Duration::from_secs(20))).await;
    let logs = Vec::from_iter(all.iter().map(|_| Log::default()));
    let cost = |place| if place == 0 { 50 } else { 1_000 };
    let start =
        |place: usize| workers(&all[place].pay.with_cost(cost(place)), 1, false, &logs[place]);
    let _workers = Vec::from_iter((0..20).map(start));
    wait(60.0).await;
    let turns = Vec::from_iter(logs.iter().map(|it| it.lock().unwrap().len()));
    assert!(turns.iter().all(|it| *it >= 8), "{turns:?}");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_batch_has_the_rate_to_itself_and_then_gives_way_to_people_elsewhere() {
    /// What two batches are admitted alone, and then what they and the people are beside each other.
    async fn admitted([first, second, third]: [&Breaker; 3]) -> [usize; 3] {
        let log = Log::default();
        let _batches = [first, second].map(|it| workers(it, 1, true, &log));
        let batch_admits = || std::mem::take(&mut *log.lock().unwrap()).len();
        wait(9.9).await;
        let alone = batch_admits();
        stream(third.clone(), 1.0 / 60.0, 4.0).await;
        batch_admits();
        let people = stream(third.clone(), 1.0 / 60.0, 10.0).await;
        [alone, batch_admits(), people.iter().flatten().count()]
    }
    let one = Breaker::new("pay", rate(100, 1).rate_scope(RateScope::Replica).build().unwrap());
    let expected = admitted([&one; 3]).await;
    let (_server, all) = fleet(3, &rate(100, 1)).await;
    let [alone, batch, people] = admitted([0, 1, 2].map(|it| &all[it].pay)).await;
    let is_near = |found: usize, expected: usize| found.abs_diff(expected) <= expected / 20;
    assert!(
        is_near(alone, expected[0])
            && is_near(batch + people, expected[1] + expected[2])
            && people >= 590,
        "{alone}, {batch}, {people} and {expected:?}"
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn permits_are_admitted_on_credit_which_is_repaid() {
    let (_server, all) = fleet(2, &rate(100, HOUR)).await;
    let permits = |it: &Process, count| {
        (0..count)
            .filter_map(|_| it.pay.for_key("acme").try_acquire().ok())
            .map(|it| it.success())
            .count()
    };
    assert_eq!(permits(&all[0], 70), 70);
    wait(1.0).await;
    assert_eq!(calls(&all[1].pay.for_key("acme"), 50).await, 30);
    assert_eq!(permits(&all[1], 10), 0);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn permits_on_many_replicas_keep_to_the_rate_over_time() {
    let ((_server, all), mut admitted) = (fleet(20, &rate(100, 1)).await, Vec::new());
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(15) {
        if let Ok(permit) = all[fastrand::usize(..20)].pay.try_acquire() {
            permit.success();
            admitted.push((Instant::now(), 1));
        }
        wait(0.003).await;
    }
    let most = fullest(&admitted, Duration::from_secs(1));
    assert!(admitted.len().abs_diff(1_500) <= 75 && most <= 100 + 20, "{}, {most}", admitted.len());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_standalone_breaker_is_shared_whether_it_is_made_before_or_after_joining() {
    let (server, config) = (Server::new(), rate(100, HOUR).build().unwrap());
    let (_guard, address) = (isolate(), super::Address::simulated(server.link()));
    let before = Breaker::new("pay", config.clone());
    assert_eq!(calls(&before, 10).await, 10);
    let _fleet = super::join_at(address, "shop".to_owned(), super::Handle::current()).await;
    assert_eq!(
        calls(&before, 10).await + calls(&Breaker::new("mail", config).with_cost(60), 1).await,
        11
    );
    wait(1.0).await;
    let other = join(&server, &rate(100, HOUR)).await;
    assert_eq!(calls(&other.pay, 100).await, 80);
    assert_eq!(other.fleet.rate("mail", None).await.unwrap().unwrap().spent, 60);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn all_keep_to_the_lowest_rate_and_the_view_shows_each_replica() {
    let (server, strict) = fleet(1, &rate(40, 60)).await;
    let (first, second) =
        (join(&server, &rate(100, 60)).await, join(&server, &rate(100, 60)).await);
    wait(100.0).await;
    assert_eq!((calls(&first.pay, 30).await, calls(&second.pay, 1).await), (30, 1));
    wait(1.0).await;
    assert_eq!(calls(&second.pay, 29).await, 9);
    wait(3.0).await;
    let view = strict[0].fleet.rate("pay", None).await.unwrap().unwrap();
    assert_eq!(
        (view.rate.as_str(), view.is_disputed, view.replicas, view.spent),
        ("40/60s", true, 3, 40)
    );
    let shares =
        Vec::from_iter(view.shares.iter().map(|it| (it.stated.as_str(), it.spent, it.refused)));
    assert_eq!(shares, [("40/60s", 0, 0), ("100/60s", 30, 0), ("100/60s", 10, 20)]);
    assert_eq!(strict[0].fleet.rate("pay", Some("unused")).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_has_never_reached_the_store_keeps_to_a_tenth_and_at_least_one_call() {
    for (limit, cost, expected) in [(600, 1, 60), (5, 1, 1), (600, 100, 1)] {
        let link = Server::new().link();
        link.wire().is_cut = true;
        let process = Process::start_with(link, rate(limit, 60).build().unwrap()).await;
        for _ in 0..2 {
            let (breaker, began) = (process.pay.with_cost(cost), Instant::now());
            assert_eq!((calls(&breaker, 100).await, began.elapsed()), (expected, Duration::ZERO));
            assert_eq!(calls(&breaker.for_key("new"), 100).await, expected);
            wait(60.0).await;
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn with_the_store_lost_frozen_or_slow_each_key_has_an_equal_part_and_only_one_call_waits() {
    for delay in [None, Some(HOUR * 1_000), Some(400)] {
        let (_server, all) = fleet(4, &rate(100, HOUR)).await;
        for process in &all {
            process.cut(delay.is_none());
            process.link.wire().delay = Duration::from_millis(delay.unwrap_or(0));
        }
        let began = Instant::now();
        assert!(call(&all[0].pay.for_key("first")).await);
        assert!(began.elapsed() <= PATIENCE + Duration::from_millis(1));
        wait(5.0).await;
        let began = Instant::now();
        for process in &all[..3] {
            assert_eq!(calls(&process.pay.for_key("new"), 100).await, 25);
        }
        assert_eq!(began.elapsed(), Duration::ZERO);
        all.iter().for_each(|it| *it.link.wire() = Default::default());
        wait(5.0).await;
        assert_eq!(
            calls(&all[0].pay.for_key("new"), 100).await,
            25,
            "what was spent meanwhile counts"
        );
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_replica_that_has_had_more_than_its_part_goes_on_when_the_store_is_lost() {
    let (_server, all) = fleet(4, &rate(1_000, HOUR)).await;
    assert_eq!(calls(&all[0].pay, 600).await, 600);
    wait(1.0).await;
    all[0].cut(true);
    assert_eq!(calls(&all[0].pay, 600).await, 100);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn even_idle_replicas_restore_what_they_spent_and_when() {
    let (server, all) = fleet(3, &rate(100, 60)).await;
    let keys = Vec::from_iter(all.iter().map(|it| it.pay.for_key("acme")));
    assert_eq!(calls(&keys[0], 50).await, 50);
    wait(30.0).await;
    assert_eq!(calls(&keys[1], 30).await, 30);
    wait(1.0).await;
    empty(&server);
    wait(3.0).await;
    assert_eq!(calls(&keys[2], 100).await, 20);
    wait(28.0).await;
    assert_eq!(calls(&keys[2], 100).await, 50);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_thousand_keys_are_restored_within_seconds() {
    let (server, all) = fleet(2, &rate(10, HOUR)).await;
    for key in 0..1_000 {
        assert!(call(&all[0].pay.for_key(key)).await);
    }
    empty(&server);
    wait(3.0).await;
    for key in [0, 500, 999] {
        assert_eq!(calls(&all[1].pay.for_key(key), 20).await, 9);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn more_new_keys_than_the_store_can_serve_are_admitted_and_not_kept() {
    let (_server, all) = fleet(1, &rate(10, HOUR).max_keys(100)).await;
    all[0].link.wire().delay = Duration::from_millis(200);
    let mut flood = JoinSet::new();
    for key in 0..10_000 {
        let breaker = all[0].pay.for_key(key);
        flood.spawn(async move { call(&breaker).await });
        wait(0.001).await;
    }
    assert!(all[0].pay.keys().len() < 3_000, "{}", all[0].pay.keys().len());
    assert!(flood.join_all().await.into_iter().all(|it| it));
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn random_arrivals_that_may_not_wait_get_what_one_process_would() {
    let (_server, all) = fleet(20, &rate(100, 1)).await;
    let alone = Breaker::new("pay", rate(100, 1).rate_scope(RateScope::Replica).build().unwrap());
    let (mut shared, mut expected) = (JoinSet::new(), 0);
    for _ in 0..2_400 {
        let breaker = all[fastrand::usize(..20)].pay.clone();
        shared.spawn(async move { call(&breaker).await });
        expected += usize::from(call(&alone).await);
        wait(-(1.0 - fastrand::f64()).ln() / 128.0).await;
    }
    let admitted = shared.join_all().await.into_iter().filter(|it| *it).count();
    assert!(
        expected < 2_100 && admitted.abs_diff(expected) < expected / 20,
        "{admitted}, {expected}"
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_store_that_keeps_evicting_the_record_leaves_each_replica_its_part() {
    let ((server, all), log) = (fleet(5, &rate(100, 1)).await, Log::default());
    let _workers = Vec::from_iter(all.iter().map(|it| workers(&it.pay, 1, false, &log)));
    for _ in 0..1_000 {
        server.scripts().query(cmd("DEL").arg(r#"circuit:{shop}:rate:["pay",null]"#)).unwrap();
        sleep(Duration::from_millis(10)).await;
    }
    let log = log.lock().unwrap();
    let most = fullest(&log, Duration::from_secs(1));
    assert!(log.len() >= 900 && log.len() <= 1_300 && most <= 200, "{}, {most}", log.len());
}

/// `format_1_rate.json` holds what the script of 0.4.0 stores for two replicas that have made 30 and 12 calls under `"100/h"`.
#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn what_leases_recorded_as_spent_stays_spent_for_its_period() {
    let fields: std::collections::BTreeMap<String, String> =
        serde_json::from_str(include_str!("format_1_rate.json")).unwrap();
    let server = Server::new();
    for (field, text) in fields {
        let mut record: serde_json::Value = serde_json::from_str(&text).unwrap();
        record["at"] = (server.now() - 3_000_000).into();
        let key = r#"circuit:{shop}:rate:["pay",null]"#;
        server.scripts().query(cmd("HSET").arg(key).arg(field).arg(record.to_string())).unwrap();
    }
    let process = join(&server, &rate(100, HOUR)).await;
    let view = process.fleet.rate("pay", None).await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(view.shares.iter().map(|it| it.spent)), [30, 12, 0]);
    assert_eq!(calls(&process.pay, 100).await, 58);
    wait(590.0).await;
    assert_eq!(calls(&process.pay, 100).await, 0);
    wait(60.0).await;
    assert_eq!(calls(&process.pay, 100).await, 42);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_replica_that_has_stood_still_does_not_spend_several_periods_at_once() {
    for stall in [1_200, 2_200, 6_000] {
        let (_server, all) = fleet(1, &rate(20, 1).max_wait(Duration::from_secs(20))).await;
        let log = Log::default();
        let _workers = workers(&all[0].pay, 100, false, &log);
        wait(0.7).await;
        tokio::time::advance(Duration::from_millis(stall)).await;
        wait(3.0).await;
        let times: Vec<Instant> = log.lock().unwrap().iter().map(|it| it.0).collect();
        let is_within_the_rate =
            times.windows(21).all(|it| it[20] - it[0] >= Duration::from_secs(1));
        assert!(times.len() >= 60 && is_within_the_rate, "{stall}: {times:?}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn waiters_move_up_when_those_on_another_replica_leave() {
    let (_server, all) = fleet(2, &rate(20, 10).max_wait(Duration::from_secs(25))).await;
    let began = Instant::now();
    assert_eq!(calls(&all[0].pay, 20).await, 20);
    let hasty = workers(&all[0].pay, 20, false, &Log::default());
    wait(1.0).await;
    let patient = tokio::spawn(stream(all[1].pay.clone(), 0.05, 1.0));
    wait(2.0).await;
    drop(hasty);
    let last = patient.await.unwrap().into_iter().map(Option::unwrap).max().unwrap();
    assert!(last - began < Duration::from_secs(11), "{:?}", last - began);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_low_priority_call_that_gives_way_to_another_replica_is_refused_as_full() {
    let (_server, all) = fleet(2, &rate(100, 60)).await;
    assert_eq!(calls(&all[0].pay, 100).await, 100);
    let call = low_priority(all[1].pay.call(async { Ok::<(), ()>(()) }));
    let Err(CallError::Circuit(refusal)) = call.await else { panic!("it was admitted") };
    assert_eq!(refusal.kind(), CircuitErrorKind::Full);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn credit_holds_calls_up_for_no_longer_than_the_next_period() {
    let server = Server::new();
    for _ in 0..8 {
        let process = join(&server, &rate(2, 60)).await;
        process.pay.for_key("acme").try_acquire().unwrap().success();
        process.fleet.clone().leave().await;
    }
    wait(121.0).await;
    assert_eq!(calls(&join(&server, &rate(2, 60)).await.pay.for_key("acme"), 5).await, 2);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_line_of_waiters_holds_nobody_up_once_the_store_is_lost() {
    let (_server, all) = fleet(3, &rate(6, 20).max_wait(Duration::from_secs(600))).await;
    let log = Log::default();
    let _workers = Vec::from_iter(all.iter().map(|it| workers(&it.pay, 20, false, &log)));
    wait(7.0).await;
    all.iter().for_each(|it| it.cut(true));
    wait(63.0).await;
    assert_eq!(log.lock().unwrap().len(), 24);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_waiter_keeps_its_turn_from_later_calls_and_passes_it_to_the_next_on_any_replica() {
    for (max_wait, expected) in [(5, [Some(2), Some(4), None]), (9, [None, Some(2), Some(4)])] {
        let (_server, all) = fleet(2, &rate(1, 2).max_wait(Duration::from_secs(max_wait))).await;
        assert!(call(&all[0].pay).await);
        let (began, mut waiters) = (Instant::now(), Vec::new());
        for replica in [0, 1, 0] {
            wait(0.2).await;
            let breaker = all[replica].pay.clone();
            waiters.push(tokio::spawn(async move { (call(&breaker).await, began.elapsed()) }));
        }
        wait(0.2).await;
        if expected[0].is_none() {
            waiters[0].abort();
        }
        for (waiter, expected) in waiters.into_iter().zip(expected) {
            let (is_admitted, time) = waiter.await.unwrap_or_default();
            assert_eq!((is_admitted, time.as_secs()), (expected.is_some(), expected.unwrap_or(0)));
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn replicas_that_have_stood_still_ask_the_store_before_they_go_on() {
    let (_server, all) = fleet(2, &rate(30, 10).max_wait(Duration::from_secs(60))).await;
    assert_eq!(calls(&all[0].pay, 30).await, 30);
    let log = Log::default();
    let _workers = [workers(&all[0].pay, 30, false, &log)];
    wait(1.0).await;
    let _behind = workers(&all[1].pay, 30, false, &log);
    wait(8.5).await;
    tokio::time::advance(Duration::from_secs(30)).await;
    wait(5.0).await;
    assert_eq!(log.lock().unwrap().len(), 30);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_worker_that_has_awaited_ready_is_admitted() {
    let (_server, all) = fleet(3, &rate(5, 1)).await;
    let work = |breaker: Breaker| async move {
        for _ in 0..20 {
            breaker.ready().await;
            assert!(call(&breaker).await);
        }
    };
    JoinSet::from_iter(all.iter().map(|it| work(it.pay.clone()))).join_all().await;
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn the_first_replica_back_after_a_long_loss_does_not_take_itself_for_the_only_one() {
    let (_server, all) = fleet(4, &rate(100, HOUR)).await;
    assert!(call(&all[0].pay).await);
    all.iter().for_each(|it| it.cut(true));
    wait(60.0).await;
    all[0].cut(false);
    wait(7.0).await;
    all[0].cut(true);
    assert_eq!(calls(&all[0].pay.for_key("new"), 100).await, 25);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn an_answer_with_room_holds_up_no_call_that_read_the_clock_before_it_came() {
    let (_server, all) = fleet(1, &rate(100, HOUR)).await;
    let before = Moment::now();
    assert!(call(&all[0].pay).await);
    let until = all[0].pay.with_share(before, |it| it.is_short_until(1, true, before));
    assert!(until.unwrap() <= before);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn calls_that_busy_runtimes_are_slow_to_poll_stay_within_the_limit() {
    let (_server, all) = fleet(3, &rate(1, HOUR)).await;
    let keys = [0, 1, 2].map(|it| all[it].pay.for_key("acme"));
    let mut late = keys.each_ref().map(|key| Box::pin(call(key)));
    for call in &mut late {
        assert!(tokio::time::timeout(Duration::ZERO, call).await.is_err());
        wait(1.0).await;
    }
    let [first, second, third] = late;
    assert_eq!([third.await, second.await, first.await], [false, false, true]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn a_call_that_comes_too_late_for_its_draw_is_admitted_unless_the_rate_is_spent() {
    for (spent_meanwhile, expected) in [(0, true), (10, false)] {
        let (_server, all) = fleet(2, &rate(10, HOUR)).await;
        let [key, elsewhere] = [0, 1].map(|it| all[it].pay.for_key("acme"));
        let mut late = std::pin::pin!(call(&key));
        assert!(tokio::time::timeout(Duration::ZERO, late.as_mut()).await.is_err());
        wait(6.0).await;
        assert_eq!(calls(&elsewhere, spent_meanwhile).await, spent_meanwhile);
        assert_eq!(call(&key).await, expected);
        wait(1.0).await;
        assert_eq!(late.await, expected);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn late_calls_are_not_refused_because_their_own_draw_took_the_last_of_the_rate() {
    // The draw runs out after about 5 s, and the store takes a moment more to confirm that it has it back.
    for (limit, delay) in [1, 3].into_iter().flat_map(|it| (4_995..5_015).map(move |ms| (it, ms))) {
        let (_server, all) = fleet(2, &rate(limit, HOUR)).await;
        let [key, elsewhere] = [0, 1].map(|it| all[it].pay.for_key("acme"));
        let mut late = Vec::from_iter((0..limit).map(|_| Box::pin(call(&key))));
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(late.iter_mut().all(|it| it.as_mut().poll(&mut context).is_pending()));
        sleep(Duration::from_millis(delay)).await;
        for call in late {
            assert!(call.await, "{limit} calls, {delay} ms late");
        }
        assert!(!call(&key).await, "{limit} calls, {delay} ms late");
        wait(1.0).await;
        assert!(!call(&elsewhere).await, "{limit} calls, {delay} ms late");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs redis-server"]
async fn what_another_replica_has_drawn_and_not_used_is_soon_to_be_had() {
    for config in [rate(100, 60), rate(100, 60).max_wait(Duration::from_secs(2))] {
        let (_server, all) = fleet(2, &config).await;
        assert_eq!(calls(&all[0].pay, 33).await, 33);
        let began = Instant::now();
        for _ in 0..67 {
            while let Err(CallError::Circuit(refusal)) =
                all[1].pay.call(async { Ok::<(), ()>(()) }).await
            {
                sleep(refusal.retry_after().unwrap()).await;
            }
        }
        assert!(began.elapsed() < Duration::from_millis(600), "{:?}", began.elapsed());
        assert!(!call(&all[0].pay).await && !call(&all[1].pay).await);
    }
}
