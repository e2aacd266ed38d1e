//! The one timer of a call, which is started only if the call has to wait for it.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_timer::Delay;
use pin_project_lite::pin_project;
use tokio::runtime::{self, Handle};
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::base::sync::shielded;
use crate::base::time::Moment;

pin_project! {
    #[project = Projection]
    pub(crate) enum Timer {
        Stopped,
        // Unconstrained, so that a body which uses up its task's budget still times out.
        Tokio { #[pin] sleep: Unconstrained<Sleep> },
        // Where tokio has no timer to offer. One thread serves all of these.
        Elsewhere { #[pin] delay: Delay },
    }
}

impl Timer {
    /// A timer that is running keeps the time that it was started with.
    pub(crate) fn poll_until(
        mut self: Pin<&mut Self>,
        until: Moment,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        loop {
            match self.as_mut().project() {
                Projection::Stopped => self.as_mut().start(until),
                Projection::Tokio { sleep } => break ready!(sleep.poll(cx)),
                Projection::Elsewhere { delay } => break ready!(delay.poll(cx)),
            }
        }
        self.set(Self::Stopped);
        Poll::Ready(())
    }

    fn start(mut self: Pin<&mut Self>, until: Moment) {
        thread_local!(static LACKS_TIMER: Cell<Option<runtime::Id>> = const { Cell::new(None) });

        let runtime = Handle::try_current().ok().map(|handle| handle.id());
        if runtime.is_some() && runtime != LACKS_TIMER.get() {
            // A panic is the only way in which a runtime says that it was built without a timer.
            let sleep = || unconstrained(sleep_until(until.instant()));
            match shielded(|| self.set(Self::Tokio { sleep: sleep() })) {
                Some(()) => return,
                None => LACKS_TIMER.set(runtime),
            }
        }
        self.set(Self::Elsewhere { delay: Delay::new(until.since(Moment::now())) });
    }
}
