//! `retries`, `retry_if` and the pauses.

use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, CircuitErrorKind, Config, State, circuit_breaker};
use circuit_tests::*;
use tokio::time::{Instant, advance};

#[circuit_breaker(name = "retries", retries = 3, ignore = |error| *error == Fault::Declined)]
async fn call(attempts: &mut u32, answer: impl Fn() -> Answer + Clone) -> Answer {
    *attempts += 1;
    answer()
}

async fn attempts(answer: impl Fn() -> Answer + Clone) -> (u32, Answer) {
    let mut attempts: u32 = 0;
    let answer: Answer = call(&mut attempts, answer).await;
    (attempts, answer)
}

const DOWN: Answer = Err(Fault::Down);

#[tokio::test(start_paused = true)]
async fn failures_are_retried_and_only_the_first_attempt_counts() {
    let _guard = isolate();
    assert_eq!(attempts(|| DOWN).await, (4, DOWN));
    assert_eq!(attempts(|| Ok(())).await, (1, Ok(())));
    assert_eq!(attempts(|| Err(Fault::Declined)).await, (1, Err(Fault::Declined)));
    assert_eq!(counts(&named("retries")), (2, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn in_an_old_outage_neither_a_trial_nor_a_refusal_is_retried() {
    let (_guard, breaker) = (isolate(), named("retries"));
    trip(&breaker);
    advance(secs(5)).await;
    assert_eq!(timed(attempts(|| DOWN)).await, ((1, DOWN), Duration::ZERO));
    advance(secs(5)).await;
    assert_eq!(
        breaker.call(async { attempts(|| DOWN).await.1 }).await,
        Err(CallError::Failed(Fault::Down))
    );
    circuit_runtime::register("retries", Config::builder().open_for(secs(60)).build().unwrap())
        .unwrap();
    let ((made, refused), took) = timed(attempts(|| DOWN)).await;
    assert_eq!((made, kind(&refused), took), (0, Some(CircuitErrorKind::Open), Duration::ZERO));
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_full_refusal_is_not_retried_but_another_breakers_refusal_is() {
    let (_guard, other) = (isolate(), build(Config::builder()));
    other.force_open();
    assert_eq!(attempts(|| Ok(other.try_acquire().map(drop)?)).await.0, 4);

    let breaker =
        circuit_runtime::register("retries", Config::builder().max_concurrent(1).build().unwrap());
    let (_held, began) = (breaker.unwrap().try_acquire(), Instant::now());
    assert_eq!(kind(&attempts(|| DOWN).await.1), Some(CircuitErrorKind::Full));
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_no_slot_and_an_opening_during_it_leaves_the_last_result() {
    let _guard = isolate();
    let config = Config::builder().open_for(secs(60)).max_concurrent(1).build().unwrap();
    let breaker = circuit_runtime::register("retries", config).unwrap();
    let pausing = start(attempts(|| DOWN));
    assert_eq!(trip(&breaker), 19);
    advance(secs(1)).await;
    let (made, answer) = pausing.await;
    assert_eq!((made, answer), (1, DOWN));
}

#[tokio::test(start_paused = true)]
async fn a_panic_runs_neither_retry_nor_fallback() {
    #[circuit_breaker(name = "retries", retries = 3, fallback = |_| Ok(()))]
    async fn explode() -> Answer {
        panic_quietly()
    }

    let _guard = isolate();
    assert!(tokio::spawn(explode()).await.unwrap_err().is_panic());
    assert_eq!(counts(&named("retries")), (1, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn retry_if_chooses_and_a_rejected_value_is_returned_in_the_end() {
    #[circuit_breaker(
        name = "retries",
        retries = 2,
        failure_if = |result| *result != Ok(200),
        retry_if = |why| matches!(why, CallError::Circuit(e) if e.kind() == CircuitErrorKind::BadValue),
    )]
    async fn status(answers: &mut Vec<Answer<u16>>) -> Answer<u16> {
        answers.remove(0)
    }

    let _guard = isolate();
    assert_eq!(status(&mut vec![Ok(500), Ok(502), Ok(503)]).await, Ok(503));
    assert_eq!(status(&mut vec![Ok(500), Err(Fault::Down)]).await, Err(Fault::Down));
}

#[tokio::test(start_paused = true)]
async fn a_hundred_pauses_double_up_to_the_cap_and_the_last_makes_up_for_chance() {
    #[circuit_breaker(name = "retries", retries = 100, max_backoff = "3s")]
    async fn stubborn(times: &mut Vec<Instant>) -> Answer {
        times.push(Instant::now());
        DOWN
    }

    let (_guard, mut times) = (isolate(), Vec::new());
    named("retries").observe_only();
    assert_eq!(stubborn(&mut times).await, DOWN);
    let pauses: Vec<Duration> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let full = [100, 200, 400, 800, 1_600].into_iter().chain(std::iter::repeat(3_000)).map(ms);
    for (pause, full) in pauses.iter().zip(full).take(99) {
        assert!((full / 2..=full).contains(pause), "{pause:?} for {full:?}");
    }
    assert_eq!(pauses.len(), 100);
    assert!((ms(3_001)..ms(4_600)).contains(&pauses[99]), "{:?}", pauses[99]);
    assert!(pauses.iter().sum::<Duration>().abs_diff(ms(288_100)) < ms(30));
}

#[tokio::test(start_paused = true)]
async fn the_longest_pause_never_overflows() {
    #[circuit_breaker(name = "retries", retries = 2, backoff = Duration::MAX, max_backoff = Duration::MAX)]
    async fn patient() -> Answer {
        DOWN
    }

    let _guard = isolate();
    assert!(tokio::time::timeout(secs(86_400), patient()).await.is_err());
}
