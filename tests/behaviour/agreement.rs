//! The policies go by one stamp and one judgement of each attempt, whatever the others make of it.

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, Config, circuit_breaker, low_priority};
use circuit_tests::*;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{advance, sleep};

#[tokio::test(start_paused = true)]
async fn an_outage_that_was_only_observed_costs_low_priority_calls_nothing_afterwards() {
    let breaker = build(Config::builder().max_concurrent(20));
    breaker.observe_only();
    let mut refused = 0;
    for step in 0..3_000 {
        let answer = if (1_000..2_000).contains(&step) { Err(Fault::Down) } else { Ok(()) };
        let call = || breaker.call(sleep(ms(10)).map(|()| answer.clone()));
        let (_, low) = tokio::join!(call(), low_priority(call()));
        refused += u32::from(step >= 2_000 && matches!(low, Err(CallError::Circuit(_))));
        advance(ms(10)).await;
    }
    assert!(refused < 30, "{refused}");
}

#[tokio::test(start_paused = true)]
async fn a_retried_stream_is_in_flight_for_choose_only_until_it_ends() {
    #[circuit_breaker(name = "retried streams", key = replica, stream = true, retries = 1)]
    async fn open(replica: &str, failures: &mut u32) -> Answer<BoxStream<'static, Answer>> {
        sleep(ms(300)).await;
        if std::mem::take(failures) > 0 {
            Err(Fault::Down)
        } else {
            Ok(stream::iter([Ok(())]).boxed())
        }
    }

    fastrand::seed(1);
    let (_guard, breaker, replicas) = (isolate(), named("retried streams"), ["one", "two"]);
    breaker.choose(&replicas);
    for failures in [[0; 40], [1; 40], [0; 40]].concat().into_iter().chain([0; 400]) {
        open("one", &mut { failures }).await.unwrap().count().await;
        open("two", &mut 0).await.unwrap().count().await;
    }
    let ones = (0..200).filter(|_| breaker.choose(&replicas) == Some(&"one")).count();
    assert!((70..130).contains(&ones), "{ones}");
}

#[tokio::test(start_paused = true)]
async fn choose_gives_a_key_to_a_call_that_may_wait_for_its_limit() {
    let breaker = build(Config::builder().max_concurrent(10).max_wait(secs(5)));
    let call = async |_| {
        let replica = breaker.for_key(breaker.choose(&["one", "two", "three"]).unwrap());
        replica.call(sleep(ms(20)).map(Answer::Ok)).await.unwrap();
    };
    let (served, took) = timed(stream::iter(0..1_000).map(call).buffer_unordered(50).count()).await;
    assert!(served == 1_000 && took < ms(800), "{took:?}");

    breaker.force_open();
    assert_eq!(breaker.choose(&["one"]), None);
}
