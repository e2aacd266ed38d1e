//! Calls made inside an attempt of the same breaker.

use std::future::pending;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, CircuitErrorKind, Config, Permit, State, circuit_breaker};
use circuit_tests::*;
use futures_util::future::{join, join_all, try_join_all};
use tokio::time::{advance, sleep};

#[circuit_breaker(name = "nesting", half_open_calls = 1, max_concurrent = 2)]
async fn outer(body: impl Future<Output = Answer>) -> Answer {
    body.await
}

#[circuit_breaker(name = "nesting")]
async fn inner(answer: Answer) -> Answer {
    pending_once().await;
    answer
}

#[circuit_breaker(name = "nesting", fallback = |_| Ok(()))]
async fn hiding() -> Answer {
    Err(Fault::Down)
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_shares_the_only_trial_slot() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    half_open(&breaker).await;
    assert_eq!(outer(inner(Ok(()))).await, Ok(()));
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn an_inner_fallback_does_not_hide_failures_from_the_breaker() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    for _ in 0..20 {
        assert_eq!(breaker.state(), State::Closed);
        assert_eq!(outer(hiding()).await, Ok(()));
    }
    for _ in 0..5 {
        assert_eq!(breaker.state(), State::Open);
        advance(secs(60)).await;
        assert_eq!(outer(hiding()).await, Ok(()));
    }
}

#[tokio::test]
async fn a_nested_call_shares_the_concurrency_slot() {
    let _guard = isolate();
    let [first, second] = [(); 2].map(|()| start(outer(inner(Ok(())))));
    assert_eq!(kind(&inner(Ok(())).await), Some(CircuitErrorKind::Full));
    assert_eq!((first.await, second.await), (Ok(()), Ok(())));
}

#[tokio::test]
async fn the_outer_attempt_is_recorded_only_for_a_failure_of_its_own() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let _ = outer(outer(inner(Ok(())))).await;
    assert_eq!(counts(&breaker), (1, 0, 0));
    let _ = outer(outer(inner(Err(Fault::Down)))).await;
    assert_eq!(counts(&breaker), (2, 1, 0));
    let _ = outer(async { inner(Ok(())).await.and(Err(Fault::Down)) }).await;
    assert_eq!(counts(&breaker), (3, 2, 0), "it counts in place of the nested success");
    let _ = outer(async { Ok(breaker.try_acquire().map(Permit::ignore)?) }).await;
    assert_eq!(counts(&breaker), (4, 2, 0));
}

#[tokio::test]
async fn a_nested_call_is_refused_while_the_breaker_is_open() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let call = start(outer(async {
        pending_once().await;
        inner(Ok(())).await
    }));
    trip(&breaker);
    assert_eq!(kind(&call.await), Some(CircuitErrorKind::Open));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_from_before_the_outage_has_no_trial_slot_to_share() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let call = start(outer(async {
        pending_once().await;
        inner(Ok(())).await
    }));
    half_open(&breaker).await;
    let _trial = breaker.try_acquire().unwrap();
    assert_eq!(kind(&call.await), Some(CircuitErrorKind::Open));
}

#[tokio::test(start_paused = true)]
async fn abandoning_or_panicking_through_both_is_one_failure() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let fixed = serde_json::json!({ "default": { "abandoned_after": "1s" } });
    circuit_runtime::configure(settings(fixed)).unwrap();
    let call = start(outer(outer(pending())));
    advance(secs(1)).await;
    drop(call);
    assert_eq!(counts(&breaker), (1, 1, 0));
    assert!(tokio::spawn(outer(outer(async { panic_quietly() }))).await.is_err());
    assert_eq!(counts(&breaker), (2, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn nesting_reaches_through_other_breakers_but_not_across_keys() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let (other, key) = (build(literal()), breaker.for_key("key"));
    let _ = outer(async { key.call(async { Ok(()) }).await.map_err(CallError::into_error) }).await;
    assert_eq!([counts(&breaker), counts(&key)], [(1, 0, 0); 2]);

    advance(secs(1)).await;
    half_open(&breaker).await;
    let through = async { other.call(inner(Ok(()))).await.map_err(CallError::into_error) };
    assert_eq!(outer(through).await, Ok(()));
    assert_eq!((breaker.state(), counts(&other)), (State::Closed, (1, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_is_not_nested() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    half_open(&breaker).await;
    let answer = outer(async { tokio::spawn(inner(Ok(()))).await.unwrap() }).await;
    assert_eq!(kind(&answer), Some(CircuitErrorKind::Open));
}

#[test]
fn a_task_of_a_runtime_that_the_body_drives_is_not_nested() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _other_slot = breaker.try_acquire().unwrap();
    let answer = breaker.call_blocking(|| {
        runtime.block_on(inner(Ok(()))).expect("polled by the body itself, so nested");
        runtime.block_on(runtime.spawn(inner(Ok(())))).unwrap()
    });
    assert_eq!(kind(&answer.map_err(CallError::into_error)), Some(CircuitErrorKind::Full));
}

#[test]
fn a_permit_that_outlives_its_outer_attempt_keeps_a_slot() {
    let breaker = build(Config::builder().max_concurrent(1));
    let escaped = breaker.call_blocking(|| breaker.try_acquire()).unwrap();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    escaped.success();
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn the_outer_slot_is_lent_to_one_nested_call_at_a_time() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let admitted = async || {
        let mut answers = Vec::new();
        let _ = outer(async {
            answers = join_all((0..1_000).map(|_| inner(Ok(())))).await;
            Ok(())
        })
        .await;
        answers.iter().filter(|answer| answer.is_ok()).count()
    };
    assert_eq!(admitted().await, 2, "the lent slot, and the one that is left");
    advance(secs(1)).await;
    half_open(&breaker).await;
    assert_eq!(admitted().await, 1, "the only trial slot");
}

#[tokio::test]
async fn nested_calls_in_turn_each_borrow_the_slot() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let _other_slot = breaker.try_acquire().unwrap();
    let in_turn = async {
        for _ in 0..100 {
            outer(inner(Ok(()))).await?;
        }
        Ok(())
    };
    assert_eq!((outer(in_turn).await, counts(&breaker)), (Ok(()), (100, 0, 0)));
}

#[tokio::test]
async fn a_nested_call_refused_for_lack_of_a_slot_is_no_failure_of_the_outer_one() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let too_many = async { try_join_all((0..3).map(|_| inner(Ok(())))).await.map(drop) };
    assert_eq!(kind(&outer(too_many).await), Some(CircuitErrorKind::Full));
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test]
async fn attempts_side_by_side_are_not_nested_in_each_other() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let _other_slot = breaker.try_acquire().unwrap();
    let (first, second) = join(inner(Ok(())), inner(Ok(()))).await;
    assert_eq!((first, kind(&second)), (Ok(()), Some(CircuitErrorKind::Full)));
}

