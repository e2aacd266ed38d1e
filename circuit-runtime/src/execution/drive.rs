//! Carries out a call's steps: runs its body inside its context, and waits.

use std::borrow::Borrow;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::call::{Call, Stage, TimedOut};
use super::timer::Timer;
use crate::base::time::Moment;
use crate::dependency::Breaker;

impl<B: Borrow<Breaker>> Call<B> {
    /// Runs an async body.
    #[inline(always)]
    pub fn run<F: Future>(&mut self, body: F) -> Run<'_, B, F> {
        Run { call: self, body: Some(body), timer: Timer::Stopped }
    }

    /// Runs a blocking body. The bound lets it return a borrow of what it captures.
    #[inline(always)]
    pub fn run_blocking<R>(&mut self, body: impl FnOnce() -> R) -> Result<R, TimedOut> {
        self.watch();
        Ok(self.inside(body))
    }

    /// Waits without blocking.
    #[inline]
    pub fn wait(&mut self) -> Wait<'_, B> {
        Wait { call: self, timer: Timer::Stopped }
    }

    /// Waits by blocking the thread.
    pub fn wait_blocking(&mut self) {
        if let Some(until) = self.waits_until() {
            std::thread::sleep(until.since(Moment::now()));
            self.end_wait();
        }
    }

    /// Runs code that is part of the attempt, so that the guarded calls it makes are nested.
    #[inline(always)]
    pub(crate) fn inside<R>(&mut self, code: impl FnOnce() -> R) -> R {
        let _entered = self.attempt.context.enter();
        code()
    }

    /// Polls the body, and empties `body` once it has ended or run out of time.
    #[inline(always)]
    pub(crate) fn poll_body<F: Future>(
        &mut self,
        mut body: Pin<&mut Option<F>>,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, TimedOut>> {
        self.stage = Stage::Running;
        let poll = self.inside(|| {
            let output =
                ready!(body.as_mut().as_pin_mut().expect("polled after it ended").poll(cx));
            body.set(None);
            Poll::Ready(output)
        });
        if let Poll::Ready(output) = poll {
            return Poll::Ready(Ok(output));
        }
        self.suspend();
        let Some(limit) = self.time_limit() else { return Poll::Pending };
        ready!(timer.poll_until(limit, cx));
        self.stage = Stage::Running;
        self.drop_body(body);
        Poll::Ready(Err(TimedOut))
    }

    /// Drops a body that has not ended. The calls that are dropped with it are still nested.
    #[inline]
    pub(crate) fn drop_body<F>(&mut self, mut body: Pin<&mut Option<F>>) {
        if body.is_some() {
            self.inside(|| body.set(None));
        }
    }

    pub(crate) fn poll_wait(&mut self, timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(until) = self.waits_until() {
            ready!(timer.poll_until(until, cx));
            self.end_wait();
        }
        Poll::Ready(())
    }
}

pin_project! {
    /// The future of [`Call::run`].
    pub struct Run<'a, B, F>
    where
        B: Borrow<Breaker>,
    {
        call: &'a mut Call<B>,
        #[pin]
        body: Option<F>,
        #[pin]
        timer: Timer,
    }

    impl<'a, B, F> PinnedDrop for Run<'a, B, F>
    where
        B: Borrow<Breaker>,
    {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            this.call.drop_body(this.body);
        }
    }
}

impl<B: Borrow<Breaker>, F: Future> Future for Run<'_, B, F> {
    type Output = Result<F::Output, TimedOut>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.call.poll_body(this.body, this.timer, cx)
    }
}

pin_project! {
    /// The future of [`Call::wait`].
    pub struct Wait<'a, B>
    where
        B: Borrow<Breaker>,
    {
        call: &'a mut Call<B>,
        #[pin]
        timer: Timer,
    }
}

impl<B: Borrow<Breaker>> Future for Wait<'_, B> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        this.call.poll_wait(this.timer, cx)
    }
}
