//! Every interleaving of two or three threads, on the production code, through its public API.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use circuit_loom::State::{Closed, ForcedOpen, HalfOpen, Open};
use circuit_loom::{Breaker, Config, ConfigBuilder, Permit, Policy, State, Window};
use loom::thread::{self, JoinHandle};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, SharedString, Unit};
use serde_json::{Value, json};

const WAIT: Duration = Duration::from_secs(60);

/// Checks `scenario` on a new breaker under a paused clock. It gives the states that it expects
/// the breaker to have passed through after `Closed`, and the events must say exactly that.
fn check(config: ConfigBuilder, scenario: impl Fn(&Breaker) -> Vec<State> + Send + Sync + 'static) {
    let config = config.build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    // Loom's threads all run on this one, so they share its clock and its isolation.
    let _clock = runtime.enter();
    let scenario = std::sync::Arc::new(move || {
        let _guard = circuit_loom::testing::isolate();
        let mut events = circuit_loom::subscribe();
        let expected = scenario(&circuit_loom::register("loom", config.clone()).unwrap());
        let seen = std::iter::from_fn(|| events.try_recv().ok()).filter(|it| it.key.is_none());
        let chain = std::iter::once(Closed).chain(expected.clone()).zip(expected);
        assert_eq!(seen.map(|it| (it.from, it.to)).collect::<Vec<_>>(), chain.collect::<Vec<_>>());
    });
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.max_branches = 10_000;
    model.check(move || {
        let scenario = scenario.clone();
        join(spawn(move || scenario()));
    });
}

fn spawn<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}

fn with<R: Send + 'static>(
    breaker: &Breaker,
    work: impl FnOnce(&Breaker) -> R + Send + 'static,
) -> JoinHandle<R> {
    let breaker = breaker.clone();
    spawn(move || work(&breaker))
}

fn join<R>(thread: JoinHandle<R>) -> R {
    thread.join().unwrap()
}

fn advance(time: Duration) {
    let _ =
        std::pin::pin!(tokio::time::advance(time)).poll(&mut Context::from_waker(Waker::noop()));
}

fn permit(breaker: &Breaker) -> Permit {
    breaker.try_acquire().unwrap()
}

fn counts(breaker: &Breaker) -> (u64, u64) {
    let snapshot = breaker.snapshot();
    (snapshot.calls, snapshot.failed)
}

fn classic() -> ConfigBuilder {
    Config::builder().adaptive(false)
}

/// One failure opens it.
fn touchy(trials: u32) -> ConfigBuilder {
    Config::builder()
        .failure_rate(50.0)
        .window(Window::Calls(1))
        .half_open_calls(trials)
        .open_for(WAIT)
}

fn open_and_wait(breaker: &Breaker) {
    permit(breaker).failure();
    advance(WAIT);
}

fn tune(options: Value) {
    let settings = serde_json::from_value(json!({ "breakers": { "loom": options } })).unwrap();
    circuit_loom::configure(settings).unwrap();
}

#[test]
fn never_more_trials_than_slots() {
    check(touchy(2), |breaker| {
        open_and_wait(breaker);
        let others = [(); 2].map(|()| with(breaker, |it| it.try_acquire().ok()));
        let ours = breaker.try_acquire().ok();
        assert_eq!(others.map(join).iter().chain([&ours]).flatten().count(), 2);
        vec![Open, HalfOpen]
    });
}

#[test]
fn hung_slots_are_issued_again_only_once() {
    check(touchy(1).adaptive(false), |breaker| {
        open_and_wait(breaker);
        let hung = permit(breaker);
        advance(WAIT);
        let other = with(breaker, |it| it.try_acquire().ok());
        hung.ignore();
        let ours = breaker.try_acquire().ok();
        assert_eq!([ours, join(other)].iter().flatten().count(), 1);
        vec![Open, HalfOpen]
    });
}

#[test]
fn racing_failures_open_once() {
    check(touchy(1), |breaker| {
        let [first, second] = [(); 2].map(|()| permit(breaker));
        let other = spawn(|| first.failure());
        second.failure();
        join(other);
        vec![Open]
    });
}

#[test]
fn racing_trials_close_once() {
    check(touchy(2), |breaker| {
        open_and_wait(breaker);
        let other = with(breaker, |it| permit(it).success());
        permit(breaker).success();
        join(other);
        assert_eq!(counts(breaker), (0, 0));
        vec![Open, HalfOpen, Closed]
    });
}

#[test]
fn a_control_that_races_a_failure_leaves_an_unbroken_chain() {
    check(touchy(1), |breaker| {
        let (failing, mut events) = (permit(breaker), circuit_loom::subscribe());
        let other = spawn(|| failing.failure());
        breaker.force_open();
        join(other);
        assert_eq!(breaker.state(), ForcedOpen);
        if events.try_recv().unwrap().to == Open {
            vec![Open, ForcedOpen]
        } else {
            vec![ForcedOpen]
        }
    });
}

