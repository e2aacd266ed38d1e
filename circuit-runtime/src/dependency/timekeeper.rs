//! The timer of a queue. It admits waiting calls when the passing of time makes room for them, as when a rate
//! limit's period moves on.
//!
//! A waiting call cannot keep this timer, because its owner may stop polling it while other calls still wait. The
//! timekeeper is a waker rather than a task: it does its work inside `wake`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::Handle;

use super::Breaker;
use crate::base::sync::{Mutex, shielded, unpoisoned};
use crate::base::time::Moment;
use crate::base::timer::{Timer, current_runtime};
use crate::policies::queue::Place;

/// A running timer, and the moment that it is set for.
type Set = Option<(Moment, Pin<Box<Timer>>)>;

struct Timekeeper {
    breaker: Breaker,
    /// The runtime whose clock and timers to use. With `None`, the timekeeper uses the helper thread's timer.
    runtime: Option<Handle>,
    set: Mutex<Set>,
}

impl Timekeeper {
    fn hand_over(&self) {
        self.breaker.update(self.on_its_clock(Moment::now), |_| ());
    }

    fn on_its_clock<R>(&self, action: impl FnOnce() -> R) -> R {
        let _inside = self.runtime.as_ref().map(Handle::enter);
        action()
    }

    fn start_timer(self: &Arc<Self>, moment: Moment) -> Pin<Box<Timer>> {
        let waker = Waker::from(Arc::clone(self));
        let start = |timer: Timer| {
            let mut timer = Box::pin(timer);
            let poll = timer.as_mut().poll_until(moment, &mut Context::from_waker(&waker));
            (timer, poll)
        };
        // The timer of a runtime that has shut down panics.
        let on_tokio = || shielded(|| self.on_its_clock(|| start(Timer::Stopped)));
        let started = self.runtime.as_ref().and_then(|_| on_tokio());
        let (timer, poll) = started.unwrap_or_else(|| start(Timer::on_the_helper_thread(moment)));
        if poll.is_ready() {
            self.hand_over();
        }
        timer
    }

    /// When this timekeeper's timer should ring. `None` once the queue has another timekeeper, or needs no timer.
    fn wanted(self: &Arc<Self>) -> Option<Moment> {
        let is_this = |it: &Waker| it.data() == Arc::as_ptr(self).cast();
        self.breaker.circuit().read(|it| it.alarm().filter(|it| is_this(it.0)).map(|it| it.1))
    }

    /// Admits the waiters that now fit, and sets the timer for the next time.
    ///
    /// A timer can ring as soon as it is started, so it is started with no lock held. Two threads may therefore
    /// store their timers in the wrong order. Each thread loops until it sees that the stored timer is set for the
    /// moment that the queue wants.
    fn tick(self: Arc<Self>) {
        self.hand_over();
        loop {
            let wanted = self.wanted();
            if unpoisoned(self.set.lock()).as_ref().map(|it| it.0) == wanted {
                return;
            }
            let new = wanted.map(|moment| (moment, self.start_timer(moment)));
            let _old = std::mem::replace(&mut *unpoisoned(self.set.lock()), new);
        }
    }
}

thread_local! {
    /// While a timekeeper is running on this thread: the other timekeepers that it has woken, which run next.
    static WOKEN: RefCell<Option<VecDeque<Arc<Timekeeper>>>> = const { RefCell::new(None) };
}

impl Wake for Timekeeper {
    /// A slot that all keys share can pass through thousands of keys, and each key's timekeeper wakes the next.
    /// Nesting that many calls would overflow the stack, so the first timekeeper runs the others in a loop.
    fn wake(self: Arc<Self>) {
        let is_first = WOKEN.try_with(|woken| match &mut *woken.borrow_mut() {
            Some(others) => {
                others.push_back(Arc::clone(&self));
                false
            }
            none => none.replace(VecDeque::new()).is_none(),
        });
        // The list is gone only while the thread exits.
        let Ok(is_first) = is_first else { return self.tick() };
        let mut next = is_first.then_some(self);
        while let Some(timekeeper) = next {
            shielded(|| timekeeper.tick());
            next = WOKEN.with_borrow_mut(|woken| woken.as_mut()?.pop_front());
        }
        if is_first {
            WOKEN.set(None);
        }
    }
}

impl Breaker {
    /// Ready once the waiter at `place` should ask to be admitted again.
    ///
    /// `blocks` says that the waiter blocks its thread. That may stop the runtime's timers, so they are not relied
    /// on for such a waiter.
    pub(crate) fn poll_turn(&self, place: Place, waker: &Waker, blocks: bool) -> Poll<()> {
        // The waker that this one displaces is dropped after the lock.
        let mut waker = Some(waker.clone());
        let make = |uses_runtime: bool| {
            let runtime = Handle::try_current().ok().filter(|_| uses_runtime);
            Waker::from(Arc::new(Timekeeper {
                breaker: self.clone(),
                runtime,
                set: Mutex::new(None),
            }))
        };
        let runtime = current_runtime().filter(|_| !blocks);
        self.update(Moment::now(), |it| it.poll_turn(place, &mut waker, runtime, make))
    }
}
