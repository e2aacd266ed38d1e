//! `observe_only` runs the real rules, and refuses nothing for them.

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, Permit, State, circuit_breaker, subscribe};
use circuit_tests::*;
use tokio::time::advance;

#[tokio::test(start_paused = true)]
async fn it_says_when_it_would_have_opened_and_what_it_would_have_refused() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    let (_listening, breaker) = (exporter.listen(), build(Config::builder()));
    breaker.observe_only();
    let ((log, _capturing), mut events) = (Log::capture(|| ()), subscribe());
    fail(&breaker, 40);
    let (page, snapshot) = (exporter.page("test"), breaker.snapshot());
    assert!(breaker.would_open());
    assert_eq!((snapshot.state, snapshot.retry_after), (State::ObserveOnly, None));
    assert_eq!((page.value("would_open_total"), page.value("would_refuse_total")), (1.0, 20.0));
    assert_eq!(page.non_zero("calls_total"), ["failure=40"]);
    assert_eq!(page.value("failure_ratio"), 1.0);
    assert_eq!(
        log.lines(),
        [concat!(
            r#"WARN circuit breaker would have changed state name="test" from="closed" to="open" "#,
            r#"reason="20 of the last 20 calls failed""#
        )]
    );

    advance(secs(1)).await;
    succeed(&breaker, 3);
    assert!(!breaker.would_open());
    assert_eq!(breaker.snapshot().in_state_for, secs(1));
    assert_eq!(exporter.page("test").non_zero("transitions_total"), ["closed>observe_only=1"]);
    assert!(events.try_recv().is_err());
}

#[tokio::test(start_paused = true)]
async fn it_would_refuse_exactly_the_calls_that_a_real_breaker_refuses() {
    let exporter = Exporter::default();
    let config = || Config::builder().open_for(secs(1));
    let (real, observer) = (build(config()), build(config()));
    observer.observe_only();
    let (mut refused, mut has_ramped) = (0_u32, false);
    for tick in 0..240 {
        // After each outage it fails again under its full load, until that is ramped.
        let has_full_load = real.state() == State::Closed && real.snapshot().ramp_limit.is_none();
        let is_down = tick % 80 < 30 || tick % 80 < 45 && has_full_load;
        let mut permits: Vec<Permit> = (0..6).filter_map(|_| real.try_acquire().ok()).collect();
        refused += 6 - permits.len() as u32;
        metrics::with_local_recorder(&exporter.0, || {
            permits.extend((0..6).map(|_| observer.try_acquire().unwrap()));
        });
        advance(ms(100)).await;
        permits.into_iter().for_each(if is_down { Permit::failure } else { Permit::success });
        assert_eq!(observer.would_open(), real.state() != State::Closed, "tick {tick}");
        assert_eq!(observer.snapshot().ramp_limit, None);
        has_ramped |= real.snapshot().ramp_limit.is_some();
    }
    assert!(has_ramped && refused > 200, "{refused}");
    assert_eq!(exporter.page("test").value("would_refuse_total"), f64::from(refused));
}

#[tokio::test(start_paused = true)]
async fn calls_keep_their_retries_while_it_would_be_open_or_half_open() {
    #[circuit_breaker(name = "shadow", consecutive_failures = 1, open_for = "1m", retries = 1)]
    async fn call(attempts: &mut u32) -> Answer {
        *attempts += 1;
        Err(Fault::Down)
    }

    let _guard = isolate();
    named("shadow").observe_only();
    for wait in [0, 0, 60] {
        advance(secs(wait)).await;
        let mut attempts: u32 = 0;
        assert_eq!((call(&mut attempts).await, attempts), (Err(Fault::Down), 2));
        assert!(named("shadow").would_open());
    }
}

#[test]
fn each_key_has_a_shadow_of_its_own_and_a_reset_starts_closed() {
    let breaker = build(Config::builder());
    breaker.observe_only();
    let (ill, well) = (breaker.for_key("ill"), breaker.for_key("well"));
    fail(&ill, 40);
    succeed(&well, 40);
    assert_eq!([&ill, &well, &breaker].map(|it| it.would_open()), [true, false, false]);
    breaker.reset();
    assert_eq!((ill.would_open(), trip(&ill)), (false, 20));
}
