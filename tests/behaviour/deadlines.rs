//! `deadline`, `with_deadline` and `time_left`.

use circuit_runtime::CircuitErrorKind::DeadlineExceeded;
use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, Policy, State, circuit_breaker, time_left, with_deadline};
use circuit_tests::*;
use futures_util::future::join;
use tokio::time::{Instant, advance, sleep};

#[circuit_breaker(name = "uncut")]
async fn uncut(millis: u64) -> Answer {
    sleep(ms(millis)).await;
    Ok(())
}

#[circuit_breaker(name = "cut", timeout = "1s", fallback = |why| Ok(kind::<()>(&Err(why.into_error()))))]
async fn cut(millis: u64) -> Answer<Option<circuit_runtime::CircuitErrorKind>> {
    sleep(ms(millis)).await;
    Ok(None)
}

#[tokio::test(start_paused = true)]
async fn a_call_that_inherits_too_little_time_falls_back_and_is_not_blamed() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    let _listening = exporter.listen();
    for known_successes in [0, 1] {
        for _ in 0..known_successes {
            assert_eq!(cut(700).await, Ok(None));
        }
        for _ in 0..200 {
            let began = Instant::now();
            let answer =
                with_deadline(secs(2), async { uncut(1_400).await.and(cut(700).await) }).await;
            assert_eq!((answer, began.elapsed()), (Ok(Some(DeadlineExceeded)), secs(2)));
        }
        assert_eq!((finds_a_hang(&named("cut")).await, counts(&named("cut")).1), (false, 0));
    }
    assert_eq!(
        exporter.page("cut").non_zero("calls_total"),
        ["cancelled=6", "deadline_exceeded=400", "success=1"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_hang_from_start_up_opens_behind_a_deadline_that_is_shorter_than_the_timeout() {
    #[circuit_breaker(name = "cold", timeout = "5s")]
    async fn hang() -> Answer {
        std::future::pending().await
    }

    #[circuit_breaker(name = "around")]
    async fn around(spent: u64) -> Answer {
        sleep(ms(spent)).await;
        with_deadline(secs(60), hang()).await
    }

    // The last deadline is so short that its time may have been spent in another service.
    for (deadline, spent, state) in [
        (2_000, 0, State::Open),
        (2_000, 400, State::Open),
        (2_000, 600, State::Closed),
        (400, 0, State::Closed),
    ] {
        let _guard = isolate();
        named("around").bypass();
        for _ in 0..20 {
            let answer = with_deadline(ms(deadline), around(spent)).await;
            assert_eq!(kind(&answer), Some(DeadlineExceeded));
        }
        finds_a_hang(&named("cold")).await;
        assert_eq!(named("cold").state(), state, "{spent} of {deadline} ms spent before it");
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_that_may_not_be_dropped_finishes_or_never_starts() {
    let (_guard, began) = (isolate(), Instant::now());
    let (first, second) =
        with_deadline(secs(1), async { (uncut(3_000).await, uncut(1).await) }).await;
    assert_eq!((first, kind(&second), began.elapsed()), (Ok(()), Some(DeadlineExceeded), secs(3)));
    assert_eq!(counts(&named("uncut")), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn its_own_deadline_covers_attempts_and_pauses_and_a_hang_behind_it_opens() {
    #[circuit_breaker(name = "own", deadline = "2s", retries = 9, backoff = "0s")]
    async fn slow(millis: u64) -> Answer {
        sleep(ms(millis)).await;
        Err(Fault::Down)
    }

    let (_guard, began) = (isolate(), Instant::now());
    assert_eq!((kind(&slow(700).await), began.elapsed()), (Some(DeadlineExceeded), secs(2)));
    for _ in 0..20 {
        assert_eq!(kind(&slow(60_000).await), Some(DeadlineExceeded));
    }
    assert!(finds_a_hang(&named("own")).await);
}

#[tokio::test(start_paused = true)]
async fn the_nearest_deadline_wins_and_ends_with_its_future() {
    let (breaker, policy) =
        (build(Config::builder()), Policy::builder().deadline(secs(5)).build().unwrap());
    let inside = || policy.call(&breaker, || async { Answer::Ok(time_left()) });
    assert_eq!(inside().await, Ok(Some(secs(5))));
    assert_eq!(with_deadline(secs(2), with_deadline(secs(9), inside())).await, Ok(Some(secs(2))));
    let beside = join(with_deadline(secs(1), sleep(secs(2))), async { time_left() });
    assert_eq!((beside.await.1, time_left()), (None, None));
    let late = async {
        advance(secs(2)).await;
        (time_left(), breaker.call_blocking(|| Answer::Ok(())).is_err())
    };
    assert_eq!(with_deadline(secs(1), late).await, (Some(secs(0)), true));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_has_a_deadline_only_if_it_is_given_one() {
    let request = async {
        let (plain, carried) =
            (async { time_left() }, with_deadline(time_left().unwrap(), async { time_left() }));
        (tokio::spawn(plain).await.unwrap(), tokio::spawn(carried).await.unwrap())
    };
    assert_eq!(with_deadline(secs(2), request).await, (None, Some(secs(2))));
}

#[tokio::test(start_paused = true)]
async fn an_error_at_a_deadline_that_the_body_passed_on_is_not_held_against_the_dependency() {
    let breaker = build(Config::builder());
    let body = async {
        sleep(time_left().unwrap()).await;
        Answer::<()>::Err(Fault::Down)
    };
    assert!(with_deadline(ms(100), breaker.call(body)).await.is_err());
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_blocks_past_its_timeout_keeps_its_value_and_counts_as_a_timeout() {
    #[circuit_breaker(name = "blocks", timeout = "10ms", fallback = |_| Ok(0))]
    async fn blocks() -> Answer<u32> {
        let _ = poll_once(std::pin::pin!(advance(ms(50))));
        Ok(7)
    }

    let (_guard, exporter) = (isolate(), Exporter::default());
    let _listening = exporter.listen();
    assert_eq!((blocks().await, counts(&named("blocks"))), (Ok(7), (1, 1, 0)));
    assert_eq!(exporter.page("blocks").non_zero("calls_total"), ["timeout=1"]);
}
