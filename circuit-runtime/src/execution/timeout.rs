//! A time limit that settings may switch off.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::Timeout;

/// The body ran out of time.
#[derive(Debug)]
pub struct TimedOut;

pin_project! {
    /// A body under its time limit. Without a limit it needs no tokio runtime.
    #[project = Projection]
    pub enum Limited<F> {
        On { #[pin] body: Timeout<F> },
        Off { #[pin] body: F },
    }
}

impl<F: Future> Limited<F> {
    pub(super) fn new(limit: Option<Duration>, body: F) -> Self {
        match limit {
            Some(limit) => Self::On { body: tokio::time::timeout(limit, body) },
            None => Self::Off { body },
        }
    }
}

impl<F: Future> Future for Limited<F> {
    type Output = Result<F::Output, TimedOut>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            Projection::On { body } => body.poll(cx).map_err(|_| TimedOut),
            Projection::Off { body } => body.poll(cx).map(Ok),
        }
    }
}
