//! The first item of a stream, when it is read before the stream is returned.

use std::any::Any;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::{Guarded, outcome_of};
use crate::base::error::CircuitError;
use crate::base::sync::unpoisoned;

/// An answer whose first item `first_item_timeout` can wait for. `E` is the function's error.
#[diagnostic::on_unimplemented(
    message = "`first_item_timeout` cannot wait for the first item of `{Self}`",
    note = "return a `reqwest::Response`, a `BoxStream` or a `Guarded` stream, whose items are `Send` and whose error converts to the function's"
)]
pub trait Peek<E> {
    /// Keeps a good first item for the reader.
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>>;
}

/// What one poll gave. It can travel in a response's extensions, so it is `Clone` and `Sync`.
#[derive(Clone, Debug)]
pub(crate) struct Peeked {
    item: Arc<Mutex<Option<Box<dyn Any + Send>>>>,
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(super) bytes: u64,
}

impl Peeked {
    pub(super) fn new<I: Send + 'static>(item: Option<I>, bytes: u64) -> Self {
        Self { item: Arc::new(Mutex::new(Some(Box::new(item)))), bytes }
    }

    pub(super) fn take<I: 'static>(self) -> Option<Option<I>> {
        unpoisoned(self.item.lock()).take()?.downcast().ok().map(|item| *item)
    }
}

impl<S, T, Item, E> Peek<E> for Guarded<S>
where
    S: Stream<Item = Result<T, Item>>,
    T: Send + 'static,
    Item: From<CircuitError> + Send + 'static,
    E: From<Item>,
{
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        // It is going to be moved, which a stream that has been polled allows only in a box.
        self.boxed = self.inner.take().map(Box::pin).or(self.boxed.take());
        if let (Some(stream), None) = (&mut self.boxed, &self.first) {
            match ready!(self.guard.poll(cx, |cx| stream.as_mut().poll_next(cx)))
                .map_err(Item::from)?
            {
                Some(Err(error)) => {
                    self.guard.note_error(&error, outcome_of(&error));
                    return Poll::Ready(Err(error.into()));
                }
                item => self.first = Some(Peeked::new(item, 0)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<T, Item, E> Peek<E> for Pin<Box<dyn Stream<Item = Result<T, Item>> + Send + '_>>
where
    T: Send + 'static,
    Item: From<CircuitError> + Send + 'static,
    E: From<Item>,
{
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let item = ready!(self.as_mut().poll_next(cx)).transpose()?.map(Ok::<T, Item>);
        let rest = std::mem::replace(self, Box::pin(Guarded::<Self>::of(None, None)));
        *self = Box::pin(Guarded::of(Some(rest), Some(Peeked::new(item, 0))));
        Poll::Ready(Ok(()))
    }
}

#[cfg(feature = "tonic")]
impl<S: Peek<E>, E> Peek<E> for tonic::Response<S> {
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        self.get_mut().poll_peek(cx)
    }
}

#[cfg(feature = "reqwest")]
impl<E: From<reqwest::Error>> Peek<E> for reqwest::Response {
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        use crate::integrations::http::BoxError;

        if self.status().is_success() {
            let chunk = ready!(std::pin::pin!(self.chunk()).poll(cx))?;
            let bytes = chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            let frame = chunk.map(|chunk| Ok::<_, BoxError>(http_body::Frame::data(chunk)));
            self.extensions_mut().insert(Peeked::new(frame, bytes));
        }
        Poll::Ready(Ok(()))
    }
}
