//! `rate_limit`.

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, Config, Settings, circuit_breaker, configure};
use circuit_tests::*;
use serde_json::json;
use tokio::time::advance;

#[circuit_breaker(name = "rate", rate_limit = "5/250ms", key = tenant)]
fn call(tenant: &str) -> Answer {
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn calls_over_a_keys_rate_are_told_when_to_return_and_are_no_failures() {
    let _guard = isolate();
    (0..5).for_each(|_| call("a").unwrap());
    advance(ms(100)).await;
    let Err(Fault::Circuit(refusal)) = call("a") else { panic!("not refused") };
    assert_eq!(
        (refusal.kind(), refusal.retry_after()),
        (CircuitErrorKind::RateLimited, Some(ms(150)))
    );
    assert_eq!((call("b"), counts(&named("rate").for_key("a"))), (Ok(()), (5, 0, 0)));
    advance(ms(150)).await;
    assert_eq!(call("a"), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn no_period_holds_more_than_the_limit_and_little_of_it_is_lost() {
    for (seed, limit) in [1, 7, 100, 129, 1_000].into_iter().enumerate() {
        let breaker = build(Config::builder().rate_limit(limit, ms(100)));
        let (mut random, mut admitted) = (fastrand::Rng::with_seed(seed as u64), Vec::new());
        for now in 0..2_000 {
            let calls =
                (0..random.u32(..=limit / 5 + 1)).filter_map(|_| breaker.try_acquire().ok());
            admitted.extend(calls.map(|_| now));
            advance(ms(1)).await;
        }
        assert!(
            admitted.windows(limit as usize + 1).all(|run| run[limit as usize] - run[0] >= 100)
        );
        assert!(admitted.len() as u32 >= limit * 19, "{} under {limit}", admitted.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_another_policy_refuses_uses_none_of_the_rate() {
    let breaker = build(Config::builder().rate_limit(2, secs(1)).max_concurrent(1));
    let first = breaker.try_acquire().unwrap();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    breaker.force_open();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Open);
    breaker.reset();
    first.success();
    succeed(&breaker, 1);
    breaker.force_open();
    assert_eq!(
        breaker.try_acquire().unwrap_err().kind(),
        CircuitErrorKind::Open,
        "before the rate"
    );
}

#[test]
fn settings_read_a_rate_as_people_write_it() {
    let _guard = isolate();
    let with = |rate| json!({ "breakers": { "rate": { "rate_limit": rate } } });
    for (written, calls, millis) in
        [("100/s", 100, 1_000), ("600 / Minute", 600, 60_000), (" 5/1.5s", 5, 1_500)]
    {
        configure(settings(with(json!(written)))).unwrap();
        assert_eq!(named("rate").config().rate_limit(), Some((calls, ms(millis))));
    }
    for wrong in [
        json!(100),
        json!("100"),
        json!("100/"),
        json!("/s"),
        json!("1,000/s"),
        json!("0/s"),
        json!("5/0s"),
    ] {
        let error = serde_json::from_value::<Settings>(with(wrong)).unwrap_err().to_string();
        assert!(error.contains("rate limit"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_spent_stays_spent_when_the_rate_changes() {
    for (before, after, left) in [(5, 4, 0), (5, 8, 3), (1_000, 300, 0), (300, 1_000, 700)] {
        let _guard = circuit_runtime::testing::isolate();
        let breaker = circuit_runtime::register("changed", Config::default()).unwrap();
        let admitted_at = |rate: usize| {
            let rate =
                serde_json::json!({ "rate_limit": format!("{rate}/s"), "rate_scope": "fleet" });
            circuit_runtime::configure(settings(
                serde_json::json!({ "breakers": { "changed": rate } }),
            ))
            .unwrap();
            std::iter::from_fn(|| breaker.try_acquire().ok()).map(|it| it.success()).count()
        };
        assert_eq!([admitted_at(before), admitted_at(after)], [before, left]);
        tokio::time::advance(secs(1)).await;
        assert!((after - after / 100..=after).contains(&admitted_at(after)));
    }
}
