//! The first item of a stream, when it is read before the stream is returned.

use std::any::Any;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::{Guarded, note_error};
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

/// What was read ahead, for the reader to get first. It can travel in a response's extensions, so it
/// is `Clone` and `Sync`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Peeked {
    /// What each poll gave, with its length.
    items: Arc<Mutex<VecDeque<(AnyItem, u64)>>>,
    pub(super) count: usize,
    pub(super) bytes: u64,
}

type AnyItem = Box<dyn Any + Send>;

impl Peeked {
    fn of<I: Send + 'static>(item: Option<I>) -> Self {
        let mut peeked = Self::default();
        peeked.push(item, 0);
        peeked
    }

    pub(super) fn push<I: Send + 'static>(&mut self, item: Option<I>, bytes: u64) {
        unpoisoned(self.items.lock()).push_back((Box::new(item), bytes));
        self.count += 1;
        self.bytes += bytes;
    }

    /// Takes the next item, and leaves `None` in `place` after the last.
    pub(super) fn next<I: 'static>(place: &mut Option<Self>) -> Option<Option<I>> {
        let mut peeked = place.take()?;
        let (item, bytes) = unpoisoned(peeked.items.lock()).pop_front()?;
        peeked.count -= 1;
        peeked.bytes -= bytes;
        *place = Some(peeked).filter(|it| it.count > 0);
        item.downcast().ok().map(|item| *item)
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
            let Poll::Ready(item) = self.guard.poll(cx, |cx| stream.as_mut().poll_next(cx)) else {
                return self.guard.poll_silence(cx).map(|error| Err(Item::from(error).into()));
            };
            match item {
                Some(Err(error)) => {
                    note_error(&mut self.guard, &error);
                    return Poll::Ready(Err(error.into()));
                }
                item => self.first = Some(Peeked::of(item)),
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
        *self = Box::pin(Guarded::of(Some(rest), Some(Peeked::of(item))));
        Poll::Ready(Ok(()))
    }
}

#[cfg(feature = "tonic")]
impl<S: Peek<E>, E> Peek<E> for tonic::Response<S> {
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        self.get_mut().poll_peek(cx)
    }
}
