//! One table of scenarios, which must come out the same through every way of making a call.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, BreakerLayer, CallError, Policy, State, circuit_breaker};
use circuit_tests::*;
use futures_util::FutureExt;
use tokio::time::advance;
use tower::{Layer, ServiceExt, service_fn};

/// What the body does in one attempt.
#[derive(Clone, Copy, Debug)]
enum Act {
    Succeed,
    Fail,
    Panic,
    /// Takes two seconds, and succeeds.
    Dawdle,
}

struct Script(RefCell<VecDeque<Act>>);

impl Script {
    fn play(&self) -> Answer {
        match self.0.borrow_mut().pop_front().expect("the body ran once too often") {
            Act::Succeed => Ok(()),
            Act::Fail => Err(Fault::Down),
            Act::Panic => panic_quietly(),
            Act::Dawdle => {
                let _ = poll_once(std::pin::pin!(advance(secs(2))));
                Ok(())
            }
        }
    }

    async fn play_async(&self) -> Answer {
        pending_once().await;
        self.play()
    }
}

#[circuit_breaker(
    name = "ways",
    failure_rate = 50,
    min_calls = 2,
    open_for = "9s",
    slow_call = "1s",
    max_concurrent = 1
)]
async fn annotated(script: &Script) -> Answer {
    script.play_async().await
}

#[circuit_breaker(name = "ways")]
fn annotated_blocking(script: &Script) -> Answer {
    script.play()
}

#[circuit_breaker(name = "ways", retries = 1, backoff = "0s")]
async fn retrying(script: &Script) -> Answer {
    script.play_async().await
}

#[circuit_breaker(name = "ways", retries = 1, backoff = "0s")]
fn retrying_blocking(script: &Script) -> Answer {
    script.play()
}

const WAYS: [&str; 8] = [
    "attribute",
    "blocking attribute",
    "call",
    "call_blocking",
    "policy",
    "blocking policy",
    "permit",
    "tower",
];
const RETRYING_WAYS: [&str; 5] = [
    "retrying tower",
    "retrying attribute",
    "retrying blocking attribute",
    "retrying policy",
    "retrying blocking policy",
];

