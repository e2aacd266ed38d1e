//! Return types and ways of returning.

use std::fmt::Display;
use std::io;
use std::sync::Mutex;

use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use circuit_tests::{Answer, Fault, counts, finish, named, pending_once};

#[circuit_breaker(name = "results")]
async fn aliased(text: &str) -> io::Result<u32> {
    pending_once().await;
    text.parse().map_err(io::Error::other)
}

#[circuit_breaker(name = "results")]
async fn opaque(items: impl IntoIterator<Item = u32>) -> Answer<impl Display> {
    pending_once().await;
    Ok(items.into_iter().sum::<u32>())
}

#[circuit_breaker(name = "results", retries = 1, fallback = |_| Ok(text))]
async fn borrowed(text: &str) -> Answer<&str> {
    pending_once().await;
    text.split(' ').next().ok_or(Fault::Down)
}

#[circuit_breaker(name = "results", fallback = |why| Err(why.into_error()))]
async fn borrowed_mutably(items: &mut [u32]) -> Answer<&mut u32> {
    pending_once().await;
    items.first_mut().ok_or(Fault::Down)
}

#[circuit_breaker(name = "results")]
fn borrowed_blocking(items: &mut [u32]) -> Answer<&mut u32> {
    items.last_mut().ok_or(Fault::Down)
}

#[circuit_breaker(name = "results")]
async fn coerced(text: &str) -> Result<Box<dyn Display>, Box<dyn std::error::Error>> {
    pending_once().await;
    if text.is_empty() {
        return Ok(Box::new("nothing"));
    }
    let number: u32 = text.parse()?;
    Ok(Box::new(number))
}

#[circuit_breaker(name = "results")]
fn coerced_blocking(text: &str) -> anyhow::Result<Box<dyn Display>> {
    if text.is_empty() {
        return Ok(Box::new("nothing"));
    }
    Ok(Box::new(text.parse::<u32>()?))
}

#[circuit_breaker(name = "results")]
async fn generic<T, E, const N: usize>(items: [T; N]) -> Result<Vec<T>, E>
where
    E: From<circuit_runtime::CircuitError>,
{
    pending_once().await;
    Ok(items.into())
}

#[circuit_breaker(name = "results")]
async fn temporary_in_the_tail(lock: Mutex<u32>) -> Answer<u32> {
    pending_once().await;
    Ok(*lock.lock().unwrap())
}

#[circuit_breaker(name = "results")]
async fn never_falls_through(mut left: u32) -> Answer<u32> {
    #![allow(clippy::needless_return)]
    while left > 1 {
        pending_once().await;
        left -= 1;
    }
    return Ok(left);
}

#[rustfmt::skip]
#[circuit_breaker(name = "results")]
fn one_line(number: u32) -> Answer<u32> { number.checked_add(1).ok_or(Fault::Down) }

#[test]
fn results_are_as_without_the_attribute() {
    let _guard = isolate();
    assert_eq!(finish(aliased("4")).unwrap(), 4);
    assert_eq!(finish(opaque([1, 2])).unwrap().to_string(), "3");
    assert_eq!(finish(borrowed("first second")), Ok("first"));
    assert_eq!(finish(borrowed_mutably(&mut [1, 2])), Ok(&mut 1));
    assert_eq!(borrowed_blocking(&mut [1, 2]), Ok(&mut 2));
    assert_eq!(finish(generic::<_, Fault, 2>(['a', 'b'])), Ok(vec!['a', 'b']));
    assert_eq!(finish(temporary_in_the_tail(Mutex::new(5))), Ok(5));
    assert_eq!(finish(never_falls_through(3)), Ok(1));
    assert_eq!(one_line(1), Ok(2));
    assert_eq!(counts(&named("results")), (9, 0, 0));
}

#[test]
fn early_returns_and_question_marks_coerce_and_are_counted() {
    let _guard = isolate();
    assert_eq!(finish(coerced("")).unwrap().to_string(), "nothing");
    assert_eq!(finish(coerced("7")).unwrap().to_string(), "7");
    assert!(finish(coerced("seven")).is_err());
    assert_eq!(coerced_blocking("").unwrap().to_string(), "nothing");
    assert!(coerced_blocking("seven").is_err());
    assert_eq!(counts(&named("results")), (5, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn an_alias_of_a_boxed_future_is_known_by_its_body() {
    use std::future::Future as Work;
    type BoxFut<T> = std::pin::Pin<Box<dyn Work<Output = Answer<T>> + Send>>;

    #[circuit_breaker(name = "alias", retries = 1, timeout = "1s", fallback = |_| Ok(0))]
    fn boxed(answer: Answer<u32>) -> BoxFut<u32> {
        Box::pin(async move { answer })
    }

    let _guard = isolate();
    assert_eq!([boxed(Ok(1)).await, boxed(Err(Fault::Down)).await], [Ok(1), Ok(0)]);
}

#[test]
#[allow(clippy::todo)]
fn a_fallback_may_be_left_for_later() {
    #[circuit_breaker(name = "results", fallback = |_| todo!())]
    async fn unfinished() -> Answer<u32> {
        std::future::ready(Ok(1)).await
    }

    #[circuit_breaker(name = "results", fallback = |why| { panic!("{why}"); })]
    fn blocking() -> Answer<u32> {
        finish(unfinished())
    }

    let _guard = isolate();
    assert_eq!(blocking(), Ok(1));
}
