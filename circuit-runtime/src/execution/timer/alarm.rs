//! One tokio timer for each thread, which stands in for the time limits of its calls.
//!
//! Most calls end long before their limit, and a timer of their own would take the runtime's lock
//! twice for nothing. A call leaves its waker here instead. The alarm rings no later than the
//! earliest limit and wakes every call that is left, and each of those then starts its own timer.
//! So ringing too early or too often costs only time.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime;
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::base::sync::{shielded, unpoisoned};
use crate::base::time::Moment;

/// Further calls start their own timers at once.
const SLOTS: usize = u128::BITS as usize;

type Wakers = [Option<Waker>; SLOTS];

thread_local!(static ALARM: Arc<Alarm> = Arc::new(Alarm::new()));

/// While it is set, the runtime holds it as a waker, so it outlives its thread.
struct Alarm {
    state: Mutex<State>,
    /// Locked apart from the state, because polling it may ring the alarm.
    sleep: Mutex<Pin<Box<Option<Unconstrained<Sleep>>>>>,
}

struct State {
    set_for: Option<(runtime::Id, Moment)>,
    /// A bit for each slot that no registration holds.
    free: u128,
    /// Ringing empties these, but leaves each slot to its registration.
    wakers: Wakers,
}

impl State {
    /// A runtime that the thread has left may never be driven again.
    fn rings_in_time(&self, runtime: runtime::Id, limit: Moment) -> bool {
        self.set_for.is_some_and(|(own, moment)| own == runtime && moment <= limit)
    }
}

impl Alarm {
    fn new() -> Self {
        let state = State { set_for: None, free: u128::MAX, wakers: [const { None }; SLOTS] };
        Self { state: Mutex::new(state), sleep: Mutex::new(Box::pin(None)) }
    }

    /// Only its own thread sets it. `set_for` is written before the timer starts, and a ring clears
    /// it after stopping the timer, so no order of the two leaves it set without a timer.
    #[cold]
    fn set(self: &Arc<Self>, runtime: runtime::Id, moment: Moment) {
        let new = unconstrained(sleep_until(moment.instant()));
        self.ring();
        self.lock().set_for = Some((runtime, moment));
        let poll = shielded(|| {
            let (mut sleep, waker) = (unpoisoned(self.sleep.lock()), Waker::from(Arc::clone(self)));
            sleep.set(Some(new));
            sleep.as_mut().as_pin_mut().map(|sleep| sleep.poll(&mut Context::from_waker(&waker)))
        });
        if poll != Some(Some(Poll::Pending)) {
            self.ring();
        }
    }

    fn ring(&self) {
        // The timer would keep a runtime that has shut down from being freed. If it is locked, it
        // is being replaced or stopped already.
        match self.sleep.try_lock() {
            Ok(mut sleep) => sleep.set(None),
            Err(TryLockError::Poisoned(sleep)) => sleep.into_inner().set(None),
            Err(TryLockError::WouldBlock) => {}
        }
        let mut state = self.lock();
        state.set_for = None;
        let wakers: Wakers = std::mem::replace(&mut state.wakers, [const { None }; SLOTS]);
        drop(state);
        for waker in wakers.into_iter().flatten() {
            shielded(|| waker.wake());
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

/// A call's slot in an alarm.
pub(crate) struct Registration {
    alarm: Arc<Alarm>,
    slot: usize,
}

impl Registration {
    /// Has `waker` woken by `limit`, if this thread's alarm can do that. `runtime` is the current
    /// one. Like tokio's `sleep`, it panics if that has no timer.
    ///
    /// An alarm that is not set stays so unless `may_set` agrees.
    pub(super) fn new(
        runtime: runtime::Id,
        limit: Moment,
        waker: &Waker,
        may_set: impl FnOnce() -> bool,
    ) -> Option<Self> {
        let (alarm, waker) = (ALARM.try_with(Arc::clone).ok()?, waker.clone());
        let mut state = alarm.lock();
        if !state.rings_in_time(runtime, limit) {
            drop(state);
            may_set().then(|| alarm.set(runtime, limit))?;
            state = alarm.lock();
        }
        if state.free == 0 || !state.rings_in_time(runtime, limit) {
            return None;
        }
        let slot = state.free.trailing_zeros() as usize;
        state.free &= !(1 << slot);
        state.wakers[slot] = Some(waker);
        drop(state);
        Some(Self { alarm, slot })
    }

    /// Whether the alarm has yet to ring, and will then wake the same task as `waker`.
    pub(super) fn will_wake(&self, waker: &Waker) -> bool {
        self.alarm.lock().wakers[self.slot].as_ref().is_some_and(|own| own.will_wake(waker))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.alarm.lock();
        state.free |= 1 << self.slot;
        // Dropped after the lock, because it may be the last reference to a task.
        let _waker = state.wakers[self.slot].take();
        drop(state);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use tokio::runtime::{Builder, Handle, Runtime};
    use tokio::time::sleep;

    use super::super::Timer;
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
        Registration::new(Handle::current().id(), limit, waker, || true)
    }

    fn counted(limit: Moment) -> (Option<Registration>, Arc<Wakes>) {
        let wakes = Arc::new(Wakes::default());
        (register(limit, &Arc::clone(&wakes).into()), wakes)
    }

    fn paused() -> Runtime {
        Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
    }

    /// How long a timer takes that begins on the alarm, if that has room.
    async fn time_out(millis: u64) -> Duration {
        let (began, limit) = (Moment::now(), after(millis));
        let registration =
            std::future::poll_fn(|cx| Poll::Ready(register(limit, cx.waker()))).await;
        let timer =
            registration.map_or(Timer::Stopped, |registration| Timer::Shared { registration });
        let mut timer = std::pin::pin!(timer);
        std::future::poll_fn(|cx| timer.as_mut().poll_limit(limit, cx)).await;
        Moment::now().since(began)
    }

    #[tokio::test(start_paused = true)]
    async fn every_limit_comes_on_time_in_any_order_and_beyond_the_slots() {
        let (mut random, mut calls) = (fastrand::Rng::with_seed(17), Vec::new());
        for _ in 0..2_000 {
            let millis =
                if random.u8(..100) == 0 { random.u64(..50) } else { random.u64(900..999) };
            calls.push((millis, tokio::spawn(time_out(millis))));
            if random.u8(..50) == 0 {
                calls.swap_remove(random.usize(..calls.len())).1.abort();
                sleep(Duration::from_millis(random.u64(..40))).await;
            }
        }
        for (millis, call) in calls {
            assert_eq!(call.await.unwrap(), Duration::from_millis(millis));
        }
        assert_eq!(ALARM.with(|alarm| alarm.lock().free), u128::MAX);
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
        assert!(ALARM.with(|alarm| alarm.sleep.lock().unwrap().is_none()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_paused_clock_is_left_no_alarm_to_jump_to() {
        assert!(super::super::register(after(10), Waker::noop()).is_none());
        assert!(ALARM.with(|alarm| alarm.lock().set_for.is_none()));
    }
}
