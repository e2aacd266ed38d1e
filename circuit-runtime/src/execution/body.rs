//! Runs a body inside its attempt's context. No other place polls one.
//!
//! rustc limits how deeply futures nest, and a future that held the body would take a level or two
//! from every guarded function in a chain. So the attribute pins the body itself, in one statement:
//!
//! ```text
//! let ran = call.scope().run(pin!(body)).await;
//! ```
//!
//! However that statement ends, it drops the `Run`, the body and the `Scope` in that order. The `Run`
//! leaves the attempt's context current and the `Scope` restores the one from before, so the calls
//! that are dropped with the body are still nested.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::call::{Call, Owner};
use super::chosen;
use super::context::{self, Entered};
#[cfg(feature = "reqwest")]
use super::time_limit::TimeLimit;
use super::verdict::Interrupted;
use crate::base::timer::Timer;

impl<B: Owner> Call<B> {
    /// Comes before an async body is made.
    #[inline]
    pub fn scope(&mut self) -> Scope<'_, B> {
        Scope { call: self, entered: None }
    }

    /// Runs a blocking body. The bound lets it return a borrow of what it captures.
    #[inline]
    pub fn run_blocking<R>(&mut self, body: impl FnOnce() -> R) -> Result<R, Interrupted> {
        if let Some(attempt) = &mut self.attempt {
            attempt.suspend();
            attempt.resume();
        }
        #[cfg(feature = "inject")]
        self.meet_fault()?;
        Ok(self.inside(body))
    }

    /// Runs code that is part of the attempt, so that the guarded calls it makes are nested.
    #[inline]
    pub(super) fn inside<R>(&mut self, code: impl FnOnce() -> R) -> R {
        let mut scope = self.scope();
        scope.enter();
        code()
    }
}

/// While this lives, the attempt's context may be the current one.
pub struct Scope<'a, B: Owner> {
    call: &'a mut Call<B>,
    entered: Option<Entered>,
}

impl<'a, B: Owner> Scope<'a, B> {
    /// Runs the body until it ends or runs out of time. A call that has not been admitted yet is
    /// admitted first, so a function with one attempt and no fallback needs no loop around this.
    #[inline]
    pub fn run<'s, F: Future>(&'s mut self, body: Pin<&'s mut F>) -> Run<'s, 'a, B, F> {
        Run { scope: self, body, timer: Timer::Stopped }
    }

    #[inline(always)]
    pub(super) fn poll<F: Future>(
        &mut self,
        body: Pin<&mut F>,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Interrupted>> {
        #[cfg(feature = "inject")]
        ready!(self.call.poll_fault(timer.as_mut(), cx))?;
        if let Some(attempt) = &mut self.call.attempt {
            attempt.resume();
        }
        self.enter();
        #[cfg(feature = "reqwest")]
        let _limit = self.call.attempt.as_ref().map(|it| TimeLimit::enter(it.time_limit().0));
        if let Poll::Ready(output) = body.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        self.leave();
        self.poll_time_limit(timer.as_mut(), cx).map(Err)
    }

    /// Ready when the attempt has run out of time. A function with neither `timeout` nor `deadline` is not cut
    /// short by an inherited deadline, because its body may not be safe to drop.
    #[inline(never)]
    fn poll_time_limit(
        &mut self,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Interrupted> {
        let Some(attempt) = &mut self.call.attempt else { return Poll::Pending };
        if attempt.context.has_timed_out {
            return Poll::Ready(Interrupted::TimedOut);
        }
        attempt.suspend();
        if !self.call.plan.is_safe_to_drop() {
            return Poll::Pending;
        }
        let (limit, why) = attempt.time_limit();
        ready!(timer.poll_limit(limit, cx));
        attempt.resume();
        Poll::Ready(why)
    }

    /// Drops the body inside the attempt's context, so that the calls which are dropped with it still count as
    /// nested.
    pub(super) fn drop_body<F>(mut self, mut body: Pin<&mut Option<F>>) {
        self.enter();
        body.set(None);
    }

    #[inline(always)]
    fn enter(&mut self) {
        if let (None, Some(attempt)) = (self.entered, &self.call.attempt) {
            self.entered = Some(attempt.context.enter());
            if let Some(list) = self.call.schedule.chosen.take() {
                chosen::lend(list, attempt.stamp());
            }
        }
    }

    #[inline(always)]
    fn leave(&mut self) {
        if let (Some(entered), Some(attempt)) = (self.entered.take(), &mut self.call.attempt) {
            if context::has_choices() {
                self.call.schedule.chosen = chosen::take_back(attempt.stamp());
            }
            attempt.context.leave(entered);
        }
    }
}

impl<B: Owner> Drop for Scope<'_, B> {
    #[inline]
    fn drop(&mut self) {
        self.leave();
    }
}

pin_project! {
    /// The future of [`Scope::run`].
    pub struct Run<'s, 'a, B, F>
    where
        B: Owner,
    {
        scope: &'s mut Scope<'a, B>,
        body: Pin<&'s mut F>,
        #[pin]
        timer: Timer,
    }

    impl<'s, 'a, B, F> PinnedDrop for Run<'s, 'a, B, F>
    where
        B: Owner,
    {
        fn drop(this: Pin<&mut Self>) {
            this.project().scope.enter();
        }
    }
}

impl<B: Owner, F: Future> Future for Run<'_, '_, B, F> {
    type Output = Result<F::Output, Interrupted>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let call = &mut *this.scope.call;
        if call.attempt.is_none() && !ready!(call.poll_start(this.timer.as_mut(), cx)) {
            return Poll::Ready(Err(Interrupted::Refused));
        }
        this.scope.poll(this.body.as_mut(), this.timer, cx)
    }
}
