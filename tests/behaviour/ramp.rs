//! The limit that follows a relapse.

use circuit_runtime::{Breaker, CircuitErrorKind, Permit, State};
use circuit_tests::*;
use tokio::time::advance;

async fn recover(breaker: &Breaker) {
    half_open(breaker).await;
    succeed(breaker, breaker.config().half_open_calls());
}

async fn ramping() -> Breaker {
    let breaker = build(literal());
    accustom(&breaker, 20).await;
    recover(&breaker).await;
    assert_eq!(limit(&breaker), None);
    advance(secs(29)).await;
    recover(&breaker).await;
    breaker
}

fn limit(breaker: &Breaker) -> Option<u32> {
    breaker.snapshot().ramp_limit
}

/// Takes every slot, and ends the calls after `millis`. Returns the limit after that.
async fn round(breaker: &Breaker, millis: u64, end: fn(Permit)) -> Option<u32> {
    let permits: Vec<Permit> = std::iter::from_fn(|| breaker.try_acquire().ok()).collect();
    advance(ms(millis)).await;
    permits.into_iter().for_each(end);
    limit(breaker)
}

#[tokio::test(start_paused = true)]
async fn after_a_relapse_the_limit_starts_at_two_doubles_and_is_lifted() {
    let (breaker, exporter) = (ramping().await, Exporter::default());
    let _listening = exporter.listen();
    assert_eq!((breaker.state(), limit(&breaker)), (State::Closed, Some(2)));
    for expected in [4, 8, 16] {
        assert_eq!(round(&breaker, 20, Permit::success).await, Some(expected));
    }
    let page = exporter.page("test");
    assert_eq!(page.non_zero("calls_total"), ["rejected_ramp=3", "success=14"]);
    assert_eq!((page.value("ramp_limit"), breaker.snapshot().ramp_refusals), (16.0, 3));
    advance(ms(9_979)).await;
    assert_eq!(limit(&breaker), Some(16));
    advance(ms(1)).await;
    assert_eq!(limit(&breaker), None);
}