const WINDOWS: [Window; 2] = [Window::Calls(4), Window::Time(Duration::from_secs(1))];

#[test]
fn a_late_outcome_never_enters_a_newer_window() {
    for (window, end) in WINDOWS
        .into_iter()
        .flat_map(|it| [(it, Permit::success as fn(Permit)), (it, Permit::failure)])
    {
        check(classic().window(window), move |breaker| {
            permit(breaker).success();
            let late = permit(breaker);
            let other = spawn(move || end(late));
            breaker.reset();
            permit(breaker).success();
            join(other);
            assert_eq!(counts(breaker), (1, 0));
            vec![]
        });
    }
}

#[test]
fn no_outcome_is_lost() {
    for window in WINDOWS {
        check(classic().window(window), |breaker| {
            permit(breaker).success();
            let other = with(breaker, |it| (0..2).for_each(|_| permit(it).success()));
            permit(breaker).failure();
            join(other);
            assert_eq!(counts(breaker), (4, 1));
            vec![]
        });
    }
}

#[test]
fn racing_successes_are_all_counted() {
    for window in WINDOWS {
        check(classic().window(window), |breaker| {
            permit(breaker).success();
            let other = with(breaker, |it| permit(it).success());
            permit(breaker).success();
            join(other);
            assert_eq!(counts(breaker), (3, 0));
            vec![]
        });
    }
}

#[test]
fn the_success_that_completes_a_bad_window_opens_in_any_order() {
    check(classic().window(Window::Calls(3)).failure_rate(30.0), |breaker| {
        permit(breaker).success();
        let good = permit(breaker);
        let other = spawn(|| good.success());
        permit(breaker).failure();
        join(other);
        vec![Open]
    });
}

#[test]
fn a_success_after_a_failure_is_never_skipped_as_changing_nothing() {
    check(classic().window(Window::Calls(2)).failure_rate(100.0), |breaker| {
        (0..3).for_each(|_| permit(breaker).success());
        let other = with(breaker, |it| {
            let saw_the_failure = counts(it) == (2, 1);
            (0..2).for_each(|_| permit(it).success());
            saw_the_failure
        });
        permit(breaker).failure();
        assert!(!join(other) || counts(breaker) == (2, 0));
        vec![]
    });
}

#[test]
fn a_success_is_never_counted_in_a_second_that_is_over() {
    check(classic().window(WINDOWS[1]), |breaker| {
        permit(breaker).success();
        advance(Duration::from_secs(1));
        let other = with(breaker, |it| permit(it).success());
        permit(breaker).success();
        join(other);
        assert_eq!(counts(breaker), (2, 0));
        vec![]
    });
}

#[test]
fn no_slot_leaks() {
    check(touchy(1).max_concurrent(1), |breaker| {
        open_and_wait(breaker);
        let other = with(breaker, |it| drop(it.try_acquire()));
        let _ = breaker.try_acquire().map(Permit::ignore);
        join(other);
        permit(breaker).success();
        let _only = permit(breaker);
        assert!(breaker.try_acquire().is_err());
        vec![Open, HalfOpen, Closed]
    });
}

#[test]
fn never_more_calls_than_the_limit() {
    check(Config::builder().max_concurrent(1), |breaker| {
        let other = with(breaker, |it| it.try_acquire().ok());
        let ours = breaker.try_acquire().ok();
        assert_eq!([ours, join(other)].iter().flatten().count(), 1);
        vec![]
    });
}

#[test]
fn new_settings_lose_no_outcome() {
    check(classic(), |breaker| {
        permit(breaker).success();
        let other = with(breaker, |it| {
            permit(it).success();
            permit(it).failure();
        });
        tune(json!({ "failure_rate": 90, "max_concurrent": 1 }));
        join(other);
        assert_eq!(counts(breaker), (3, 1));
        permit(breaker).success();
        vec![]
    });
}

#[test]
fn new_settings_during_a_trial_give_one_verdict() {
    check(touchy(2), |breaker| {
        open_and_wait(breaker);
        let trial = permit(breaker);
        let other = spawn(|| trial.success());
        tune(json!({ "half_open_calls": 1 }));
        join(other);
        vec![Open, HalfOpen, Closed]
    });
}

#[test]
fn a_key_made_during_a_control_obeys_it() {
    check(Config::builder(), |breaker| {
        let other = with(breaker, |it| it.for_key("new"));
        breaker.force_open();
        assert_eq!(join(other).state(), ForcedOpen);
        vec![ForcedOpen]
    });
}

