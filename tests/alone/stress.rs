//! A million calls on real threads against a flapping dependency, while its settings change.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use circuit_runtime::{CircuitErrorKind, State, circuit_breaker, configure, subscribe};
use circuit_tests::*;
use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::json;
use tokio::sync::broadcast::error::TryRecvError;

const THREADS: u64 = 4;
const CALLS_EACH: u32 = 250_000;

/// Calls whose body has run. The dependency is well for 500 of them, and then ill for 30.
static REACHED: AtomicU32 = AtomicU32::new(0);
static MOST_AT_ONCE: AtomicUsize = AtomicUsize::new(0);
/// Each body that is running holds a clone.
static RUNNING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

#[circuit_breaker(
    name = "stress",
    window = 20,
    open_for = "50us",
    abandoned_after = "off",
    max_concurrent = 3,
    ignore = |error| *error == Fault::Declined,
)]
async fn call(dice: u8) -> Answer {
    let is_ill = REACHED.fetch_add(1, Relaxed) % 530 >= 500;
    let running = Arc::clone(&RUNNING);
    MOST_AT_ONCE.fetch_max(Arc::strong_count(&running) - 1, Relaxed);
    pending_once().await;
    match dice {
        0 => panic_quietly(),
        1..10 => Err(Fault::Declined),
        _ if is_ill => Err(Fault::Down),
        _ => Ok(()),
    }
}

/// Makes one call, and says how it ended as its caller saw it.
fn outcome(dice: u8) -> &'static str {
    let mut call = std::pin::pin!(call(dice));
    let answer: Answer = match poll_once(call.as_mut()) {
        std::task::Poll::Ready(answer) => answer,
        std::task::Poll::Pending if dice > 230 => return "cancelled",
        std::task::Poll::Pending => {
            catch_unwind(AssertUnwindSafe(|| finish(call))).unwrap_or(Err(Fault::Down))
        }
    };
    match (&answer, kind(&answer)) {
        (Ok(()), _) => "success",
        (Err(Fault::Declined), _) => "ignored",
        (_, Some(CircuitErrorKind::Open)) => "rejected_open",
        (_, Some(CircuitErrorKind::Full)) => "rejected_full",
        _ => "failure",
    }
}

fn caller(seed: u64) -> BTreeMap<&'static str, u32> {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
    for call in 0..CALLS_EACH {
        if call % 1_000 == 0 {
            let window = [json!(20), json!(10)][random.usize(..2)].clone();
            let options = json!({ "window": window, "half_open_calls": random.u8(1..5), "adaptive": random.bool() });
            configure(settings(json!({ "breakers": { "stress": options } }))).unwrap();
        }
        *seen.entry(outcome(random.u8(..))).or_default() += 1;
    }
    seen
}

#[test]
fn every_attempt_is_counted_once_and_the_events_form_a_chain() {
    let exporter =
        PrometheusBuilder::new().set_buckets(&[1.0]).unwrap().install_recorder().unwrap();

    // Each transition's log line drains the subscription, so it cannot lag however threads run.
    let chain = Arc::new(Mutex::new((subscribe(), State::Closed, 0_u32, Ok(()))));
    let follow = {
        let chain = Arc::clone(&chain);
        move || {
            let (events, state, links, verdict) = &mut *chain.lock().unwrap();
            loop {
                match events.try_recv() {
                    Ok(event) if event.from == *state => (*state, *links) = (event.to, *links + 1),
                    Err(TryRecvError::Empty) => break,
                    broken => *verdict = Err(format!("{broken:?} after {state}")),
                }
            }
        }
    };
    let mut seen: BTreeMap<&str, u32> = BTreeMap::new();
    let run = |seed: u64| {
        let _capturing = Log::capture(follow.clone());
        caller(seed)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || run(seed))).collect();
        for (outcome, calls) in threads.into_iter().flat_map(|thread| thread.join().unwrap()) {
            *seen.entry(outcome).or_default() += calls;
        }
    });
    follow();

    let page = Page::parse(&exporter.render(), "stress");
    // To its caller, the ramp's refusal is that of an open breaker.
    let counted = |outcome| page.get("calls_total", &[("outcome", outcome)]).unwrap() as u32;
    for (&outcome, &calls) in &seen {
        let by_the_ramp = if outcome == "rejected_open" { counted("rejected_ramp") } else { 0 };
        assert_eq!(counted(outcome) + by_the_ramp, calls, "{outcome}");
    }
    assert_eq!(seen.len(), 6, "some outcome never happened: {seen:?}");
    let refused = seen["rejected_open"] + seen["rejected_full"];
    assert_eq!(REACHED.load(Relaxed) + refused, THREADS as u32 * CALLS_EACH);
    assert!(MOST_AT_ONCE.load(Relaxed) <= 3, "the limit was passed");
    assert_eq!(page.value("call_duration_seconds_count"), f64::from(REACHED.load(Relaxed)));
    assert_eq!(page.value("in_flight_calls"), 0.0);

    let (_, state, links, verdict) = &*chain.lock().unwrap();
    assert_eq!(*verdict, Ok(()));
    assert!(*links > 100, "only {links} transitions");
    assert_eq!(page.non_zero("state"), [format!("{state}=1")]);
    let counted = page.non_zero("transitions_total").into_iter();
    assert_eq!(
        counted.map(|it| it.split_once('=').unwrap().1.parse::<u32>().unwrap()).sum::<u32>(),
        *links
    );
}
