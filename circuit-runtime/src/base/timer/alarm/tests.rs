//! The alarm, on a paused clock that calls would not set it on.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::time::sleep;

use super::*;

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn after(millis: u64) -> Moment {
    Moment::now().plus(Duration::from_millis(millis))
}

/// Registers although the clock is paused.
fn register(limit: Moment, waker: &Waker) -> Option<Registration> {
    Registration::new(Some(Handle::current().id()), limit, waker, || true)
}

fn counted(limit: Moment) -> (Option<Registration>, Arc<Wakes>) {
    let wakes = Arc::new(Wakes::default());
    (register(limit, &Arc::clone(&wakes).into()), wakes)
}

fn alarm() -> &'static Alarm {
    ALARM.with(|owned| owned.0)
}

fn paused() -> runtime::Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// How long a timer takes that begins on the alarm, if that has room.
async fn time_out(millis: u64) -> Duration {
    let (began, limit) = (Moment::now(), after(millis));
    let registration = std::future::poll_fn(|cx| Poll::Ready(register(limit, cx.waker()))).await;
    let timer = registration.map_or(Timer::Stopped, |registration| Timer::Shared { registration });
    let mut timer = std::pin::pin!(timer);
    std::future::poll_fn(|cx| timer.as_mut().poll_limit(limit, cx)).await;
    Moment::now().since(began)
}

#[tokio::test(start_paused = true)]
async fn every_limit_comes_on_time_in_any_order_and_beyond_the_entries() {
    let (mut random, mut calls) = (fastrand::Rng::with_seed(17), Vec::new());
    for _ in 0..2_000 {
        let millis = if random.u8(..100) == 0 { random.u64(..50) } else { random.u64(900..999) };
        calls.push((millis, tokio::spawn(time_out(millis))));
        if random.u8(..50) == 0 {
            calls.swap_remove(random.usize(..calls.len())).1.abort();
            sleep(Duration::from_millis(random.u64(..40))).await;
        }
    }
    for (millis, call) in calls {
        assert_eq!(call.await.unwrap(), Duration::from_millis(millis));
    }
    // The alarm may come from another test's thread, which leaves one registration behind.
    assert!(alarm().lock().free.count_zeros() <= 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_ended_is_neither_kept_nor_woken() {
    let ((ended, of_ended), (_running, of_running)) = (counted(after(10)), counted(after(20)));
    drop(ended);
    assert_eq!(Arc::strong_count(&of_ended), 1);
    sleep(Duration::from_secs(1)).await;
    assert_eq!([of_ended.0.load(Relaxed), of_running.0.load(Relaxed)], [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_moves_to_another_task_takes_its_limit_along() {
    let (began, limit) = (Moment::now(), after(70));
    let registration = register(limit, Waker::noop()).unwrap();
    let mut timer = Box::pin(Timer::Shared { registration });
    tokio::spawn(std::future::poll_fn(move |cx| timer.as_mut().poll_limit(limit, cx)))
        .await
        .unwrap();
    assert_eq!(Moment::now().since(began), Duration::from_millis(70));
}

#[test]
fn a_thread_that_changes_runtime_does_not_wait_for_the_one_it_left() {
    let left = paused();
    let (_waiting, wakes) = left.block_on(async { counted(after(1)) });
    assert_eq!(paused().block_on(time_out(500)), Duration::from_millis(500));
    assert_eq!(wakes.0.load(Relaxed), 1, "it is woken to start its own timer");
}

#[test]
fn it_rings_after_its_thread_has_gone() {
    let runtime = paused();
    let on_a_thread = || {
        let _inside = runtime.enter();
        counted(after(10))
    };
    let (_waiting, wakes) = std::thread::scope(|it| it.spawn(on_a_thread).join().unwrap());
    runtime.block_on(async { sleep(Duration::from_millis(11)).await });
    assert_eq!(wakes.0.load(Relaxed), 1);
}

#[test]
fn it_lets_go_of_a_runtime_that_has_shut_down() {
    let runtime = paused();
    let (_waiting, wakes) = runtime.block_on(async { counted(after(10)) });
    drop(runtime);
    assert_eq!(wakes.0.load(Relaxed), 1);
    assert!(matches!(**alarm().timer.lock().unwrap(), Timer::Stopped));
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_is_left_no_alarm_to_jump_to() {
    assert!(super::super::register(after(10), Waker::noop()).is_none());
    assert!(!alarm().lock().rings_in_time(Some(Handle::current().id()), Moment::NEVER));
}
