//! The one timer of a queue, which hands over to the waiters when time alone has made room.
//!
//! No waiter can have that job, since its future may not be polled for as long as others wait. The
//! timekeeper is a waker and no task: it does its work inside `wake`.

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
    /// Without one it uses the helper thread's timer.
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

    /// When its timer should ring. Never, once the queue has another timekeeper or needs none.
    fn wanted(self: &Arc<Self>) -> Option<Moment> {
        let is_this = |it: &&Waker| it.data() == Arc::as_ptr(self).cast();
        self.breaker
            .circuit()
            .take(|it| it.queue.timekeeper().filter(is_this).and(it.queue.rings_at()))
    }

    /// Starting a timer can ring it, so that is done with no lock held. Threads may then store their
    /// timers in any order, and each goes on until it has seen that the right one is stored.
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
    /// While a timekeeper is at work on this thread, the others that it has woken.
    static WOKEN: RefCell<Option<VecDeque<Arc<Timekeeper>>>> = const { RefCell::new(None) };
}

impl Wake for Timekeeper {
    /// A shared slot can pass through thousands of keys, each of which wakes the next. They take
    /// turns here, since that many calls inside each other would overflow the stack.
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
    /// Ready once the waiter at `place` should ask again. One that `blocks` its thread may be
    /// keeping its runtime's timers from running.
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
        self.update(Moment::now(), |it| {
            let turn = it.queue.poll(place, &mut waker);
            if turn.is_pending() {
                it.queue.keep_time(current_runtime().filter(|_| !blocks), make);
            }
            turn
        })
    }
}
