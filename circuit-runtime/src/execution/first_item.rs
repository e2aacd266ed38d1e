//! Makes a stream's first item part of the attempt that opens it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::call::{Call, Owner};
use super::context;
use super::plan::Plan;
#[cfg(feature = "reqwest")]
use super::time_limit::TimeLimit;
use crate::base::time::{Moment, Span};
use crate::base::timer::Timer;
use crate::options::{Opt, Stated};

/// Waits for an answer's first item, and keeps it for the reader.
pub(crate) type Peek<T, E> = fn(&mut T, &mut Context<'_>) -> Poll<Result<(), E>>;

/// Says that the attempt also waits for the stream's first item. The value is the function's `timeout`, which then
/// covers only the opening of the stream.
#[derive(Clone, Copy, Debug)]
pub struct Opening(Option<Span>);

impl<B: Owner> Call<B> {
    /// Gives each attempt as long as `first_item_timeout`, if that is on.
    pub fn expect_first_item(&mut self, stated: &Stated) -> Option<Opening> {
        let limit = Plan::limit(self.breaker.borrow(), stated, Opt::FirstItemTimeout)??;
        Some(Opening(self.plan.replace_timeout(limit)))
    }
}

pin_project! {
    /// A body, and then the first item of its answer.
    pub struct FirstItem<F, T, E> {
        #[pin]
        body: Option<F>,
        answer: Option<T>,
        peek: Option<Peek<T, E>>,
        opens_within: Option<Span>,
        timer: Option<(Moment, Pin<Box<Timer>>)>,
    }
}

impl<F, T, E> FirstItem<F, T, E> {
    /// Without `opening`, it is the body alone.
    pub(crate) fn new(body: F, opening: Option<Opening>, peek: Peek<T, E>) -> Self {
        let (peek, opens_within) = (opening.map(|_| peek), opening.and_then(|it| it.0));
        Self { body: Some(body), answer: None, peek, opens_within, timer: None }
    }
}

impl<F: Future<Output = Result<T, E>>, T, E> Future for FirstItem<F, T, E> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(limit) = this.opens_within.take() {
            *this.timer = Some((Moment::now().after(limit), Box::pin(Timer::Stopped)));
        }
        if let Some(body) = this.body.as_mut().as_pin_mut() {
            #[cfg(feature = "reqwest")]
            let _limit = this.timer.as_ref().map(|(limit, _)| TimeLimit::enter(*limit));
            let Poll::Ready(answer) = body.poll(cx) else {
                if let Some((limit, timer)) = this.timer {
                    ready!(timer.as_mut().poll_limit(*limit, cx));
                    context::time_out();
                }
                return Poll::Pending;
            };
            this.body.set(None);
            *this.answer = Some(answer?);
            *this.timer = None;
        }
        if let (Some(peek), Some(answer)) = (this.peek, this.answer.as_mut()) {
            ready!(peek(answer, cx))?;
        }
        Poll::Ready(Ok(this.answer.take().expect("polled after it ended")))
    }
}
