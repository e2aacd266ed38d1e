//! The one timer of a call, which is started only if the call has to wait for it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::base::time::Moment;

pin_project! {
    #[project = Projection]
    pub(crate) enum Timer {
        Stopped,
        // Unconstrained, so that a body which uses up its task's budget still times out.
        Tokio { #[pin] sleep: Unconstrained<Sleep> },
    }
}

impl Timer {
    /// A timer that is running keeps the time that it was started with.
    pub(super) fn poll_until(
        mut self: Pin<&mut Self>,
        until: Moment,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        loop {
            match self.as_mut().project() {
                Projection::Stopped => self.set(Self::start(until)),
                Projection::Tokio { sleep } => break ready!(sleep.poll(cx)),
            }
        }
        self.set(Self::Stopped);
        Poll::Ready(())
    }

    fn start(until: Moment) -> Self {
        Self::Tokio { sleep: unconstrained(sleep_until(until.instant())) }
    }
}
