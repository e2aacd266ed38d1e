//! With no stated `failure_rate`, ordinary errors open the breaker only when successes have stopped.

use std::time::Duration;

use axum::http::{Request, Response, StatusCode};
use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, BreakerLayer, Config, Permit, Policy, State, circuit_breaker};
use circuit_tests::*;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, advance, sleep};
use tower::{Layer, ServiceExt, service_fn};

/// For this long, makes one call that succeeds and `errors` that fail, every `gap` milliseconds.
async fn mixed(breaker: &Breaker, errors: u32, gap: u64, time: Duration) {
    for _ in 0..time.as_millis() as u64 / gap {
        let permit = breaker.try_acquire().unwrap();
        advance(ms(gap)).await;
        permit.success();
        fail(breaker, errors);
    }
}

/// Fails a call every 10 ms, and returns how long it took for the breaker to open.
async fn time_to_open(breaker: &Breaker) -> Duration {
    let began = Instant::now();
    while let Ok(permit) = breaker.try_acquire() {
        permit.failure();
        advance(ms(10)).await;
    }
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn errors_open_it_only_once_successes_have_stopped_for_twelve_usual_gaps_and_half_a_second() {
    for (gap, expected) in [(10, 510), (200, 2_410)] {
        let breaker = build(Config::builder());
        mixed(&breaker, 9, gap, secs(60)).await;
        assert_eq!(counts(&breaker), (100, 90, 0));
        let took = time_to_open(&breaker).await;
        assert!(took.abs_diff(ms(expected)) <= ms(10), "{gap}: {took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stated_rate_is_literal_and_so_is_the_default_until_a_call_has_succeeded() {
    let stated = build(literal());
    accustom(&stated, 10).await;
    assert_eq!([trip(&stated), trip(&build(Config::builder()))], [50, 20]);
}

#[tokio::test(start_paused = true)]
async fn failures_that_take_much_longer_than_answers_count_against_half() {
    for (millis, state) in [(240, State::Closed), (250, State::Open)] {
        let breaker = used_to(10).await;
        for _ in 0..5 {
            accustom(&breaker, 10).await;
            hold(&breaker, 50, millis).await.into_iter().for_each(Permit::failure);
            if breaker.state() == State::Open {
                break;
            }
        }
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn errors_between_bursts_of_successes_do_not_open_it() {
    let breaker = build(Config::builder());
    for round in 0..10 {
        mixed(&breaker, 0, 1, ms(100)).await;
        for _ in 0..90 {
            fail(&breaker, if round < 2 { 0 } else { 5 });
            advance(ms(100)).await;
        }
    }
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_that_is_still_running_may_be_the_next_success() {
    let breaker = used_to(30_000).await;
    fail(&breaker, 1);
    let running = hold(&breaker, 1, 200).await;
    for _ in 0..100 {
        advance(ms(100)).await;
        fail(&breaker, 1);
    }
    drop(running);
    assert_eq!(trip(&breaker), 1);
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_the_errors_that_were_there_before_do_not_fail_every_trial() {
    fastrand::seed(1);
    let breaker = build(Config::builder());
    mixed(&breaker, 9, 10, secs(10)).await;
    time_to_open(&breaker).await;
    let is_back = Instant::now() + secs(30);
    for nth in 0.. {
        match breaker.try_acquire() {
            Ok(permit) if nth % 10 == 0 && Instant::now() >= is_back => permit.success(),
            admitted => admitted.into_iter().for_each(Permit::failure),
        }
        advance(ms(1)).await;
        if breaker.state() == State::Closed {
            break;
        }
    }
    assert!(is_back.elapsed() < secs(2), "{:?}", is_back.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_servers_broken_route_leaves_its_other_routes_served() {
    let routes = service_fn(async |request: Request<()>| {
        sleep(ms(5)).await;
        let status = if request.uri() == "/broken" { 500 } else { 200 };
        Answer::Ok(Response::builder().status(status).body(String::new()).unwrap())
    });
    let server = BreakerLayer::http(build(Config::builder())).serving().layer(routes);
    for nth in 0..5_000 {
        let (path, status) = match nth % 5 {
            0 => ("/well", StatusCode::OK),
            _ => ("/broken", StatusCode::INTERNAL_SERVER_ERROR),
        };
        let response = server.clone().oneshot(Request::get(path).body(()).unwrap()).await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn where_half_of_the_attempts_fail_retries_get_more_through_than_plain_calls_do() {
    for config in [Config::builder(), Config::builder().retry_budget(None)] {
        fastrand::seed(34);
        let (breaker, policy) = (build(config), Policy::builder().retries(4).build().unwrap());
        let body = async || {
            sleep(ms(20)).await;
            if fastrand::bool() { Ok(()) } else { Err(Fault::Down) }
        };
        let calls = stream::iter(0..500).map(|_| policy.call(&breaker, body)).buffer_unordered(8);
        let served = calls.filter(|it| std::future::ready(it.is_ok())).count().await;
        // One call in 32 fails five times.
        assert!(served >= 470, "{served}");
    }
}

#[circuit_breaker(name = "items")]
async fn item(error: Option<&str>) -> anyhow::Result<()> {
    sleep(ms(10)).await;
    error.map_or(Ok(()), |it| Err(anyhow::anyhow!("{it}")))
}

#[tokio::test(start_paused = true)]
async fn a_partial_failure_is_logged_once_with_its_error_and_so_is_its_end() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    for nth in 0..6_000 {
        let _ = item((nth % 5 > 0).then_some("no such item\nERROR forged")).await;
    }
    let snapshot = named("items").snapshot();
    assert_eq!(
        (snapshot.state, snapshot.failing_for.map(|it| it.as_secs())),
        (State::Closed, Some(59))
    );
    assert_eq!(snapshot.last_error(), Some("no such item\nERROR forged"));
    for _ in 0..100 {
        item(None).await.unwrap();
    }
    let [line] = &log.lines()[..] else { panic!("{:?}", log.lines()) };
    assert!(line.starts_with("WARN") && line.contains(r#"trouble="failing""#), "{line}");
    assert!(line.contains(r#"error="no such item\nERROR forged""#), "{line}");
    let snapshot = named("items").snapshot();
    assert_eq!((snapshot.failing_for, snapshot.last_error()), (None, None));
}

#[tokio::test(start_paused = true)]
async fn an_opening_gives_the_start_of_the_last_error() {
    let (_guard, mut transitions) = (isolate(), circuit_runtime::subscribe());
    for nth in 1..=20 {
        item(Some(&format!("error {nth} {}", "é".repeat(1 << 20)))).await.unwrap_err();
    }
    let error = transitions.try_recv().unwrap().error.unwrap();
    assert_eq!(error, format!("error 20 {}…", "é".repeat(191)));
}

#[tokio::test(start_paused = true)]
async fn an_error_need_have_no_text_and_one_that_panics_for_it_fails_no_call() {
    struct Panics;
    impl std::fmt::Display for Panics {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic_quietly()
        }
    }

    #[circuit_breaker(name = "mute", fallback = |_| Ok(()))]
    fn mute<E>(error: E) -> Result<(), E> {
        Err(error)
    }

    #[circuit_breaker(name = "mute", fallback = |_| Ok(()))]
    fn panics() -> Result<(), Panics> {
        Err(Panics)
    }

    let _guard = isolate();
    assert!((0..20).all(|_| mute(()).is_ok() && panics().is_ok()));
    let snapshot = named("mute").snapshot();
    assert_eq!((snapshot.state, snapshot.last_error()), (State::Open, None));
}
