//! The retries that are not made, because they would make things worse.

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{
    CallError, CircuitError, CircuitErrorKind, Config, Policy, State, circuit_breaker, register,
};
use circuit_tests::*;
use futures_util::future::{join, join_all};
use tokio::time::{Instant, advance, sleep};

fn count(calls: &Cell<u32>) {
    calls.set(calls.get() + 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_ran_is_never_reported_as_refused() {
    #[circuit_breaker(name = "together", consecutive_failures = 2, open_for = "1m", retries = 2)]
    async fn kept(calls: &Cell<u32>) -> Answer {
        count(calls);
        sleep(ms(10)).await;
        Err(Fault::Down)
    }

    let (_guard, calls, exporter) = (isolate(), Cell::new(0), Exporter::default());
    let _listening = exporter.listen();
    assert_eq!(join(kept(&calls), kept(&calls)).await, (Err(Fault::Down), Err(Fault::Down)));
    assert_eq!(calls.get(), 2);
    let page = exporter.page("together");
    assert_eq!(page.non_zero("retries_skipped_total"), ["open=2"]);
    assert_eq!((page.non_zero("calls_total").len(), page.value("retries_total")), (1, 0.0));
}

#[circuit_breaker(
    name = "unsendable",
    max_concurrent = 1,
    rate_limit = "3/m",
    retries = 1,
    deadline = "1s"
)]
async fn unsendable(calls: &Cell<u32>) -> Result<(), Box<dyn Error>> {
    count(calls);
    Err("its own".into())
}

