//! A limit's queue or refusal inside a guarded call says nothing against the outer call's dependency.

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, Config, Policy, State, circuit_breaker};
use circuit_tests::*;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn an_inner_queue_is_no_hang() {
    #[circuit_breaker(name = "requests a minute", rate_limit = "500/m", max_wait = "10m")]
    async fn ask(tokens: u32) -> Answer {
        send(tokens).await
    }

    #[circuit_breaker(name = "tokens a minute", rate_limit = "90000/m", cost = tokens, max_wait = "10m")]
    async fn send(tokens: u32) -> Answer {
        sleep(ms(300)).await;
        Ok(())
    }

    let _guard = isolate();
    let handle = async |nth: u64| {
        sleep(ms(250 * nth)).await;
        ask(1_000).await
    };
    assert!(join_all((0..472).map(handle)).await.iter().all(Result::is_ok));
    let snapshot = named("requests a minute").snapshot();
    assert_eq!(snapshot.reason(), "no change since it was created");
    assert!(snapshot.usual_time < Some(ms(310)), "{snapshot:?}");
}

#[circuit_breaker(name = "an hour", rate_limit = "1000/h", failure_rate = 50)]
async fn hourly(sends_first: bool) -> Answer {
    if sends_first {
        sleep(ms(10)).await;
    }
    each_second().await
}

#[circuit_breaker(name = "a second", rate_limit = "10/s")]
async fn each_second() -> Answer {
    sleep(ms(20)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn inner_refusals_neither_open_the_outer_breaker_nor_spend_a_quota_that_sent_nothing() {
    for (sends_first, served_later) in [(false, 10), (true, 0)] {
        let _guard = isolate();
        let rush = join_all((0..5_000).map(|_| hourly(sends_first))).await;
        assert!(
            rush.iter().all(|it| matches!(kind(it), None | Some(CircuitErrorKind::RateLimited)))
        );
        assert_eq!(
            (named("an hour").state(), counts(&named("an hour"))),
            (State::Closed, (10, 0, 0))
        );
        sleep(secs(1)).await;
        let later = join_all((0..10).map(|_| hourly(false))).await;
        assert_eq!(later.iter().flatten().count(), served_later);
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_refusal_is_excused_although_the_call_awaits_again_before_it_fails() {
    let (outer, inner) = (build(literal()), build(Config::builder().max_concurrent(1)));
    let _full = inner.try_acquire().unwrap();
    let body = async { tokio::join!(inner.call(async { Answer::Ok(()) }), sleep(ms(10))).0 };
    outer.call(body).await.unwrap_err();
    assert_eq!(counts(&outer), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_deadline_passes_in_an_inner_queue_is_no_failure() {
    let outer = build(literal());
    let inner = build(Config::builder().max_concurrent(1).max_wait(secs(2)));
    let policy = Policy::builder().deadline(secs(1)).build().unwrap();
    let query = || inner.call(async { sleep(ms(150)).map(Answer::Ok).await });
    let handle = async |nth: u64| {
        sleep(ms(25 * nth)).await;
        policy.call(&outer, async || query().await.and(query().await)).await.is_ok()
    };
    let served = join_all((0..240).map(handle)).await.into_iter().filter(|it| *it).count() as u64;
    assert_eq!((outer.state(), counts(&outer)), (State::Closed, (served, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn inner_refusals_use_none_of_a_waiting_calls_retries() {
    let (outer, inner) =
        (build(Config::builder()), build(Config::builder().rate_limit(5, secs(1))));
    let policy = Policy::builder().retries(1).wait_while_open(secs(3_600)).build().unwrap();
    let query = || inner.call(sleep(ms(20)).map(Answer::Ok));
    assert!(join_all((0..50).map(|_| policy.call(&outer, query))).await.iter().all(Result::is_ok));
}
