//! Streams that are watched to their end. Needs the feature `stream`.
//!
//! ```
//! use circuit_runtime::{Guarded, circuit_breaker};
//! use futures_core::Stream;
//! use std::io;
//!
//! #[circuit_breaker(name = "model", stream = true, idle_timeout = "30s")]
//! async fn tokens<S: Stream<Item = io::Result<String>>>(answer: S) -> io::Result<Guarded<S>> {
//!     Ok(Guarded::new(answer))
//! }
//! ```

#[cfg(feature = "http")]
mod body;

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::base::error::CircuitError;
#[doc(hidden)]
pub use crate::execution::StreamGuard;
use crate::policies::breaker::Outcome;

/// An answer that is read after its call has returned.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be watched as a stream",
    label = "`stream` needs an `Ok` that can carry the breaker's guard",
    note = "wrap the stream or the body in `circuit_runtime::Guarded::new(..)`, or return a `BoxStream` of results"
)]
pub trait Watch {
    #[doc(hidden)]
    fn watch(self, guard: StreamGuard) -> Self;
}

pin_project! {
    /// A stream of results, or an HTTP body, that keeps its call's slot until it ends.
    ///
    /// Its first error is a failure. If it is silent for too long, it gives an error of kind
    /// `TimedOut` and ends. If its reader leaves, it counts neither way.
    #[derive(Debug)]
    pub struct Guarded<S> {
        // `None` once it has timed out.
        #[pin]
        inner: Option<S>,
        guard: StreamGuard,
        // Its status is still to come, in the trailers.
        is_grpc: bool,
    }
}

impl<S> Guarded<S> {
    /// Wraps a stream, which is watched once a function with `stream = true` returns it.
    pub fn new(inner: S) -> Self {
        Self { inner: Some(inner), guard: StreamGuard::default(), is_grpc: false }
    }

    /// Polls the next item with `poll`, and lets `judge` say whether that item ends the attempt.
    fn poll_item<I>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<Option<I>>,
        judge: impl FnOnce(&Option<I>, &S) -> Option<Outcome>,
    ) -> Poll<Result<Option<I>, CircuitError>> {
        let mut this = self.project();
        let Some(mut inner) = this.inner.as_mut().as_pin_mut() else {
            return Poll::Ready(Ok(None));
        };
        let Poll::Ready(item) = poll(inner.as_mut(), cx) else {
            let error = ready!(this.guard.poll_silence(cx));
            this.inner.set(None);
            return Poll::Ready(Err(error));
        };
        match judge(&item, &inner) {
            Some(outcome) => this.guard.end(outcome),
            None => this.guard.note_item(),
        }
        Poll::Ready(Ok(item))
    }
}

impl<S, T, E> Stream for Guarded<S>
where
    S: Stream<Item = Result<T, E>>,
    E: From<CircuitError> + 'static,
{
    type Item = Result<T, E>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let judge = |item: &Option<Self::Item>, _: &S| match item {
            Some(Ok(_)) => None,
            Some(Err(error)) => Some(outcome_of(error)),
            None => Some(Outcome::Success),
        };
        self.poll_item(cx, S::poll_next, judge)
            .map(|it| it.unwrap_or_else(|error| Some(Err(error.into()))))
    }
}

fn outcome_of(_error: &dyn std::any::Any) -> Outcome {
    #[cfg(feature = "tonic")]
    if let Some(status) = _error.downcast_ref() {
        return super::grpc::of_status(status).outcome;
    }
    Outcome::Failure
}

impl<S> Watch for Guarded<S> {
    /// A stream that passes through two guarded functions stays with the inner one.
    fn watch(mut self, mut guard: StreamGuard) -> Self {
        if self.guard.is_open() {
            guard.end(Outcome::Success);
        } else {
            self.guard = guard;
        }
        self
    }
}

impl<'a, T: 'a, E> Watch for Pin<Box<dyn Stream<Item = Result<T, E>> + Send + 'a>>
where
    E: From<CircuitError> + 'static,
{
    fn watch(self, guard: StreamGuard) -> Self {
        Box::pin(Guarded::new(self).watch(guard))
    }
}

#[cfg(feature = "tonic")]
impl<S: Watch> Watch for tonic::Response<S> {
    fn watch(self, guard: StreamGuard) -> Self {
        self.map(|stream| stream.watch(guard))
    }
}
