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
pub(super) mod body;
mod first;
#[cfg(all(feature = "http", any(feature = "reqwest", feature = "tower")))]
pub(super) mod lookahead;

use std::any::{Any, type_name};
use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use crate::base::error::CircuitError;
use crate::base::text::ErrorText;
#[doc(hidden)]
pub use crate::execution::StreamGuard;
use crate::policies::breaker::{Outcome, Shape};
pub use first::Peek;
use first::Peeked;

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
    /// A stream of results, or an HTTP body, that the breaker watches. Its call counts as in flight until it ends.
    ///
    /// The stream's first error counts as a failure of the call. If the stream is silent for too long, it yields an
    /// error of kind `TimedOut` and ends.
    #[derive(Debug)]
    pub struct Guarded<S> {
        // The stream is in either `inner` or `boxed`. Both are `None` once it has timed out.
        #[pin]
        inner: Option<S>,
        boxed: Option<Pin<Box<S>>>,
        first: Option<Peeked>,
        guard: StreamGuard,
        dialect: Dialect,
        events: Option<Box<EventReader>>,
    }
}

#[cfg(feature = "http")]
type EventReader = super::http::events::EventReader;
#[cfg(not(feature = "http"))]
type EventReader = std::convert::Infallible;

/// The kind of client or protocol that a body belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "reqwest"), allow(dead_code))]
pub(crate) enum Dialect {
    Plain,
    /// A gRPC body, whose status is still to come in the trailers.
    Grpc,
    Reqwest,
}

impl<S> Guarded<S> {
    /// Wraps a stream, which is watched once a function with `stream = true` returns it.
    pub fn new(inner: S) -> Self {
        Self::of(Some(inner), None)
    }

    fn of(inner: Option<S>, first: Option<Peeked>) -> Self {
        Self {
            inner,
            boxed: None,
            first,
            guard: StreamGuard::default(),
            dialect: Dialect::Plain,
            events: None,
        }
    }

    /// Polls for the next item. The caller must then tell the guard whether the item was good, an error or the end, or
    /// else ask [`Self::poll_silence`].
    #[inline]
    fn poll_item<I: 'static>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<Option<I>>,
    ) -> Poll<Option<I>> {
        let this = self.project();
        if this.first.is_some()
            && let Some(first) = Peeked::next(this.first)
        {
            return Poll::Ready(first);
        }
        match this.inner.as_pin_mut().or(this.boxed.as_mut().map(Pin::as_mut)) {
            Some(inner) => this.guard.poll(cx, |cx| poll(inner, cx)),
            None => Poll::Ready(None),
        }
    }

    /// Ready once the stream has been silent for too long, which ends it.
    fn poll_silence(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<CircuitError> {
        let mut this = self.project();
        let error = ready!(this.guard.poll_silence(cx));
        this.inner.set(None);
        *this.boxed = None;
        Poll::Ready(error)
    }
}

impl<S, T: 'static, E> Stream for Guarded<S>
where
    S: Stream<Item = Result<T, E>>,
    E: From<CircuitError> + 'static,
{
    type Item = Result<T, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Poll::Ready(item) = self.as_mut().poll_item(cx, S::poll_next) else {
            return self.poll_silence(cx).map(|error| Some(Err(error.into())));
        };
        let guard = self.project().guard;
        match &item {
            Some(Ok(_)) => guard.note_item(),
            Some(Err(error)) => note_error(guard, error),
            None => guard.end(Outcome::Success),
        }
        Poll::Ready(item)
    }
}

fn note_error<E: 'static>(guard: &mut StreamGuard, error: &E) {
    let by_type = || ErrorText::new(&format_args!("the stream gave a {}", type_name::<E>()), None);
    guard.note_cause(|| Some(as_error(error).map_or_else(by_type, ErrorText::of)));
    guard.note_error(error, outcome_of(error));
}

/// A stream's errors need not implement `Error`, so only those of some well-known types can be read.
fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    fn of<E: Error + 'static>(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
        Some(error.downcast_ref::<E>()?)
    }
    let boxed = error.downcast_ref::<Box<dyn Error + Send + Sync>>().map(|it| &**it as _);
    let found = boxed.or(of::<io::Error>(error));
    #[cfg(feature = "tonic")]
    let found = found.or(of::<tonic::Status>(error));
    #[cfg(feature = "reqwest")]
    let found = found.or(of::<reqwest::Error>(error));
    found
}

fn outcome_of(_error: &dyn Any) -> Outcome {
    #[cfg(feature = "tonic")]
    if let Some(status) = _error.downcast_ref() {
        return super::grpc::of_status(status).outcome;
    }
    #[cfg(feature = "reqwest")]
    if let Some(error) = _error.downcast_ref::<reqwest::Error>() {
        return super::http::of_error(error).outcome;
    }
    Outcome::Failure
}

impl<S> Watch for Guarded<S> {
    fn watch(mut self, guard: StreamGuard) -> Self {
        self.guard.add(guard, Shape::Unknown);
        self
    }
}

impl<'a, T: 'static, E> Watch for Pin<Box<dyn Stream<Item = Result<T, E>> + Send + 'a>>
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
