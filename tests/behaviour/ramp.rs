//! The limit that follows a relapse.

use circuit_runtime::{Breaker, CircuitErrorKind, Config, Permit, State};
use circuit_tests::*;
use tokio::time::advance;

async fn recover(breaker: &Breaker) {
    half_open(breaker).await;
    succeed(breaker, 3);
}

async fn ramping() -> Breaker {
    let breaker = build(Config::builder());
    recover(&breaker).await;
    assert_eq!(limit(&breaker), None);
    advance(secs(29)).await;
    recover(&breaker).await;
    breaker
}

fn limit(breaker: &Breaker) -> Option<u32> {
    breaker.snapshot().ramp_limit
}

/// Takes every place, and ends the calls after `millis`. Returns the limit after that.
async fn round(breaker: &Breaker, millis: u64, end: fn(Permit)) -> Option<u32> {
    let permits: Vec<Permit> = std::iter::from_fn(|| breaker.try_acquire().ok()).collect();
    advance(ms(millis)).await;
    permits.into_iter().for_each(end);
    limit(breaker)
}

#[tokio::test(start_paused = true)]
async fn after_a_relapse_the_limit_starts_at_three_doubles_and_is_lifted() {
    let (breaker, exporter) = (ramping().await, Exporter::default());
    let _listening = exporter.listen();
    assert_eq!((breaker.state(), limit(&breaker)), (State::Closed, Some(3)));
    for expected in [6, 12, 24] {
        assert_eq!(round(&breaker, 20, Permit::success).await, Some(expected));
    }
    let page = exporter.page("test");
    assert_eq!(page.non_zero("calls_total"), ["rejected_ramp=3", "success=21"]);
    assert_eq!((page.value("ramp_limit"), breaker.snapshot().ramp_refusals), (24.0, 3));
    advance(ms(9_979)).await;
    assert_eq!(limit(&breaker), Some(24));
    advance(ms(1)).await;
    assert_eq!(limit(&breaker), None);
}

#[tokio::test(start_paused = true)]
async fn its_refusal_is_that_of_an_open_breaker_and_no_failure() {
    let breaker = ramping().await;
    let _running = [(); 3].map(|()| breaker.try_acquire().unwrap());
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Open);
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_bad_round_halves_it_and_the_third_in_a_row_opens() {
    let breaker = ramping().await;
    for _ in 0..5 {
        round(&breaker, 400, Permit::success).await;
    }
    assert_eq!(round(&breaker, 1_000, Permit::failure).await, Some(48));
    assert_eq!(round(&breaker, 400, Permit::success).await, Some(53), "it grows by a tenth");
    for expected in [Some(26), Some(13), None] {
        assert_eq!(round(&breaker, 1_000, Permit::failure).await, expected);
    }
    assert_eq!(breaker.state(), State::Open);
    recover(&breaker).await;
    assert_eq!(limit(&breaker), Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_queue_halves_it_and_a_lasting_slowdown_does_not_keep_it_down() {
    let breaker = ramping().await;
    for (millis, expected) in [(20, 6), (20, 12), (100, 6), (100, 3), (100, 4), (100, 8), (100, 16)]
    {
        assert_eq!(round(&breaker, millis, Permit::success).await, Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn no_ramp_follows_a_later_outage_a_reset_or_the_classic_breaker() {
    let breaker = build(Config::builder());
    recover(&breaker).await;
    advance(secs(30)).await;
    recover(&breaker).await;
    assert_eq!(limit(&breaker), None);

    let breaker = ramping().await;
    breaker.reset();
    recover(&breaker).await;
    assert_eq!(limit(&breaker), None);

    let breaker = build(Config::builder().adaptive(false));
    recover(&breaker).await;
    recover(&breaker).await;
    assert_eq!((0..100).map_while(|_| breaker.try_acquire().ok()).collect::<Vec<_>>().len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_larger_than_the_trials_or_the_ramp_still_gets_through() {
    for is_nested in [false, true] {
        let waiting = build(Config::builder());
        half_open(&waiting).await;
        for breaker in [waiting, ramping().await] {
            let call = |_| {
                breaker.call(async {
                    tokio::time::sleep(ms(20)).await;
                    Answer::Ok(())
                })
            };
            let fan_out = || futures_util::future::try_join_all((0..50).map(call));
            let mut answers = Vec::new();
            for _ in 0..8 {
                answers.push(if is_nested {
                    breaker.call(fan_out()).await.is_ok()
                } else {
                    fan_out().await.is_ok()
                });
            }
            assert_eq!((answers[0], &answers[6..]), (false, &[true; 2][..]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_retry_is_made_while_the_limit_holds() {
    let (breaker, mut attempts) = (ramping().await, 0);
    let body = || {
        attempts += 1;
        async { Answer::<()>::Err(Fault::Down) }
    };
    let _ =
        circuit_runtime::Policy::builder().retries(2).build().unwrap().call(&breaker, body).await;
    assert_eq!(attempts, 1);
}
