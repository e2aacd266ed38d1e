//! `stream = true`, on the paused clock.

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, Guarded, State, circuit_breaker};
use circuit_tests::*;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::time::{advance, sleep};

/// Each item comes after its number of milliseconds.
fn items(script: Vec<(u64, Answer)>) -> impl Stream<Item = Answer> {
    stream::iter(script).then(async |(millis, item)| {
        sleep(ms(millis)).await;
        item
    })
}

#[circuit_breaker(
    name = "streams",
    stream = true,
    idle_timeout = "10s",
    max_concurrent = 3,
    slow_call = "1s"
)]
async fn open(script: Vec<(u64, Answer)>) -> Answer<BoxStream<'static, Answer>> {
    Ok(items(script).boxed())
}

fn endless() -> Vec<(u64, Answer)> {
    vec![(5_000, Ok(())); 1_000]
}

#[tokio::test(start_paused = true)]
async fn a_stream_holds_its_slot_to_its_end_and_is_never_overdue_or_slow_for_its_length() {
    let (_guard, breaker) = (isolate(), named("streams"));
    succeed(&breaker, 20);
    let (_others, mut stream) =
        ([(); 2].map(|()| finish(open(endless()))), open(endless()).await.unwrap());
    for _ in 0..1_000 {
        assert_eq!(stream.next().await, Some(Ok(())));
        assert_eq!(
            (kind(&open(vec![]).await), counts(&breaker).1),
            (Some(CircuitErrorKind::Full), 0)
        );
    }
    assert_eq!((stream.next().await, counts(&breaker)), (None, (1, 0, 0)));
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_fails_once_if_it_breaks_or_is_silent_but_not_for_a_slow_reader() {
    let (_guard, breaker) = (isolate(), named("streams"));
    let broken = vec![(1, Ok(())), (1, Err(Fault::Down)), (1, Err(Fault::Down))];
    assert_eq!((open(broken).await.unwrap().count().await, counts(&breaker)), (3, (1, 1, 0)));

    let mut silent = open(vec![(9_999, Ok(())), (10_001, Ok(())), (1, Ok(()))]).await.unwrap();
    advance(secs(60)).await;
    assert_eq!(silent.next().await, Some(Ok(())));
    assert_eq!(kind(&silent.next().await.unwrap()), Some(CircuitErrorKind::TimedOut));
    assert_eq!((silent.next().await, counts(&breaker)), (None, (2, 2, 0)));
}

#[tokio::test(start_paused = true)]
async fn readers_who_leave_are_neutral_and_do_not_let_a_few_failures_open_it() {
    let (_guard, breaker) = (isolate(), named("streams"));
    for _ in 0..50 {
        for _ in 0..5 {
            assert_eq!(open(endless()).await.unwrap().take(1).count().await, 1);
        }
        fail(&breaker, 1);
    }
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (50, 50, 0)));
    assert!(trip(&breaker) <= 150, "an outage still opens it");
}

#[tokio::test(start_paused = true)]
async fn a_trial_stream_passes_by_doing_well_for_a_while_or_by_being_left() {
    let (_guard, breaker) = (isolate(), named("streams"));
    half_open(&breaker).await;
    open(vec![(1, Ok(())), (1, Err(Fault::Down))]).await.unwrap().count().await;
    assert_eq!(breaker.state(), State::Open);
    advance(secs(2)).await;
    let mut long = open(endless()).await.unwrap();
    long.next().await;
    assert_eq!(breaker.state(), State::Closed);
    drop(long);
    half_open(&breaker).await;
    drop(open(endless()).await);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn any_stream_can_be_wrapped_and_a_quiet_trial_passes_without_an_idle_limit() {
    #[circuit_breaker(name = "wrapped", stream = true, half_open_calls = 1)]
    async fn wrapped() -> Answer<Guarded<impl Stream<Item = Answer>>> {
        Ok(Guarded::new(stream::pending()))
    }

    let (_guard, breaker) = (isolate(), named("wrapped"));
    half_open(&breaker).await;
    tokio::spawn(wrapped().await.unwrap().count());
    sleep(ms(1_001)).await;
    assert_eq!(breaker.state(), State::Closed);
}