#[test]
fn a_lent_slot_is_freed_exactly_once() {
    // Loom's threads share their thread-locals, so the outer call is suspended while they race.
    check(Config::builder().max_concurrent(1), |breaker| {
        let borrower = std::cell::Cell::new(None);
        let mut outer = Box::pin(breaker.call(async {
            borrower.set(Some(permit(breaker)));
            std::future::pending::<Result<(), ()>>().await
        }));
        assert!(outer.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let borrower = borrower.take().unwrap();
        let other = spawn(|| borrower.success());
        drop(outer);
        join(other);
        let _only = permit(breaker);
        assert!(breaker.try_acquire().is_err());
        vec![]
    });
}

/// Leaves a hang one call short of being confirmed.
fn suspect_a_hang(breaker: &Breaker) -> Permit {
    let hung = permit(breaker);
    advance(Duration::from_secs(61));
    for _ in 0..2 {
        drop(permit(breaker));
        advance(Duration::from_millis(100));
    }
    hung
}

#[test]
fn racing_callers_open_once_for_a_hang() {
    check(touchy(1), |breaker| {
        let _hung = suspect_a_hang(breaker);
        let other = with(breaker, |it| it.try_acquire().is_err());
        assert!(breaker.try_acquire().is_err() && join(other));
        vec![Open]
    });
}

#[test]
fn an_answer_that_races_the_finding_of_a_hang_leaves_it_closed() {
    check(touchy(1), |breaker| {
        let slow = suspect_a_hang(breaker);
        let other = spawn(|| slow.success());
        let was_refused = breaker.try_acquire().is_err();
        join(other);
        assert_eq!(breaker.state(), Closed);
        if was_refused { vec![Open, HalfOpen, Closed] } else { vec![] }
    });
}

#[test]
fn never_more_calls_than_the_ramp_allows() {
    check(touchy(1), |breaker| {
        for _ in 0..2 {
            open_and_wait(breaker);
            permit(breaker).success();
        }
        let _running = permit(breaker);
        let other = with(breaker, |it| it.try_acquire().ok());
        let ours = breaker.try_acquire().ok();
        assert_eq!([ours, join(other)].iter().flatten().count(), 1);
        [Open, HalfOpen, Closed].repeat(2)
    });
}

/// Starts a call that has to queue.
fn queue_up(breaker: &Breaker) -> (Waiter, std::sync::Arc<Woken>) {
    let (breaker, policy) = (breaker.clone(), Policy::builder().build().unwrap());
    begin(Box::pin(async move { policy.call(&breaker, succeed).await.is_ok() }))
}

/// Starts a call that waits for the breaker.
fn line_up(breaker: &Breaker) -> (Waiter, std::sync::Arc<Woken>) {
    let (breaker, policy) =
        (breaker.clone(), Policy::builder().wait_while_open(WAIT * 9).build().unwrap());
    begin(Box::pin(async move { policy.call(&breaker, succeed).await.is_ok() }))
}

async fn succeed() -> Result<(), ()> {
    Ok(())
}

/// Polls a waiter once, with a waker that notes being woken.
fn begin(mut call: Waiter) -> (Waiter, std::sync::Arc<Woken>) {
    let woken = std::sync::Arc::new(Woken::default());
    if let Poll::Ready(was_admitted) =
        call.as_mut().poll(&mut Context::from_waker(&woken.clone().into()))
    {
        call = Box::pin(std::future::ready(was_admitted));
        woken.0.store(true, Relaxed);
    }
    (call, woken)
}

type Waiter = std::pin::Pin<Box<dyn Future<Output = bool> + Send>>;

#[derive(Default)]
struct Woken(AtomicBool);

impl std::task::Wake for Woken {
    fn wake(self: std::sync::Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Whether a waiter, which must have been woken, is admitted.
fn answer((mut call, woken): (Waiter, std::sync::Arc<Woken>)) -> Poll<bool> {
    assert!(woken.0.load(Relaxed), "the wake-up was lost");
    call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn a_waiter_is_woken_by_a_slot_or_an_opening_that_races_its_arrival() {
    for (end, states) in [(Permit::ignore as fn(Permit), vec![]), (Permit::failure, vec![Open])] {
        check(touchy(1).max_concurrent(1).max_wait(WAIT), move |breaker| {
            let running = permit(breaker);
            let other = spawn(move || end(running));
            let waiter = queue_up(breaker);
            join(other);
            assert_eq!(answer(waiter), Poll::Ready(states.is_empty()));
            states.clone()
        });
    }
}

#[test]
fn a_waiter_that_leaves_as_its_turn_comes_passes_the_turn_on() {
    check(Config::builder().max_concurrent(1).max_wait(WAIT), |breaker| {
        let running = permit(breaker);
        let (leaving, next) = (queue_up(breaker), queue_up(breaker));
        let other = spawn(|| drop(leaving));
        running.success();
        join(other);
        assert_eq!(answer(next), Poll::Ready(true));
        permit(breaker).success();
        vec![]
    });
}

#[test]
fn the_end_of_a_trial_reaches_a_waiter_or_a_watcher_that_races_it() {
    let watch = |breaker: &Breaker| {
        let breaker = breaker.clone();
        begin(Box::pin(async move {
            breaker.ready().await;
            true
        }))
    };
    for (end, is_watcher) in
        [(Permit::success as fn(Permit), true), (Permit::success, false), (drop, false)]
    {
        check(touchy(1), move |breaker| {
            permit(breaker).failure();
            advance(WAIT);
            let trial = permit(breaker);
            let other = spawn(move || end(trial));
            let waiter = if is_watcher { watch(breaker) } else { line_up(breaker) };
            join(other);
            assert_eq!(answer(waiter), Poll::Ready(true));
            vec![Open, HalfOpen, Closed]
        });
    }
}

#[test]
fn a_waiter_that_leaves_as_the_trial_falls_to_it_hands_it_over() {
    check(touchy(1), |breaker| {
        permit(breaker).failure();
        advance(WAIT);
        let trial = permit(breaker);
        let (leaving, next) = (line_up(breaker), line_up(breaker));
        let other = spawn(|| drop(leaving));
        drop(trial);
        join(other);
        assert_eq!((answer(next), breaker.snapshot().waiting), (Poll::Ready(true), 0));
        vec![Open, HalfOpen, Closed]
    });
}

#[test]
fn never_more_calls_than_the_rate() {
    check(Config::builder().rate_limit(1, WAIT), |breaker| {
        let other = with(breaker, |it| it.try_acquire().is_ok());
        assert_ne!(breaker.try_acquire().is_ok(), join(other));
        vec![]
    });
}

#[test]
fn a_call_that_joins_the_alarm_as_it_rings_is_woken_or_has_a_timer_running() {
    for seconds in [5, 20] {
        check(Config::builder(), move |_| {
            let (alarm, woken) =
                (circuit_loom::Alarm::default(), std::sync::Arc::new(Woken::default()));
            let earlier = alarm.register(10, Waker::noop().clone());
            let (timer, ending) = (spawn(move || alarm.ring()), spawn(|| drop(earlier)));
            let ours = alarm.register(seconds, woken.clone().into());
            [timer, ending].into_iter().for_each(join);
            let (is_running, entries) = alarm.read();
            assert_eq!(entries, u32::from(ours.is_some()));
            assert!(ours.is_none() || is_running || woken.0.load(Relaxed), "its limit was lost");
            alarm.ring();
            vec![]
        });
    }
}

/// Keeps the gauge of calls in flight, and discards every other series.
#[derive(Clone, Default)]
struct InFlight(std::sync::Arc<loom::sync::atomic::AtomicU64>);

impl metrics::GaugeFn for InFlight {
    fn increment(&self, _: f64) {}

    fn decrement(&self, _: f64) {}

    fn set(&self, value: f64) {
        self.0.swap(value as u64, AcqRel);
    }
}

impl metrics::Recorder for InFlight {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        let is_ours = key.name().ends_with("in_flight_calls");
        if is_ours { Gauge::from_arc(std::sync::Arc::new(self.clone())) } else { Gauge::noop() }
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn racing_calls_leave_the_gauge_of_calls_in_flight_true() {
    check(Config::builder(), |breaker| {
        let gauge = InFlight::default();
        let _listening = metrics::set_default_local_recorder(&gauge);
        let ending = permit(breaker);
        let other = spawn(|| ending.success());
        let _running = permit(breaker);
        join(other);
        assert_eq!(gauge.0.load(Relaxed), 1);
        vec![]
    });
}

#[test]
fn a_shared_slot_reaches_a_waiter_on_another_key_that_races_its_release() {
    check(Config::builder().max_concurrent_total(1), |breaker| {
        let (running, key) = (permit(&breaker.for_key("first")), breaker.for_key("second"));
        let other = spawn(|| running.success());
        let waiter = line_up(&key);
        join(other);
        assert_eq!(answer(waiter), Poll::Ready(true));
        let _only = permit(breaker);
        assert!(key.try_acquire().is_err());
        vec![]
    });
}

#[test]
fn a_waiter_that_leaves_as_a_shared_slot_is_handed_to_it_passes_the_slot_on() {
    check(Config::builder().max_concurrent_total(1), |breaker| {
        let running = permit(breaker);
        let [leaving, next] = ["leaving", "next"].map(|key| line_up(&breaker.for_key(key)));
        let other = spawn(|| drop(leaving));
        running.success();
        join(other);
        assert_eq!(answer(next), Poll::Ready(true));
        permit(breaker).success();
        vec![]
    });
}
