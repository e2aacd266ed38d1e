//! The one timer of a call, which is started only if the call has to wait for it.

pub(crate) mod alarm;
pub(crate) mod reminder;

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use futures_timer::Delay;
use pin_project_lite::pin_project;
use tokio::runtime::{self, Handle};
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::base::sync::shielded;
use crate::base::time::Moment;
use alarm::Registration;

pin_project! {
    #[project = Projection]
    pub(crate) enum Timer {
        Stopped,
        // Until the thread's alarm rings.
        Shared { registration: Registration },
        // Unconstrained, so that a body which uses up its task's budget still times out.
        Tokio { #[pin] sleep: Unconstrained<Sleep> },
        // Where tokio has no timer to offer. One thread serves all of these.
        Elsewhere { #[pin] delay: Delay },
    }
}

impl Timer {
    /// A running timer that needs no runtime.
    pub(crate) fn on_the_helper_thread(until: Moment) -> Self {
        Self::Elsewhere { delay: Delay::new(until.since(Moment::now())) }
    }

    /// Like [`Self::poll_until`], for a limit that most calls never come near.
    #[inline]
    pub(crate) fn poll_limit(
        mut self: Pin<&mut Self>,
        limit: Moment,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if matches!(*self, Self::Stopped)
            && let Some(registration) = register(limit, cx.waker())
        {
            self.set(Self::Shared { registration });
            return Poll::Pending;
        }
        self.poll_until(limit, cx)
    }

    /// A timer that is running keeps the time that it was started with.
    pub(crate) fn poll_until(
        mut self: Pin<&mut Self>,
        until: Moment,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        loop {
            match self.as_mut().project() {
                Projection::Shared { registration } if registration.will_wake(cx.waker()) => {
                    return Poll::Pending;
                }
                Projection::Stopped | Projection::Shared { .. } => self.as_mut().start(until),
                Projection::Tokio { sleep } => break ready!(sleep.poll(cx)),
                Projection::Elsewhere { delay } => break ready!(delay.poll(cx)),
            }
        }
        self.set(Self::Stopped);
        Poll::Ready(())
    }

    #[inline]
    pub(crate) fn stop(mut self: Pin<&mut Self>) {
        if !matches!(*self, Self::Stopped) {
            self.set(Self::Stopped);
        }
    }

    fn start(mut self: Pin<&mut Self>, until: Moment) {
        let sleep = || unconstrained(sleep_until(until.instant()));
        if with_tokio_timer(|| self.set(Self::Tokio { sleep: sleep() })).is_none() {
            self.set(Self::on_the_helper_thread(until));
        }
    }
}

/// A paused clock jumps to the next timer whenever its runtime is idle. An alarm stays set after its
/// calls have ended and would make it jump for nothing, so none is set while the clock stands still.
#[inline]
fn register(limit: Moment, waker: &Waker) -> Option<Registration> {
    let may_set = || {
        let [before, now] = [Moment::now(), Moment::now()];
        before < now && now < limit
    };
    Registration::new(current_runtime(), limit, waker, may_set)
}

/// The tokio runtime whose timer to try. A panic is the only way in which one says that it was built
/// without a timer, so where a panic cannot be caught there is none.
#[inline]
pub(crate) fn current_runtime() -> Option<runtime::Id> {
    cfg!(panic = "unwind").then(|| Some(Handle::try_current().ok()?.id()))?
}

/// Runs `start` if the thread is in a tokio runtime that has a timer.
fn with_tokio_timer(start: impl FnOnce()) -> Option<()> {
    thread_local!(static LACKS_TIMER: Cell<Option<runtime::Id>> = const { Cell::new(None) });

    let runtime = current_runtime().filter(|&it| LACKS_TIMER.get() != Some(it))?;
    let started = shielded(start);
    if started.is_none() {
        LACKS_TIMER.set(Some(runtime));
    }
    started
}
