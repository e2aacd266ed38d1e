//! The same policies without the attribute.

use std::cell::Cell;
use std::future::{pending, ready};

use circuit_runtime::{CallError, CircuitErrorKind, Config, Policy};
use circuit_tests::*;

#[tokio::test(start_paused = true)]
async fn a_policy_times_out_retries_and_falls_back_inside_spawn() {
    let breaker = build(Config::builder());
    let policy = Policy::<u32, Fault>::builder().timeout(secs(1)).retries(2).build().unwrap();
    let (shared, through) = (policy.clone(), breaker.clone());
    let task =
        tokio::spawn(async move { shared.call_or(&through, pending, |_| ready(Ok(7))).await });
    assert_eq!(task.await.unwrap(), Ok(7));
    assert_eq!(counts(&breaker), (1, 1, 0));

    let answer = policy.call(&breaker, pending).await.map_err(CallError::into_error);
    assert_eq!(kind(&answer), Some(CircuitErrorKind::TimedOut));
}

#[test]
fn a_blocking_policy_asks_its_predicates() {
    let (breaker, attempts) = (build(Config::builder()), Cell::new(0));
    let policy = Policy::<u16, Fault>::builder()
        .retries(2)
        .backoff(ms(0))
        .max_backoff(ms(0))
        .ignore(|error| *error == Fault::Declined)
        .failure_if(|result| *result != Ok(200))
        .retry_if(|why| matches!(why, CallError::Circuit(_)))
        .build()
        .unwrap();
    let run = |answer: Answer<u16>| {
        let body = || {
            attempts.set(attempts.get() + 1);
            answer.clone()
        };
        (policy.call_blocking_or(&breaker, body, |_| Ok(0)), attempts.take())
    };
    assert_eq!(run(Ok(200)), (Ok(200), 1));
    assert_eq!(run(Ok(503)), (Ok(0), 3));
    assert_eq!(run(Err(Fault::Down)), (Ok(0), 1));
    assert_eq!(run(Err(Fault::Declined)), (Err(Fault::Declined), 1));
    assert_eq!(counts(&breaker), (3, 2, 0));
    assert_eq!(policy.call_blocking(&breaker, || Ok(503)), Ok(503));
}

#[test]
fn a_policy_is_held_to_the_same_rules() {
    let error = Policy::<(), ()>::builder().timeout(ms(0)).build().unwrap_err();
    assert!(error.to_string().starts_with("timeout = 0ns: this duration cannot be zero"));
}

#[test]
fn the_builder_refuses_the_details_of_retries_without_retries() {
    let with = Policy::<(), ()>::builder;
    for (builder, option) in [
        (with().backoff(ms(1)), "backoff"),
        (with().max_backoff(secs(1)), "max_backoff"),
        (with().retry_if(|_| true), "retry_if"),
    ] {
        assert_eq!(
            builder.build().unwrap_err().to_string(),
            format!("{option} does nothing without retries: add one, such as retries = 2")
        );
    }
}
