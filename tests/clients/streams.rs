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
    failure_rate = 50,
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
async fn readers_who_leave_are_successes_and_do_not_let_a_few_failures_open_it() {
    let (_guard, breaker) = (isolate(), named("streams"));
    for _ in 0..50 {
        for _ in 0..5 {
            assert_eq!(open(endless()).await.unwrap().take(1).count().await, 1);
        }
        fail(&breaker, 1);
    }
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (100, 17, 0)));
    assert!(trip(&breaker) <= 150, "an outage still opens it");
}

#[tokio::test(start_paused = true)]
async fn a_trial_stream_passes_by_outliving_the_failures_even_unread_or_by_being_left() {
    let (_guard, breaker) = (isolate(), named("streams"));
    half_open(&breaker).await;
    open(vec![(1, Ok(())), (1, Err(Fault::Down))]).await.unwrap().count().await;
    assert_eq!(breaker.state(), State::Open);
    advance(secs(2)).await;
    let unread = open(endless()).await.unwrap();
    advance(secs(1)).await;
    assert_eq!(breaker.state(), State::Closed);
    drop(unread);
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

#[circuit_breaker(name = "plain", failure_rate = 50, stream = true, ignore = |error| *error == Fault::Declined)]
async fn plain(script: Vec<(u64, Answer)>) -> Answer<Guarded<impl Stream<Item = Answer>>> {
    Ok(Guarded::new(items(script)))
}

#[circuit_breaker(name = "idle", stream = true, idle_timeout = "10s")]
async fn idle(script: Vec<(u64, Answer)>) -> Answer<Guarded<impl Stream<Item = Answer>>> {
    Ok(Guarded::new(items(script)))
}

/// Opens a stream every 400 ms, to be read by a task of its own. Returns how many opened.
async fn traffic(has_limit: bool, streams: u32, script: &[(u64, Answer)]) -> u32 {
    let mut opened = 0;
    for _ in 0..streams {
        let stream = match has_limit {
            true => idle(script.to_vec()).await.map(StreamExt::boxed),
            false => plain(script.to_vec()).await.map(StreamExt::boxed),
        };
        opened += u32::from(stream.map(|it| tokio::spawn(it.count())).is_ok());
        sleep(ms(400)).await;
    }
    opened
}

const NEVER: u64 = 1 << 32;

#[tokio::test(start_paused = true)]
async fn streams_that_usually_end_and_fall_silent_open_it_until_they_end_again() {
    let healthy = vec![(1_000, Ok(())); 6];
    let half_way = [(1_000, Ok(())), (2_000, Ok(())), (NEVER, Ok(()))];
    for (has_limit, sick) in
        [(false, &half_way[2..]), (false, &half_way[..]), (true, &half_way[..])]
    {
        let _guard = isolate();
        assert_eq!(traffic(has_limit, 200, &healthy).await, 200);
        let hung = traffic(has_limit, 1_500, sick).await;
        assert!(hung < 250, "{hung}");
        // The trials are costly, so the next may be a tenth of the outage away, which is 150 streams.
        traffic(has_limit, 150, &healthy).await;
        assert!(traffic(has_limit, 200, &healthy).await > 170);
    }
}

#[tokio::test(start_paused = true)]
async fn neither_quiet_subscriptions_nor_unread_streams_are_a_hang() {
    let _guard = isolate();
    assert_eq!(traffic(false, 2_000, &[(1_800_000, Ok(())), (NEVER, Ok(()))]).await, 2_000);
    assert_eq!(traffic(true, 100, &vec![(100, Ok(())); 3]).await, 100);
    let _unread = [(); 30].map(|()| finish(idle(endless())).unwrap());
    advance(secs(100)).await;
    assert!(!finds_a_hang(&named("idle")).await);
}

#[tokio::test(start_paused = true)]
async fn a_few_failures_among_subscriptions_that_stay_open_are_no_partial_failure() {
    let _guard = isolate();
    for _ in 0..30 {
        traffic(true, 1, &[(0, Err(Fault::Down))]).await;
        traffic(true, 9, &endless()).await;
    }
    assert_eq!(named("idle").snapshot().failing_for, None);
}

#[tokio::test(start_paused = true)]
async fn an_error_item_can_be_ignored_and_a_success_is_learned_once_at_the_end() {
    let (_guard, breaker) = (isolate(), named("plain"));
    for (last, expected) in [(Err(Fault::Declined), (0, 0, 0)), (Ok(()), (1, 0, 0))] {
        plain(vec![(300, Ok(())), (400, last)]).await.unwrap().count().await;
        assert_eq!(counts(&breaker), expected);
    }
    assert_eq!(breaker.snapshot().usual_time, Some(ms(700)));
}

#[tokio::test(start_paused = true)]
async fn time_in_which_the_reader_is_away_is_no_silence() {
    #[circuit_breaker(name = "away", stream = true, idle_timeout = "1s")]
    async fn two_steps() -> Answer<BoxStream<'static, Answer>> {
        let item = async |_| {
            sleep(ms(5)).await;
            sleep(ms(5)).await;
            Ok(())
        };
        Ok(stream::iter(0..20).then(item).boxed())
    }

    let (_guard, mut read) = (isolate(), Vec::new());
    let mut chunks = two_steps().await.unwrap().ready_chunks(8);
    while let Some(chunk) = chunks.next().await {
        read.extend(chunk);
        sleep(secs(2)).await;
    }
    assert_eq!(read, vec![Ok(()); 20]);
}