#[tokio::test(start_paused = true)]
async fn its_refusal_is_that_of_an_open_breaker_and_no_failure() {
    let breaker = ramping().await;
    let _running = [(); 2].map(|()| breaker.try_acquire().unwrap());
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Open);
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn with_no_credit_left_one_call_goes_at_the_pace_of_trials_and_decides() {
    for (end, state) in
        [(Permit::success as fn(Permit), State::Closed), (Permit::failure, State::Open)]
    {
        let breaker = ramping().await;
        round(&breaker, 499, Permit::failure).await;
        assert!(breaker.try_acquire().is_err());
        advance(ms(1)).await;
        round(&breaker, 20, end).await;
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_hang_on_all_the_credit_do_not_keep_it() {
    let breaker = ramping().await;
    let _hung = hold(&breaker, 2, 1_001).await;
    let _trial = hold(&breaker, 1, 1_001).await;
    assert_eq!(breaker.snapshot().retry_after, None);
    assert_ne!(breaker.state(), State::Closed);
    succeed(&breaker, 1);
    assert_eq!(round(&breaker, 20, Permit::success).await, Some(4));
}

#[tokio::test(start_paused = true)]
async fn ignored_errors_are_answers_that_close_it_and_lift_the_limit() {
    let breaker = build(literal());
    recover(&breaker).await;
    half_open(&breaker).await;
    for _ in 0..9 {
        round(&breaker, 1, Permit::ignore).await;
    }
    assert_eq!((breaker.state(), hold(&breaker, 200, 1).await.len()), (State::Closed, 200));
}

#[tokio::test(start_paused = true)]
async fn nested_calls_that_fail_in_bursts_earn_nothing() {
    let breaker = ramping().await;
    let inner = || {
        breaker.call(async {
            pending_once().await;
            Answer::<()>::Err(Fault::Down)
        })
    };
    for _ in 0..8 {
        futures_util::future::join_all((0..50).map(|_| breaker.call(inner()))).await;
        assert!(limit(&breaker) <= Some(2));
        advance(ms(100)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_ramp_follows_a_later_outage_a_reset_or_the_classic_breaker() {
    let breaker = build(literal());
    recover(&breaker).await;
    advance(secs(30)).await;
    recover(&breaker).await;
    assert_eq!(limit(&breaker), None);

    let breaker = ramping().await;
    breaker.reset();
    recover(&breaker).await;
    assert_eq!(limit(&breaker), None);

    let breaker = build(literal().adaptive(false));
    recover(&breaker).await;
    recover(&breaker).await;
    assert_eq!((0..100).map_while(|_| breaker.try_acquire().ok()).collect::<Vec<_>>().len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_larger_than_the_trials_or_the_ramp_still_gets_through() {
    for is_nested in [false, true] {
        let beside_a_poll = ramping().await;
        let waiting = build(literal());
        half_open(&waiting).await;
        let _long_poll = hold(&beside_a_poll, 1, 10).await;
        for breaker in [waiting, beside_a_poll] {
            let call = |_| {
                breaker.call(async {
                    tokio::time::sleep(ms(20)).await;
                    Answer::Ok(())
                })
            };
            // Of over 30 calls, `try_join_all` would await the first before it saw a refusal.
            let fan_out = || futures_util::future::try_join_all((0..30).map(call));
            let mut answers = Vec::new();
            for _ in 0..9 {
                answers.push(if is_nested {
                    breaker.call(fan_out()).await.is_ok()
                } else {
                    fan_out().await.is_ok()
                });
            }
            assert_eq!((answers[0], &answers[7..]), (false, &[true; 2][..]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_within_the_limit_like_any_call() {
    let (breaker, mut attempts) = (ramping().await, 0);
    let body = || {
        attempts += 1;
        async { Answer::<()>::Err(Fault::Down) }
    };
    let _ =
        circuit_runtime::Policy::builder().retries(2).build().unwrap().call(&breaker, body).await;
    assert_eq!(attempts, 2, "each failure takes one of the two credits");
}

#[tokio::test(start_paused = true)]
async fn old_failures_do_not_keep_the_limit_while_nothing_is_called() {
    for rounds in [1, 20] {
        let breaker = ramping().await;
        for _ in 0..rounds {
            succeed(&breaker, 2);
            fail(&breaker, 1);
        }
        advance(secs(11)).await;
        assert_eq!(hold(&breaker, 100, 1).await.len(), 100);
    }
}

#[tokio::test(start_paused = true)]
async fn it_lasts_while_a_quarter_of_the_calls_fail_and_then_allows_retries() {
    let breaker = ramping().await;
    for _ in 0..50 {
        succeed(&breaker, 2);
        fail(&breaker, 1);
        advance(ms(300)).await;
    }
    assert!(limit(&breaker).is_some());
    let (policy, mut answers) = (
        circuit_runtime::Policy::builder().retries(1).build().unwrap(),
        vec![Ok(()), Err(Fault::Down)],
    );
    assert!(policy.call(&breaker, || std::future::ready(answers.pop().unwrap())).await.is_ok());
    succeed(&breaker, 30);
    assert_eq!(limit(&breaker), None);
}

#[tokio::test(start_paused = true)]
async fn it_lasts_while_calls_wait_for_it() {
    let breaker = build(literal().slow_call(secs(99)));
    accustom(&breaker, 20_000).await;
    recover(&breaker).await;
    recover(&breaker).await;
    let _running = hold(&breaker, 2, 0).await;
    let _waiting = start(patiently(&breaker, async || Ok(())));
    advance(secs(15)).await;
    assert_eq!((limit(&breaker), breaker.snapshot().waiting), (Some(2), 1));
}

#[tokio::test(start_paused = true)]
async fn a_second_hang_soon_after_a_late_answer_is_overload() {
    let breaker = used_to(20).await;
    for (millis, expected) in [(1_100, false), (3_000, true)] {
        let mut hung = hold(&breaker, 20, millis).await;
        assert!(finds_a_hang(&breaker).await);
        hung.pop().unwrap().success();
        assert_eq!((breaker.state(), limit(&breaker).is_some()), (State::Closed, expected));
        hung.into_iter().for_each(Permit::ignore);
    }
}

#[tokio::test(start_paused = true)]
async fn failures_after_answers_have_slowed_open_it_at_half_and_lead_to_a_ramp() {
    let breaker = used_to(20).await;
    for _ in 0..5 {
        hold(&breaker, 1, 200).await.into_iter().for_each(Permit::success);
    }
    hold(&breaker, 60, 300).await.into_iter().for_each(Permit::failure);
    assert_eq!(breaker.state(), State::Open);
    recover(&breaker).await;
    assert!(limit(&breaker).is_some());
}

#[tokio::test(start_paused = true)]
async fn ready_waits_for_it_for_only_a_second_unless_the_breaker_opens_meanwhile() {
    let breaker = build(literal().slow_call(secs(99)));
    accustom(&breaker, 20_000).await;
    recover(&breaker).await;
    recover(&breaker).await;
    let _running = hold(&breaker, 2, 0).await;
    assert_eq!(timed(breaker.ready()).await.1, secs(1));
    assert_eq!(timed(breaker.ready()).await.1, ms(5), "the last turn has led to no call");
    assert!(breaker.try_acquire().is_err());
    assert_eq!(timed(breaker.ready()).await.1, secs(1));
    let waiting = start(breaker.ready());
    breaker.force_open();
    assert!(tokio::time::timeout(secs(60), waiting).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn ready_waits_for_it_for_only_a_second_if_it_began_to_wait_while_the_breaker_was_open() {
    let breaker = build(literal().slow_call(secs(99)));
    accustom(&breaker, 20_000).await;
    recover(&breaker).await;
    half_open(&breaker).await;
    let trial = breaker.try_acquire().unwrap();
    let waiting = start(breaker.ready());
    trial.success();
    let _running = hold(&breaker, 2, 0).await;
    assert!(breaker.snapshot().ramp_limit.is_some() && timed(waiting).await.1 <= secs(1));
}