#[tokio::test(start_paused = true)]
async fn an_outer_call_that_fails_or_is_slow_after_good_nested_calls_opens() {
    for (time, answer, reason) in [
        (ms(0), Err(Fault::Down), "20 of the last 20 calls failed"),
        (ms(200), Ok(()), "20 of the last 20 calls were slow"),
    ] {
        let breaker = build(literal().slow_call(ms(100)));
        let nested = || breaker.call(async { Answer::Ok(()) });
        for _ in 0..20 {
            let body = async {
                assert_eq!((nested().await, nested().await), (Ok(()), Ok(())));
                sleep(time).await;
                answer.clone()
            };
            let _ = breaker.call(body).await;
        }
        assert_eq!(breaker.snapshot().reason(), reason);
    }
}

#[test]
fn a_long_outer_call_holds_back_few_successes_and_no_failure() {
    let breaker = build(Config::builder());
    let body = || {
        succeed(&breaker, 40);
        assert_eq!(counts(&breaker), (32, 0, 0));
        fail(&breaker, 1);
        assert_eq!(counts(&breaker), (41, 1, 0));
        Answer::Ok(())
    };
    breaker.call_blocking(body).unwrap();
}

#[test]
fn a_lent_slot_is_freed_by_whichever_call_ends_last() {
    let breaker = build(Config::builder().max_concurrent(1));
    let elsewhere = |permit: Permit| std::thread::spawn(|| permit.success()).join().unwrap();
    let is_full = || std::thread::scope(|it| it.spawn(|| breaker.try_acquire().is_err()).join());
    let body = || {
        for _ in 0..2 {
            elsewhere(breaker.try_acquire()?);
            assert!(is_full().unwrap(), "the outer call still runs");
        }
        breaker.call_blocking(|| breaker.try_acquire()).map_err(CallError::into_error)
    };
    let escaped_twice = breaker.call_blocking(body).unwrap();
    assert!(is_full().unwrap());
    elsewhere(escaped_twice);
    let _only = breaker.try_acquire().unwrap();
    assert!(is_full().unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_overdue_nested_call_counts_once_however_it_ends() {
    for answer in [Ok(()), Err(Fault::Down)] {
        let breaker = build(Config::builder());
        let slow = || {
            breaker.call(async {
                sleep(secs(70)).await;
                answer.clone()
            })
        };
        let _ = breaker.call(slow()).await;
        assert_eq!(counts(&breaker), (1, answer.is_err().into(), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_spawns_its_calls_still_closes_the_breaker() {
    #[derive(Clone, Copy)]
    struct Shop;

    #[circuit_breaker(name = "spawning", open_for = "1s")]
    impl Shop {
        pub async fn all(self) -> std::io::Result<()> {
            let tasks = [(); 4].map(|()| tokio::spawn(self.one()));
            for task in tasks {
                task.await??;
            }
            Ok(())
        }

        pub async fn one(self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let _guard = circuit_runtime::testing::isolate();
    trip(&named("spawning"));
    for _ in 0..20 {
        let _ = Shop.all().await;
        tokio::time::sleep(ms(100)).await;
    }
    assert!(Shop.all().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_block_does_not_guard_a_fallback_of_its_own() {
    struct Shop;

    #[circuit_breaker(name = "with a fallback", failure_rate = 50)]
    impl Shop {
        #[circuit_breaker(fallback = Self::cached)]
        pub async fn price(&self) -> Answer<u32> {
            Err(Fault::Down)
        }

        pub async fn cached(&self, _: circuit_runtime::CallError<Fault>) -> Answer<u32> {
            Ok(499)
        }
    }

    let _guard = circuit_runtime::testing::isolate();
    for _ in 0..200 {
        assert_eq!(Shop.price().await, Ok(499));
    }
    assert_eq!(named("with a fallback").state(), circuit_runtime::State::Open);
}
