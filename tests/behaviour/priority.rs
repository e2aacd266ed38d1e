//! Low priority, on the paused clock.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use axum::http::{Request, Response};
use circuit_runtime::testing::isolate;
use circuit_runtime::{
    Breaker, BreakerLayer, CircuitErrorKind, Config, ConfigBuilder, Policy, State, circuit_breaker,
    low_priority, with_deadline,
};
use circuit_tests::*;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, advance, sleep, sleep_until, timeout};
use tower::{Layer, ServiceExt, service_fn};

/// Makes `rate` calls a second at random times, for this long.
async fn arrivals(rate: f64, time: Duration, call: impl AsyncFn()) {
    let (mut random, began, mut next) =
        (fastrand::Rng::with_seed(rate as u64), Instant::now(), Duration::ZERO);
    let times = std::iter::from_fn(|| {
        next += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
        (next < time).then_some(began + next)
    });
    stream::iter(times).then(sleep_until).for_each_concurrent(None, |()| call()).await;
}

/// Ten connections and queries of 20 ms, so 500 a second.
struct Database {
    connections: Semaphore,
    policy: Policy<(), Fault, true>,
    people: RefCell<Vec<Option<Duration>>>,
    rows: Cell<u32>,
}

impl Database {
    fn new() -> Self {
        let policy = Policy::builder().timeout(secs(1)).build().unwrap();
        Self {
            connections: Semaphore::new(10),
            policy,
            people: RefCell::default(),
            rows: Cell::new(0),
        }
    }

    async fn query(&self, breaker: &Breaker, millis: u64) -> bool {
        let query = async || {
            let _connection = self.connections.acquire().await;
            sleep(ms(millis)).await;
            Ok(())
        };
        self.policy.call(breaker, query).await.is_ok()
    }

    /// Returns the share of the people's queries that succeed, and their 95th percentile.
    async fn people(&self, breaker: &Breaker, rate: f64, time: Duration) -> (f64, Duration) {
        arrivals(rate, time, async || {
            let (is_served, took) = timed(self.query(breaker, 20)).await;
            self.people.borrow_mut().push(is_served.then_some(took));
        })
        .await;
        let all = self.people.take();
        let mut served: Vec<_> = all.iter().flatten().collect();
        served.sort();
        (served.len() as f64 / all.len() as f64, *served[served.len() * 95 / 100])
    }

