//! `Breaker::inject`.

use std::time::Duration;

use circuit_runtime::CircuitErrorKind::{Injected, TimedOut};
use circuit_runtime::Fault::{Delay, Fail};
use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, State, circuit_breaker};
use circuit_tests::*;
use tokio::time::{Instant, advance};

#[tokio::test(start_paused = true)]
async fn a_share_falls_back_until_the_fault_expires_and_logs_and_metrics_say_so() {
    #[circuit_breaker(name = "payments", fallback = |why| Ok(kind::<()>(&Err(why.into_error())) == Some(Injected)))]
    async fn has_fallen_back() -> Answer<bool> {
        Ok(false)
    }

    fastrand::seed(25);
    let (_guard, exporter, (log, _logging)) = (isolate(), Exporter::default(), Log::capture(|| ()));
    let _listening = exporter.listen();
    named("payments").inject(Fail { percent: 30.0 }, secs(600)).unwrap();
    assert_eq!(exporter.page("payments").value("injecting"), 1.0);
    let mut fallen_back = [0; 2];
    for second in 0..1_200 {
        fallen_back[second / 600] += u32::from(has_fallen_back().await.unwrap());
        advance(secs(1)).await;
    }
    assert!(matches!(fallen_back, [150..210, 0]), "{fallen_back:?}");
    let page = exporter.page("payments");
    assert_eq!(
        (page.non_zero("injected_total"), page.value("injecting")),
        (vec![format!("fail={}", fallen_back[0])], 0.0)
    );
    let warnings: Vec<String> =
        log.lines().into_iter().filter(|it| it.contains("injecting")).collect();
    assert!(
        warnings[0].contains("is injecting a fault")
            && warnings[0].contains("fail 30% of attempts")
    );
    assert!(warnings.len() == 2 && warnings[1].contains("has stopped injecting"), "{warnings:?}");
}

#[tokio::test(start_paused = true)]
async fn a_delay_counts_towards_the_timeout() {
    #[circuit_breaker(name = "delayed", timeout = "1s")]
    async fn quick() -> Answer {
        Ok(())
    }

    let _guard = isolate();
    for (delay, expected) in [(300, (None, ms(300))), (5_000, (Some(TimedOut), secs(1)))] {
        named("delayed").inject(Delay { percent: 100.0, time: ms(delay) }, secs(60)).unwrap();
        let began = Instant::now();
        assert_eq!((kind(&quick().await), began.elapsed()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_keys_fault_is_its_own_and_outlasts_its_eviction() {
    let (breaker, all) = (build(Config::builder().max_keys(1)), Fail { percent: 100.0 });
    breaker.for_key("rehearsed").inject(all, secs(60)).unwrap();
    succeed(&breaker.for_key("other"), 5);
    let rehearsed = breaker.for_key("rehearsed");
    assert_eq!((rehearsed.injected(), breaker.injected()), (Some((all, secs(60))), None));
    (0..20).for_each(|_| assert_eq!(rehearsed.try_acquire().unwrap_err().kind(), Injected));
    assert_eq!(rehearsed.state(), State::Open);
    breaker.inject(all, secs(9)).unwrap();
    assert_eq!(breaker.for_key("other").injected(), Some((all, secs(9))));
    breaker.stop_injecting();
    assert_eq!((rehearsed.injected(), breaker.injected()), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_bad_fault_is_refused_with_its_cause_and_changes_nothing() {
    let (breaker, all) = (build(Config::builder()), Fail { percent: 100.0 });
    for (fault, lasts, cause) in [
        (Fail { percent: 0.3 }, secs(1), "percentage"),
        (Fail { percent: f64::NAN }, secs(1), "percentage"),
        (Delay { percent: 5.0, time: ms(0) }, secs(1), "a delay"),
        (all, Duration::MAX, "at most a day"),
    ] {
        assert!(breaker.inject(fault, lasts).unwrap_err().to_string().contains(cause));
    }
    (0..1_000).for_each(|key| breaker.for_key(key).inject(all, secs(1)).unwrap());
    assert!(breaker.inject(all, secs(1)).unwrap_err().to_string().starts_with("1000 keys"));
    assert_eq!(breaker.injected(), None);
}

#[tokio::test(start_paused = true)]
async fn an_injected_failure_does_not_start_the_work_of_a_closure() {
    let (breaker, started) = (build(circuit_runtime::Config::builder()), std::cell::Cell::new(0));
    breaker.inject(circuit_runtime::Fault::Fail { percent: 100.0 }, secs(60)).unwrap();
    let work = || {
        started.update(|it| it + 1);
        std::future::ready(Answer::Ok(()))
    };
    let retrying = || circuit_runtime::Policy::builder().retries(2);
    retrying().build().unwrap().call(&breaker, work).await.unwrap_err();
    retrying().hedge_after(ms(5)).build().unwrap().call(&breaker, work).await.unwrap_err();
    assert_eq!(started.get(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_the_delayed_calls_of_its_own_key_go_on_at_once() {
    let breaker = build(circuit_runtime::Config::builder());
    let [stopped, other] = ["stopped", "other"].map(|key| breaker.for_key(key));
    let call = |key: &circuit_runtime::Breaker| {
        key.inject(circuit_runtime::Fault::Delay { percent: 100.0, time: secs(60) }, secs(600))
            .unwrap();
        let key = key.clone();
        tokio::spawn(async move { timed(key.call(async { Answer::Ok(()) })).await.1 })
    };
    let calls = [call(&stopped), call(&other)];
    tokio::time::sleep(secs(1)).await;
    stopped.stop_injecting();
    assert_eq!(futures_util::future::try_join_all(calls).await.unwrap(), [secs(1), secs(60)]);
}

#[test]
fn a_transition_says_that_a_fault_was_behind_it() {
    let _guard = circuit_runtime::testing::isolate();
    let (breaker, mut transitions) = (
        circuit_runtime::register("rehearsed", Default::default()).unwrap(),
        circuit_runtime::subscribe(),
    );
    breaker.inject(circuit_runtime::Fault::Fail { percent: 100.0 }, secs(60)).unwrap();
    (0..20).for_each(|_| drop(breaker.try_acquire()));
    assert_eq!(
        transitions.try_recv().unwrap().reason,
        "20 of the last 20 calls failed, while a fault was injected on purpose"
    );
}
