//! Runs an async body that its driver owns.
//!
//! rustc limits how deeply futures nest, and a future that held the body would take a level or two
//! from every guarded function in a chain. So the driver pins the body itself, in one statement:
//!
//! ```text
//! let ran = call.scope().run(pin!(body)).await;
//! ```
//!
//! However that statement ends, it drops the `Run`, the body and the `Scope` in that order. The `Run`
//! leaves the attempt's context current and the `Scope` restores the one from before, so the calls
//! that are dropped with the body are still nested.

use std::borrow::Borrow;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::call::{Call, Interrupted, Stage, Step};
use super::context::Entered;
use super::timer::Timer;
use crate::dependency::Breaker;

impl<B: Borrow<Breaker>> Call<B> {
    /// Comes before an async body is made.
    #[inline(always)]
    pub fn scope(&mut self) -> Scope<'_, B> {
        Scope { call: self, entered: None }
    }
}

/// The life of one async body.
pub struct Scope<'a, B: Borrow<Breaker>> {
    call: &'a mut Call<B>,
    entered: Option<Entered>,
}

impl<'a, B: Borrow<Breaker>> Scope<'a, B> {
    /// Runs the body until it ends or runs out of time. A call that has not been admitted yet is
    /// admitted first, so a function with one attempt and no fallback needs no loop around this.
    #[inline(always)]
    pub fn run<'s, F: Future>(&'s mut self, body: Pin<&'s mut F>) -> Run<'s, 'a, B, F> {
        Run { scope: self, body, timer: Timer::Stopped }
    }

    #[inline(always)]
    fn leave(&mut self) {
        if let Some(entered) = self.entered.take() {
            self.call.attempt.context.leave(entered);
        }
    }

    #[cold]
    fn enter_to_drop(&mut self) {
        if self.call.is_running() {
            self.entered = Some(self.call.attempt.context.enter());
        }
    }
}

impl<B: Borrow<Breaker>> Drop for Scope<'_, B> {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave();
    }
}

pin_project! {
    /// The future of [`Scope::run`].
    pub struct Run<'s, 'a, B, F>
    where
        B: Borrow<Breaker>,
    {
        scope: &'s mut Scope<'a, B>,
        body: Pin<&'s mut F>,
        #[pin]
        timer: Timer,
    }

    impl<'s, 'a, B, F> PinnedDrop for Run<'s, 'a, B, F>
    where
        B: Borrow<Breaker>,
    {
        fn drop(this: Pin<&mut Self>) {
            let scope = this.project().scope;
            if scope.entered.is_none() {
                scope.enter_to_drop();
            }
        }
    }
}

impl<B: Borrow<Breaker>, F: Future> Future for Run<'_, '_, B, F> {
    type Output = Result<F::Output, Interrupted>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let scope = &mut **this.scope;
        loop {
            match scope.call.step() {
                Step::Run => break,
                Step::Wait => ready!(scope.call.poll_wait(this.timer.as_mut(), cx)),
                Step::Refused => return Poll::Ready(Err(Interrupted::Refused)),
            }
        }
        scope.call.stage = Stage::Running;
        scope.entered = Some(scope.call.attempt.context.enter());
        if let Poll::Ready(output) = this.body.as_mut().poll(cx) {
            return Poll::Ready(Ok(output));
        }
        scope.leave();
        scope.call.poll_time_limit(this.timer, cx).map(Err)
    }
}