fn describe(answer: Result<(), Box<dyn Error>>) -> String {
    let error = answer.unwrap_err();
    CircuitError::find(&*error).map_or(error.to_string(), |it| format!("{:?}", it.kind()))
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_not_send_has_its_retry_admitted_when_it_starts() {
    let (_guard, breaker, calls) = (isolate(), named("unsendable"), Cell::new(0));
    let pausing = start(unsendable(&calls));
    succeed(&breaker, 1);
    breaker.force_open();
    assert_eq!((describe(pausing.await).as_str(), calls.get()), ("RetryRefused", 1));
}

#[tokio::test(start_paused = true)]
async fn no_retry_waits_for_the_rate_past_its_deadline() {
    let (_guard, calls, began) = (isolate(), Cell::new(0), Instant::now());
    let mut answers: Vec<_> =
        join_all([&calls; 2].map(unsendable)).await.into_iter().map(describe).collect();
    answers.sort();
    assert_eq!((answers.join(", ").as_str(), calls.get()), ("RetryRefused, its own", 3));
    assert!(began.elapsed() <= ms(100));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_a_function_between_ignores_is_still_not_repeated() {
    #[circuit_breaker(name = "write", timeout = "1s")]
    async fn write(writes: &Cell<u32>) -> Answer {
        count(writes);
        std::future::pending().await
    }

    #[circuit_breaker(name = "between", ignore = |_| true)]
    async fn ignores(writes: &Cell<u32>) -> Answer {
        write(writes).await
    }

    #[circuit_breaker(name = "between", failure_if = |_| false)]
    async fn excuses(writes: &Cell<u32>) -> Answer {
        ignores(writes).await
    }

    let (_guard, writes, policy) =
        (isolate(), Cell::new(0), Policy::builder().retries(2).build().unwrap());
    assert!(policy.call(&build(Config::builder()), || excuses(&writes)).await.is_err());
    assert_eq!(writes.get(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_attempt_is_repeated_only_if_retry_if_says_so() {
    #[circuit_breaker(name = "charge", timeout = "1s", retries = 3)]
    async fn charge(charges: &Cell<u32>) -> Answer {
        count(charges);
        sleep(ms(1_200)).await;
        Ok(())
    }

    let (_guard, charges, order) = (isolate(), Cell::new(0), build(Config::builder()));
    assert_eq!(
        (kind(&charge(&charges).await), charges.take()),
        (Some(CircuitErrorKind::TimedOut), 1)
    );
    let retrying = || Policy::builder().retries(2);
    for (policy, expected) in [(retrying(), 1), (retrying().retry_if(|_| true), 3)] {
        assert!(policy.build().unwrap().call(&order, || charge(&charges)).await.is_err());
        assert_eq!(charges.take(), expected, "through an outer call");
    }
}

#[circuit_breaker(name = "leaf", retries = 3)]
async fn leaf(calls: &Cell<u32>, answer: Answer) -> Answer {
    count(calls);
    answer
}

#[circuit_breaker(name = "middle")]
async fn middle(calls: &Cell<u32>) -> Answer {
    leaf(calls, Err(Fault::Down)).await
}

#[circuit_breaker(name = "top", retries = 3)]
async fn top(calls: &Cell<u32>) -> Answer {
    middle(calls).await
}

#[tokio::test(start_paused = true)]
async fn only_the_innermost_level_retries() {
    let (_guard, calls) = (isolate(), Cell::new(0));
    let policy = Policy::builder().retries(3).build().unwrap();
    let _ = policy.call(&build(Config::builder()), || top(&calls)).await;
    assert_eq!((calls.take(), counts(&named("leaf"))), (4, (1, 1, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_nested_failure_that_its_fallback_made_good_stops_no_retry() {
    #[circuit_breaker(name = "leaf", retries = 1, fallback = |_| Ok(()))]
    async fn covered() -> Answer {
        Err(Fault::Down)
    }

    let (_guard, calls) = (isolate(), Cell::new(0));
    let body = || async {
        count(&calls);
        covered().await.and(Answer::<()>::Err(Fault::Down))
    };
    let _ =
        Policy::builder().retries(2).build().unwrap().call(&build(Config::builder()), body).await;
    assert_eq!(calls.get(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_budget_is_a_share_of_the_calls_over_a_reserve() {
    for (budget, retries) in
        [(Some(20.0), 299..=300), (Some(50.0), 599..=600), (None, 1_200..=1_200)]
    {
        let (_guard, calls, exporter) = (isolate(), Cell::new(0), Exporter::default());
        let _listening = exporter.listen();
        let config = Config::builder().retry_budget(budget).build().unwrap();
        register("leaf", config).unwrap().observe_only();
        let answer = |index: u32| if index % 5 < 3 { Ok(()) } else { Err(Fault::Down) };
        let first_retries =
            Policy::<(), Fault>::builder().retries(3).backoff(ms(0)).build().unwrap();
        let breaker = named("leaf");
        for index in 0..1_000 {
            let _ = first_retries.call_blocking(&breaker, || {
                count(&calls);
                answer(index)
            });
        }
        assert!(retries.contains(&(calls.get() - 1_000)), "{} under {budget:?}", calls.get());
        let skipped = exporter.page("leaf").get("retries_skipped_total", &[("reason", "budget")]);
        assert_eq!(skipped > Some(0.0), budget.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_service_gets_its_reserve_back() {
    let (_guard, calls) = (isolate(), Cell::new(0));
    named("leaf").observe_only();
    join_all((0..20).map(|_| leaf(&calls, Err(Fault::Down)))).await;
    advance(secs(10)).await;
    calls.set(0);
    let _ = leaf(&calls, Err(Fault::Down)).await;
    assert_eq!(calls.get(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_at_least_the_servers_wait_or_there_is_no_retry() {
    #[circuit_breaker(name = "polite", deadline = "1m", retries = 1, retry_after = |_| Some(wait))]
    async fn polite(calls: &Cell<u32>, wait: Duration) -> Answer {
        count(calls);
        Err(Fault::Down)
    }

    let (_guard, calls, exporter) = (isolate(), Cell::new(0), Exporter::default());
    let _listening = exporter.listen();
    for (wait, limit, expected) in
        [(3, 60, (2, 3)), (33, 60, (2, 33)), (61, 60, (1, 0)), (3, 3, (1, 0))]
    {
        let began = Instant::now();
        let answer = circuit_runtime::with_deadline(secs(limit), polite(&calls, secs(wait))).await;
        assert_eq!(
            (answer, calls.take(), began.elapsed()),
            (Err(Fault::Down), expected.0, secs(expected.1))
        );
    }
    assert_eq!(
        exporter.page("polite").non_zero("retries_skipped_total"),
        ["deadline=1", "retry_after=1"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_backoff_is_honoured_unless_it_contradicts_a_stated_cap() {
    let (began, patient) =
        (Instant::now(), || Policy::<(), Fault>::builder().retries(1).backoff(secs(30)));
    let answer = patient()
        .build()
        .unwrap()
        .call(&build(Config::builder()), || async { Err(Fault::Down) })
        .await;
    assert_eq!(answer, Err(CallError::Failed(Fault::Down)));
    assert!((secs(15)..=secs(30)).contains(&began.elapsed()));
    let error = patient().max_backoff(secs(10)).build().unwrap_err();
    assert!(error.to_string().starts_with("max_backoff is shorter than backoff"));
}

#[test]
fn timers_work_outside_tokio_and_in_a_runtime_without_one() {
    #[circuit_breaker(name = "timerless", timeout = "1ms", retries = 1, retry_if = |_| true, backoff = "1ms")]
    async fn hang(calls: &Cell<u32>) -> Answer {
        count(calls);
        std::future::pending().await
    }

    let (_guard, calls) = (isolate(), Cell::new(0));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for answer in [finish(hang(&calls)), runtime.block_on(hang(&calls))] {
        assert_eq!(kind(&answer), Some(CircuitErrorKind::TimedOut));
    }
    assert_eq!((calls.get(), named("timerless").state()), (4, State::Closed));
}