#[tokio::test(start_paused = true)]
async fn the_slot_and_the_idle_timeout_hold_after_an_error_and_through_two_functions() {
    #[circuit_breaker(name = "around", stream = true, idle_timeout = "5s", max_concurrent = 1)]
    async fn around(script: Vec<(u64, Answer)>) -> Answer<Guarded<impl Stream<Item = Answer>>> {
        plain(script).await
    }

    let _guard = isolate();
    let mut stream =
        Box::pin(around(vec![(1, Ok(())), (1, Err(Fault::Down)), (NEVER, Ok(()))]).await.unwrap());
    for expected in [Ok(()), Err(Fault::Down)] {
        assert_eq!(stream.next().await, Some(expected));
        assert!(named("around").try_acquire().is_err());
    }
    assert_eq!(kind(&stream.next().await.unwrap()), Some(CircuitErrorKind::TimedOut));
    assert_eq!(["around", "plain"].map(|it| counts(&named(it))), [(1, 1, 0); 2]);
    succeed(&named("around"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_passes_through_its_own_breaker_twice_counts_once() {
    #[circuit_breaker(name = "streams", stream = true)]
    async fn again(script: Vec<(u64, Answer)>) -> Answer<BoxStream<'static, Answer>> {
        open(script).await
    }

    let _guard = isolate();
    for (last, expected) in [(Ok(()), (1, 0, 0)), (Err(Fault::Down), (2, 1, 0))] {
        again(vec![(1, Ok(())), (1, last)]).await.unwrap().count().await;
        assert_eq!(counts(&named("streams")), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_fails_before_its_first_item_is_retried_or_falls_back_and_nothing_later_is() {
    type Scripts = std::vec::IntoIter<(u64, Vec<(u64, Answer)>)>;

    #[circuit_breaker(name = "first", stream = true, timeout = "2s", first_item_timeout = "20s", idle_timeout = "off", retries = 2, backoff = "0s", fallback = |_| Ok(stream::empty().boxed()))]
    async fn ask(scripts: &mut Scripts) -> Answer<BoxStream<'static, Answer>> {
        let (opens_in, script) = scripts.next().unwrap();
        sleep(ms(opens_in)).await;
        Ok(items(script).boxed())
    }

    #[circuit_breaker(name = "first", stream = true, first_item_timeout = "20s")]
    async fn unpinned(script: Vec<(u64, Answer)>) -> Answer<Guarded<impl Stream<Item = Answer>>> {
        Ok(Guarded::new(items(script)))
    }

    let _guard = isolate();
    let (overloaded, late_error) =
        (vec![(5, Err(Fault::Down))], vec![(9_000, Ok(())), (5, Err(Fault::Down))]);
    for (scripts, took, expected) in [
        (
            vec![(0, overloaded.clone()), (0, late_error.clone())],
            9_005,
            vec![Ok(()), Err(Fault::Down)],
        ),
        (vec![(0, overloaded.clone()); 3], 15, vec![]),
        (vec![(1_000, vec![(NEVER, Ok(()))])], 20_000, vec![]),
        (vec![(NEVER, vec![])], 2_000, vec![]),
    ] {
        let (mut scripts, began) = (scripts.into_iter(), tokio::time::Instant::now());
        let stream = ask(&mut scripts).await.unwrap();
        assert_eq!((began.elapsed(), scripts.len()), (ms(took), 0));
        assert_eq!(stream.collect::<Vec<_>>().await, expected);
    }
    assert_eq!(unpinned(overloaded).await.err(), Some(Fault::Down));
    assert_eq!(
        unpinned(late_error).await.unwrap().collect::<Vec<_>>().await,
        [Ok(()), Err(Fault::Down)]
    );
}

#[tokio::test(start_paused = true)]
async fn trials_that_broke_off_do_not_make_quiet_subscriptions_a_hang() {
    let (_guard, breaker) = (isolate(), named("plain"));
    trip(&breaker);
    assert!(traffic(false, 500, &[(1, Err(Fault::Down))]).await > 40);
    assert!(traffic(false, 2_000, &[(NEVER, Ok(()))]).await > 1_980);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_trial_passes_in_the_classic_breaker_and_inside_another_call() {
    #[circuit_breaker(name = "quiet classic", stream = true, adaptive = false, half_open_calls = 1)]
    async fn classic() -> Answer<Guarded<impl Stream<Item = Answer>>> {
        Ok(Guarded::new(stream::pending()))
    }

    #[circuit_breaker(name = "plain", stream = true)]
    async fn around() -> Answer<Guarded<impl Stream<Item = Answer>>> {
        plain(vec![(NEVER, Ok(()))]).await
    }

    let (_guard, breakers) = (isolate(), ["quiet classic", "plain"].map(named));
    for breaker in &breakers {
        half_open(breaker).await;
    }
    let _trials = (classic().await.unwrap(), around().await.unwrap());
    advance(ms(1_001)).await;
    assert_eq!(breakers.map(|it| it.state()), [State::Closed; 2]);
}

#[tokio::test(start_paused = true)]
async fn silent_streams_are_still_noticed_beside_a_few_that_end_or_after_a_short_recovery() {
    #[circuit_breaker(name = "timed", stream = true, timeout = "2s")]
    async fn timed(millis: u64) -> Answer<Guarded<impl Stream<Item = Answer>>> {
        Ok(Guarded::new(items(vec![(millis, Ok(()))])))
    }

    let refused = async |streams: u32, silent_in_ten: u32| {
        let mut refused = 0;
        for nth in 0..streams {
            let stream = timed(if nth % 10 < silent_in_ten { NEVER } else { 300 }).await;
            refused += u32::from(stream.map(|it| tokio::spawn(it.count())).is_err());
            sleep(ms(400)).await;
        }
        refused
    };
    for (before, silent_in_ten) in [(&[(200, 0)][..], 9), (&[(200, 0), (200, 10), (12, 0)], 10)] {
        fastrand::seed(21);
        let _guard = isolate();
        for &(streams, silent_in_ten) in before {
            refused(streams, silent_in_ten).await;
        }
        assert!(refused(1_000, silent_in_ten).await > 600, "{before:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_hangs_does_not_lend_its_age_to_a_stream() {
    let (_guard, breaker) = (isolate(), named("plain"));
    accustom(&breaker, 20).await;
    half_open(&breaker).await;
    let _hung = hold(&breaker, 1, 5_000).await;
    let _stream = plain(vec![(10, Err(Fault::Down))]).await.unwrap();
    assert_eq!(breaker.state(), State::HalfOpen);
}

/// Reads an answer that breaks after its first item. Returns whether it was admitted.
async fn broken() -> bool {
    #[circuit_breaker(name = "half way", stream = true)]
    async fn open() -> Answer<BoxStream<'static, Answer>> {
        Ok(items(vec![(1, Ok(())), (1, Err(Fault::Down))]).boxed())
    }

    let Ok(stream) = open().await else { return false };
    stream.count().await == 2
}

#[tokio::test(start_paused = true)]
async fn five_broken_streams_in_a_row_open_it_unless_one_reset_broke_them() {
    let (_guard, breaker) = (isolate(), named("half way"));
    succeed(&breaker, 50);
    futures_util::future::join_all([(); 15].map(|()| broken())).await;
    assert_eq!(breaker.state(), State::Closed);

    breaker.reset();
    succeed(&breaker, 50);
    for _ in 0..5 {
        assert_eq!(breaker.state(), State::Closed);
        broken().await;
    }
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn trials_that_break_half_way_come_a_tenth_of_the_outage_apart() {
    fastrand::seed(1);
    let (_guard, began, mut trials) = (isolate(), tokio::time::Instant::now(), 0);
    while began.elapsed() < secs(600) {
        advance(secs(1)).await;
        trials += u32::from(broken().await && began.elapsed() > secs(300));
    }
    // Seven or eight are due, and about half as many are drawn.
    assert!((7..=16).contains(&trials), "{trials}");
}
