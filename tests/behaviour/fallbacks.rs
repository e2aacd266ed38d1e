//! What the caller gets, with a fallback and without.

use std::error::Error;
use std::io;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, CircuitError, CircuitErrorKind, circuit_breaker};
use circuit_tests::*;

fn is_outage(result: &Answer<u16>) -> bool {
    matches!(result, Ok(503) | Err(Fault::Down | Fault::Declined))
}

#[circuit_breaker(name = "fallbacks", ignore = |error| *error == Fault::Declined, failure_if = is_outage)]
async fn plain(answer: Answer<u16>) -> Answer<u16> {
    answer
}

#[circuit_breaker(
    name = "fallbacks",
    ignore = |error| *error == Fault::Declined,
    failure_if = is_outage,
    fallback = |why| { told.push(why); Ok(0) },
)]
async fn covered(answer: Answer<u16>, told: &mut Vec<CallError<Fault>>) -> Answer<u16> {
    answer
}

#[tokio::test]
async fn the_fallback_runs_once_for_a_failure_a_bad_value_or_a_refusal() {
    let (_guard, breaker, mut told) = (isolate(), named("fallbacks"), Vec::new());
    assert_eq!(covered(Err(Fault::Down), &mut told).await, Ok(0));
    assert_eq!(covered(Ok(503), &mut told).await, Ok(0));
    assert_eq!(counts(&breaker), (2, 2, 0));
    breaker.force_open();
    assert_eq!(covered(Ok(200), &mut told).await, Ok(0));
    let kinds: Vec<_> = told.into_iter().map(|why| kind::<()>(&Err(why.into_error()))).collect();
    assert_eq!(kinds, [None, Some(CircuitErrorKind::BadValue), Some(CircuitErrorKind::Open)]);
}

#[tokio::test]
async fn ignored_and_tolerated_errors_reach_the_caller_untouched() {
    let (_guard, breaker, mut told) = (isolate(), named("fallbacks"), Vec::new());
    assert_eq!(covered(Err(Fault::Declined), &mut told).await, Err(Fault::Declined));
    assert_eq!(counts(&breaker), (0, 0, 0), "`ignore` is asked before `failure_if`");

    let other = breaker.for_key("other");
    other.force_open();
    let tolerated: Answer<u16> = Err(other.try_acquire().unwrap_err().into());
    assert_eq!(covered(tolerated.clone(), &mut told).await, tolerated);
    assert_eq!((counts(&breaker), told), ((1, 0, 0), vec![]));
}

#[tokio::test]
async fn without_a_fallback_the_caller_gets_the_bodys_own_result() {
    let (_guard, breaker) = (isolate(), named("fallbacks"));
    assert_eq!(plain(Ok(503)).await, Ok(503));
    assert_eq!(plain(Err(Fault::Down)).await, Err(Fault::Down));
    assert_eq!(counts(&breaker), (2, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_can_be_recovered_from_anyhow_a_box_and_an_io_error() {
    #[circuit_breaker(name = "fallbacks")]
    fn refused<E: From<CircuitError>>() -> Result<(), E> {
        unreachable!()
    }

    let _guard = isolate();
    trip(&named("fallbacks"));
    let io_error: io::Error = refused().unwrap_err();
    assert_eq!(io_error.kind(), io::ErrorKind::ConnectionRefused);
    for error in [
        refused::<anyhow::Error>().unwrap_err().downcast::<CircuitError>().unwrap(),
        *refused::<Box<dyn Error>>().unwrap_err().downcast().unwrap(),
        io_error.downcast().unwrap(),
    ] {
        assert_eq!((error.name(), error.retry_after()), ("fallbacks", Some(ms(500))));
        assert_eq!(error.to_string(), "circuit breaker \"fallbacks\" is open; retry in 500.0ms");
    }
}

#[tokio::test]
async fn a_chain_of_errors_says_each_thing_once() {
    let breaker = circuit_tests::build(circuit_runtime::Config::builder());
    let call = async || {
        let answer = breaker.call(async { Err::<(), _>(std::io::Error::other("boom")) }).await;
        anyhow::Error::from(answer.unwrap_err())
    };
    assert_eq!(format!("{:#}", call().await), "boom");
    breaker.force_open();
    let refused = call().await;
    assert_eq!(format!("{refused:#}").matches("is open").count(), 1, "{refused:#}");
    assert!(circuit_runtime::CircuitError::find(refused.as_ref()).is_some());
}
