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
    let warnings: Vec<String> = log.lines().into_iter().filter(|it| it.contains("WARN")).collect();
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