    /// Runs a batch of 100 ms queries on 60 workers until `work` ends.
    async fn beside_a_batch<R>(&self, breaker: &Breaker, work: impl Future<Output = R>) -> R {
        let worker = async |nth: u64| loop {
            match self.query(breaker, 100).await {
                true => self.rows.update(|it| it + 1),
                false => sleep(ms(20 + nth)).await,
            }
        };
        tokio::select! {
            biased;
            result = work => result,
            _ = low_priority(join_all((0..60).map(worker))) => unreachable!(),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn people_keep_their_times_and_the_batch_uses_what_is_spare() {
    let limits = |it: fn(ConfigBuilder) -> ConfigBuilder| build(it(Config::builder()));
    let waiting = limits(|it| it.max_concurrent(10).max_wait(ms(200)));
    // The people take 5 of the 10 connections, which leaves 50 rows a second.
    for (breaker, rows) in
        [(limits(|it| it), 35), (limits(|it| it).for_key("eu"), 35), (waiting, 35)]
    {
        let database = Database::new();
        database.people(&breaker, 250.0, secs(2)).await;
        let (served, p95) =
            database.beside_a_batch(&breaker, database.people(&breaker, 250.0, secs(60))).await;
        let found = (served, p95, database.rows.get() / 60);
        assert!(served == 1.0 && p95 <= ms(100) && found.2 >= rows, "{breaker:?}: {found:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_has_everything_at_night_and_backs_off_within_seconds_when_people_come() {
    let (breaker, database) = (build(Config::builder()), Database::new());
    let days = async {
        for _ in 0..2 {
            sleep(secs(70)).await;
            database.rows.take();
            sleep(secs(10)).await;
            assert!(database.rows.take() >= 990 && breaker.snapshot().low_priority_limit.is_none());
            database.people(&breaker, 250.0, secs(3)).await;
            let (served, p95) = database.people(&breaker, 250.0, secs(10)).await;
            assert!(served == 1.0 && p95 <= ms(100), "{served} {p95:?}");
        }
    };
    database.beside_a_batch(&breaker, days).await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_leaves_room_under_a_rate_and_under_slots_that_keys_share() {
    let (breaker, database) = (build(Config::builder().rate_limit(100, secs(1))), Database::new());
    database.people(&breaker, 50.0, secs(2)).await;
    let (served, _) =
        database.beside_a_batch(&breaker, database.people(&breaker, 50.0, secs(60))).await;
    assert!(served >= 0.99 && database.rows.get() >= 35 * 60, "{served} {}", database.rows.take());

    let (breaker, database) = (build(Config::builder().max_concurrent_total(10)), Database::new());
    let [people, batch] = ["people", "batch"].map(|key| breaker.for_key(key));
    database.people(&people, 10.0, secs(2)).await;
    let (served, _) =
        database.beside_a_batch(&batch, database.people(&people, 10.0, secs(60))).await;
    assert!(served >= 0.99 && database.rows.get() >= 70 * 60, "{served} {}", database.rows.take());
}

#[tokio::test(start_paused = true)]
async fn a_server_under_three_times_its_capacity_serves_its_paying_customers() {
    for config in [Config::builder(), Config::builder().max_concurrent(24)] {
        let (workers, counts) = (Semaphore::new(20), [(); 4].map(|()| Cell::new(0_u32)));
        let routes = service_fn(async |_: Request<bool>| {
            let _worker = workers.acquire().await;
            sleep(ms(fastrand::u64(50..150))).await;
            Ok::<_, Infallible>(Response::new(String::new()))
        });
        let guard = BreakerLayer::http(build(config))
            .serving()
            .low_priority(|it: &Request<bool>| !it.body());
        let server = guard.layer(routes);
        fastrand::seed(1);
        let request = async || {
            let is_paying = fastrand::u8(..100) < 3;
            let response = timeout(secs(1), server.clone().oneshot(Request::new(is_paying))).await;
            let is_served = response.is_ok_and(|it| it.unwrap().status() == 200);
            counts[2 * usize::from(is_paying) + usize::from(is_served)].update(|it| it + 1);
        };
        arrivals(100.0, secs(30), request).await;
        counts.iter().for_each(|it| it.set(0));
        arrivals(600.0, secs(120), request).await;
        let [_, free, lost, paid] = counts.map(Cell::into_inner);
        assert!(lost * 99 <= paid && free + paid >= 200 * 120 * 9 / 10, "{free} {lost} {paid}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_server_refuses_no_free_traffic() {
    let (breaker, refused) = (build(Config::builder()), Cell::new(0));
    fastrand::seed(2);
    arrivals(200.0, secs(300), async || {
        let call = breaker.call(async {
            sleep(ms((20.0 / (1.0 - fastrand::f64()).sqrt()) as u64)).await;
            if fastrand::u8(..100) < 2 { Err(Fault::Down) } else { Ok(()) }
        });
        let result = if fastrand::bool() { call.await } else { low_priority(call).await };
        refused.update(|it| {
            it + u32::from(matches!(result, Err(circuit_runtime::CallError::Circuit(_))))
        });
    })
    .await;
    assert_eq!(refused.get(), 0);
}

#[circuit_breaker(name = "ranked", low_priority = is_low, timeout = "1h")]
async fn ranked(is_low: bool, seconds: u64, answer: Answer) -> Answer {
    sleep(secs(seconds)).await;
    answer
}

#[tokio::test(start_paused = true)]
async fn their_own_failures_and_hangs_open_nothing_but_slow_them_down() {
    let (_guard, breaker) = (isolate(), named("ranked"));
    let mut sent = 0;
    for _ in 0..1_000 {
        sent += u32::from(ranked(true, 0, Err(Fault::Down)).await == Err(Fault::Down));
        advance(ms(10)).await;
    }
    assert!((60..=75).contains(&sent), "{sent}");
    advance(secs(1)).await;
    ranked(true, 0, Ok(())).await.unwrap();
    let hung = join_all((0..100).map(|_| ranked(true, 9_999, Ok(())))).await;
    assert!(hung.iter().all(|it| kind(it) == Some(CircuitErrorKind::TimedOut)));
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn it_is_inherited_is_refused_as_full_and_shows_in_the_metrics() {
    let (_guard, breaker, exporter) = (isolate(), named("ranked"), Exporter::default());
    let _listening = exporter.listen();
    accustom(&breaker, 20).await;
    accustom(&breaker, 20).await;
    let _running = start(ranked(true, 60, Ok(())));
    let inherits =
        with_deadline(secs(9), low_priority(with_deadline(secs(9), ranked(false, 0, Ok(())))));
    assert_eq!(kind(&inherits.await), Some(CircuitErrorKind::Full));
    assert!(!low_priority(async { breaker.is_ready() || breaker.try_acquire().is_ok() }).await);
    let patient = Policy::builder().low_priority(true).wait_while_open(secs(9)).build().unwrap();
    let _waiting = start(patient.call(&breaker, async || Answer::Ok(())));
    assert!(breaker.is_ready() && ranked(false, 0, Ok(())).await.is_ok());

    let (snapshot, page) = (breaker.snapshot(), exporter.page("ranked"));
    assert_eq!(
        (snapshot.low_priority_limit, snapshot.low_priority_refusals, snapshot.low_priority_delays),
        (Some(1.0), 2, 1)
    );
    assert_eq!(
        [page.value("low_priority_limit"), page.value("low_priority_delays_total")],
        [1.0, 1.0]
    );
}

#[tokio::test(start_paused = true)]
async fn they_never_wait_ahead_of_the_others() {
    let (breaker, order) =
        (build(Config::builder().max_concurrent(1).max_wait(secs(60))), RefCell::new(Vec::new()));
    let call = async |name: &'static str| {
        let call = breaker.call(async {
            order.borrow_mut().push(name);
            sleep(ms(100)).await;
            Answer::Ok(())
        });
        if name == "low" { low_priority(call).await } else { call.await }.unwrap();
    };
    join_all(["low", "low", "first", "low", "second"].map(call)).await;
    assert_eq!(order.take(), ["low", "first", "second", "low", "low"]);
}

#[tokio::test(start_paused = true)]
async fn they_are_trials_only_once_the_others_have_gone() {
    let (_guard, breaker) = (isolate(), named("ranked"));
    ranked(true, 0, Ok(())).await.unwrap();
    half_open(&breaker).await;
    assert_eq!(kind(&ranked(true, 0, Ok(())).await), Some(CircuitErrorKind::Full));
    advance(secs(60)).await;
    ranked(true, 0, Ok(())).await.unwrap();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn the_limit_grows_back_quickly_after_an_outage_too_short_to_open_the_breaker() {
    let (breaker, database) = (build(Config::builder()), Database::new());
    let limit = || breaker.snapshot().low_priority_limit.unwrap();
    database.people(&breaker, 50.0, secs(5)).await;
    let story = async {
        database.people(&breaker, 50.0, secs(20)).await;
        let before = limit();
        for _ in 0..40 {
            fail(&breaker, 1);
            sleep(ms(11)).await;
        }
        assert!(breaker.state() == State::Closed && limit() < before / 2.0, "{}", limit());
        database.people(&breaker, 50.0, secs(2)).await;
        assert!(limit() > 0.8 * before, "{} after {before}", limit());
    };
    database.beside_a_batch(&breaker, story).await;
}

#[tokio::test(start_paused = true)]
async fn low_priority_calls_that_mostly_fail_are_refused_no_more_than_others() {
    let (breaker, mut random) = (build(Config::builder()), fastrand::Rng::with_seed(1));
    for nth in 0..6_000 {
        let is_good = if nth < 100 { nth % 10 == 0 } else { random.u8(..10) == 0 };
        let answer = if is_good { Ok(()) } else { Err(Fault::Down) };
        let result = circuit_runtime::low_priority(breaker.call(async { answer })).await;
        assert!(!matches!(result, Err(circuit_runtime::CallError::Circuit(_))), "{nth}");
        tokio::time::advance(ms(50)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_health_check_does_not_slow_a_batch() {
    use futures_util::{FutureExt, StreamExt};

    for patience in [Some(secs(3_600)), None] {
        let breaker = build(Config::builder());
        let policy = circuit_runtime::Policy::builder().wait_while_open(patience).build().unwrap();
        let query = || tokio::time::sleep(ms(200)).map(Answer::Ok);
        let checks = async {
            loop {
                breaker.call(query()).await.unwrap();
                tokio::time::sleep(secs(30)).await;
            }
        };
        let batch = async {
            tokio::time::sleep(secs(3_605)).await;
            let rows = futures_util::stream::iter(0..20_000).map(|_| policy.call(&breaker, query));
            let served = rows.buffer_unordered(64).filter(|it| std::future::ready(it.is_ok()));
            timed(circuit_runtime::low_priority(served.count())).await
        };
        let (served, took) = tokio::select! { it = batch => it, () = checks => unreachable!() };
        assert!(served == 20_000 && took < secs(70), "{served} in {took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_leaves_people_their_part_of_a_quota_that_nobody_has_stated() {
    use futures_util::StreamExt;
    use std::cell::Cell;
    use tokio::time::{Instant, sleep};

    /// Takes 100 calls a second, and saves up a fifth of a second's worth.
    struct Server(Cell<(f64, Instant)>);

    impl Server {
        async fn get(&self) -> Answer<axum::http::Response<()>> {
            let (left, since) = self.0.get();
            let left = (left + 100.0 * since.elapsed().as_secs_f64()).min(20.0);
            self.0.set((if left >= 1.0 { left - 1.0 } else { left }, Instant::now()));
            sleep(ms(if left >= 1.0 { 50 } else { 2 })).await;
            Ok(axum::http::Response::builder()
                .status(if left >= 1.0 { 200 } else { 429 })
                .body(())
                .unwrap())
        }
    }

    #[circuit_runtime::circuit_breaker(name = "unstated quota", protocol = http)]
    async fn person(server: &Server) -> Answer<axum::http::Response<()>> {
        server.get().await
    }

    #[circuit_runtime::circuit_breaker(
        name = "unstated quota", protocol = http, low_priority = true, retries = 3, wait_while_open = "1h",
    )]
    async fn row(server: &Server) -> Answer<axum::http::Response<()>> {
        server.get().await
    }

    for people in [5, 20, 50] {
        fastrand::seed(people);
        let _guard = circuit_runtime::testing::isolate();
        let (server, rows) = (&Server(Cell::new((20.0, Instant::now()))), Cell::new(0));
        let batch = async {
            sleep(secs(20)).await;
            let calls = futures_util::stream::repeat_with(|| row(server)).buffer_unordered(64);
            calls.for_each(async |_| rows.update(|it| it + 1)).await;
        };
        let visit = async |_| {
            sleep(ms(fastrand::u64(..200_000))).await;
            u64::from(person(server).await.unwrap().status() == 429)
        };
        let visits = futures_util::future::join_all((0..200 * people).map(visit));
        let throttled: u64 =
            tokio::select! { it = visits => it.iter().sum(), () = batch => unreachable!() };
        assert!(throttled <= 9 * people, "{throttled} of {} were throttled", 180 * people);
        assert!(rows.get() > 90 * (100 - people), "{people}: {rows:?}");
    }
}