async fn enter(way: &str, breaker: &Breaker, script: &Script) -> Result<(), CallError<Fault>> {
    let plain = Policy::builder().build().unwrap();
    let retries = Policy::builder().retries(1).backoff(ms(0)).build().unwrap();
    match way {
        "attribute" => annotated(script).await.map_err(CallError::Failed),
        "blocking attribute" => annotated_blocking(script).map_err(CallError::Failed),
        "call" => breaker.call(script.play_async()).await,
        "call_blocking" => breaker.call_blocking(|| script.play()),
        "policy" => plain.call(breaker, || script.play_async()).await,
        "blocking policy" => plain.call_blocking(breaker, || script.play()),
        "permit" => {
            let (permit, answer) = (breaker.try_acquire()?, script.play());
            if answer.is_ok() {
                permit.success()
            } else {
                permit.failure()
            }
            answer.map_err(CallError::Failed)
        }
        "tower" => {
            let service = service_fn(|()| script.play_async());
            BreakerLayer::new(breaker.clone()).layer(service).oneshot(()).await
        }
        "retrying tower" => {
            let layer = BreakerLayer::new(breaker.clone()).retries(1).backoff(ms(0));
            layer.layer(service_fn(|()| script.play_async())).oneshot(()).await
        }
        "retrying attribute" => retrying(script).await.map_err(CallError::Failed),
        "retrying blocking attribute" => retrying_blocking(script).map_err(CallError::Failed),
        "retrying policy" => retries.call(breaker, || script.play_async()).await,
        "retrying blocking policy" => retries.call_blocking(breaker, || script.play()),
        other => panic!("no way {other}"),
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A call, what its attempts do, and what its caller gets.
    Call(&'static [Act], &'static str),
    /// The same, from inside an attempt that has the only slot.
    Nested(&'static [Act], &'static str),
    TakeTheSlot,
    PassTheWait,
    ForceOpen,
    LimitTheRate,
    Inject,
    /// A call after its inherited deadline.
    Late,
    /// The state, and the window's calls, failures and slow calls.
    Expect(State, (u64, u64, u64)),
    /// The attempts so far, by outcome.
    Counted(&'static str),
}

async fn check(way: &str, title: &str, steps: &[Step]) {
    let (_guard, breaker, exporter) = (isolate(), named("ways"), Exporter::default());
    let (_listening, mut permits) = (exporter.listen(), Vec::new());
    for step in steps {
        let place = format!("{title}, through the {way}: {step:?}");
        let call = async |acts: &[Act], expected: &str| {
            let script = Script(RefCell::new(acts.iter().copied().collect()));
            let result = AssertUnwindSafe(enter(way, &breaker, &script)).catch_unwind().await;
            let got = match result.map(|it| it.map_err(CallError::into_error)) {
                Err(_) => "panic".to_owned(),
                Ok(answer) => kind(&answer).map_or(format!("{answer:?}"), |it| format!("{it:?}")),
            };
            assert_eq!((got.as_str(), script.0.borrow().len()), (expected, 0), "{place}");
            Answer::Ok(())
        };
        match *step {
            Step::Call(acts, expected) => call(acts, expected).await.unwrap(),
            Step::Nested(acts, expected) => breaker.call(call(acts, expected)).await.unwrap(),
            Step::TakeTheSlot => permits.push(breaker.try_acquire().unwrap()),
            Step::PassTheWait => advance(secs(9)).await,
            Step::LimitTheRate => {
                let limit = serde_json::json!({ "breakers": { "ways": { "rate_limit": "1/9s" } } });
                circuit_runtime::configure(settings(limit)).unwrap();
            }
            Step::Late => {
                circuit_runtime::with_deadline(ms(0), call(&[], "DeadlineExceeded")).await.unwrap()
            }
            Step::Inject => {
                breaker.inject(circuit_runtime::Fault::Fail { percent: 100.0 }, secs(9)).unwrap()
            }
            Step::ForceOpen => breaker.force_open(),
            Step::Expect(state, window) => {
                assert_eq!((breaker.state(), counts(&breaker)), (state, window), "{place}");
            }
            Step::Counted(expected) => {
                let counted = exporter.page("ways").non_zero("calls_total").join(" ");
                assert_eq!(counted, expected, "{place}");
            }
        }
    }
}

use Act::*;
use State::{Closed, ForcedOpen, HalfOpen, Open};
use Step::*;

const OK: Step = Call(&[Succeed], "Ok(())");
const DOWN: Step = Call(&[Fail], "Err(Down)");
const REFUSED: Step = Call(&[], "Open");

#[rustfmt::skip]
const SCENARIOS: &[(&str, &[Step])] = &[
    ("a success", &[OK, Expect(Closed, (1, 0, 0)), Counted("success=1")]),
    ("an outage", &[DOWN, DOWN, REFUSED, Expect(Open, (0, 0, 0)), Counted("failure=2 rejected_open=1")]),
    ("a recovery", &[DOWN, DOWN, PassTheWait, Expect(HalfOpen, (0, 0, 0)), OK, Expect(Closed, (0, 0, 0))]),
    ("a failed recovery", &[DOWN, DOWN, PassTheWait, DOWN, REFUSED]),
    ("a panic", &[Call(&[Panic], "panic"), Expect(Closed, (1, 1, 0)), Counted("failure=1"), OK]),
    ("a slow call", &[Call(&[Dawdle], "Ok(())"), Expect(Closed, (1, 0, 1))]),
    ("the limit", &[TakeTheSlot, Call(&[], "Full"), Expect(Closed, (0, 0, 0)), Counted("rejected_full=1")]),
    ("the rate", &[LimitTheRate, OK, Call(&[], "RateLimited"), PassTheWait, OK, Counted("rejected_rate=1 success=2")]),
    ("the deadline", &[Late, Expect(Closed, (0, 0, 0)), Counted("rejected_deadline=1")]),
    ("the deadline, while open", &[DOWN, DOWN, Late, Counted("failure=2 rejected_deadline=1")]),
    ("a control", &[ForceOpen, PassTheWait, REFUSED, Expect(ForcedOpen, (0, 0, 0))]),
    ("a fault", &[Inject, Call(&[], "Injected"), Expect(Closed, (1, 1, 0)), PassTheWait, OK, Counted("failure=1 success=1")]),
    ("a nested success", &[Nested(&[Succeed], "Ok(())"), Expect(Closed, (1, 0, 0)), OK]),
    ("a nested failure", &[Nested(&[Fail], "Err(Down)"), Expect(Closed, (1, 1, 0)), OK]),
];

#[rustfmt::skip]
const RETRY_SCENARIOS: &[(&str, &[Step])] = &[
    ("a retry", &[OK, OK, Call(&[Fail, Succeed], "Ok(())"), Counted("failure=1 success=3")]),
    ("retries used up", &[OK, OK, OK, Call(&[Fail, Fail], "Err(Down)"), Counted("failure=2 success=3")]),
    ("a refused retry", &[LimitTheRate, DOWN, Counted("failure=1")]),
    ("the failure that opens", &[OK, DOWN, REFUSED]),
    ("a fault", &[OK, OK, Inject, Call(&[], "Injected"), Counted("failure=2 success=2")]),
    ("a trial", &[OK, DOWN, PassTheWait, DOWN, Expect(Open, (0, 0, 0))]),
    ("a panic", &[Call(&[Panic], "panic"), Counted("failure=1")]),
];

#[tokio::test(start_paused = true)]
async fn every_way_to_call_gives_the_same_results() {
    for (ways, scenarios) in [(&WAYS[..], SCENARIOS), (&RETRYING_WAYS[..], RETRY_SCENARIOS)] {
        for way in ways {
            for (title, steps) in scenarios {
                check(way, title, steps).await;
            }
        }
    }
}

#[tokio::test]
async fn a_loop_of_refused_calls_lets_other_tasks_run() {
    for way in ["attribute", "call", "policy", "tower", "retrying attribute", "retrying policy"] {
        for refuse in [Breaker::force_open, |it: &Breaker| _ = trip(it)] {
            let (_guard, breaker, script) = (isolate(), named("ways"), Script(RefCell::default()));
            refuse(&breaker);
            let other = tokio::spawn(async {});
            for _ in 0..1_000 {
                assert!(enter(way, &breaker, &script).await.is_err());
            }
            assert!(other.is_finished(), "{way}");
        }
    }
}
