//! Carries out a call's steps: runs its body inside its context, and waits.

use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Instant;

use pin_project_lite::pin_project;

use super::call::{Call, Interrupted, Stage};
use super::timer::Timer;
use crate::base::time::Moment;
use crate::dependency::Breaker;

impl<B: Borrow<Breaker>> Call<B> {
    /// Runs a blocking body. The bound lets it return a borrow of what it captures.
    #[inline(always)]
    pub fn run_blocking<R>(&mut self, body: impl FnOnce() -> R) -> Result<R, Interrupted> {
        self.attempt.ticket.has_waited = true;
        Ok(self.inside(body))
    }

    /// Waits without blocking.
    #[inline]
    pub fn wait(&mut self) -> Wait<'_, B> {
        Wait { call: self, timer: Timer::Stopped }
    }

    /// Waits by blocking the thread.
    pub fn wait_blocking(&mut self) {
        match &mut self.stage {
            Stage::Pausing { until, .. } => thread::sleep(until.since(Moment::now())),
            Stage::Queued { queued, .. } => {
                let began = Moment::now();
                let mut waker = Some(Waker::from(Arc::new(Unpark(thread::current()))));
                if self
                    .breaker
                    .borrow()
                    .update(began, |it| it.queue.poll(queued.id, &mut waker))
                    .is_pending()
                {
                    let (time, parked) = (queued.until.since(began), Instant::now());
                    thread::park_timeout(time);
                    // A test's paused clock would never come to the end of the wait.
                    if parked.elapsed() >= time && Moment::now() == began {
                        queued.gives_up = began;
                    }
                }
            }
            _ => {}
        }
        self.end_wait();
    }

    /// Runs code that is part of the attempt, so that the guarded calls it makes are nested.
    #[inline(always)]
    pub(crate) fn inside<R>(&mut self, code: impl FnOnce() -> R) -> R {
        let _entered = self.attempt.context.guard();
        code()
    }

    /// Polls the body, and empties `body` once it has ended or run out of time.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn poll_body<F: Future>(
        &mut self,
        mut body: Pin<&mut Option<F>>,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Interrupted>> {
        self.stage = Stage::Running;
        let poll = self.inside(|| {
            let output =
                ready!(body.as_mut().as_pin_mut().expect("polled after it ended").poll(cx));
            body.set(None);
            Poll::Ready(output)
        });
        if let Poll::Ready(output) = poll {
            timer.stop();
            return Poll::Ready(Ok(output));
        }
        let why = ready!(self.poll_time_limit(timer, cx));
        self.drop_body(body);
        Poll::Ready(Err(why))
    }

    /// Follows a `Pending` of the body.
    pub(super) fn poll_time_limit(
        &mut self,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Interrupted> {
        self.suspend();
        let Some((limit, why)) = self.time_limit() else { return Poll::Pending };
        ready!(timer.poll_limit(limit, cx));
        self.stage = Stage::Running;
        Poll::Ready(why)
    }

    /// Drops a body that has not ended. The calls that are dropped with it are still nested.
    #[cfg(feature = "tower")]
    #[inline]
    pub(crate) fn drop_body<F>(&mut self, mut body: Pin<&mut Option<F>>) {
        if body.is_some() {
            self.inside(|| body.set(None));
        }
    }

    pub(crate) fn poll_wait(
        &mut self,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        match self.stage {
            Stage::Pausing { until, .. } => ready!(timer.poll_until(until, cx)),
            Stage::Queued { queued, .. } => {
                let mut waker = Some(cx.waker().clone());
                let poll = self
                    .breaker
                    .borrow()
                    .update(Moment::now(), |it| it.queue.poll(queued.id, &mut waker));
                if poll.is_pending() {
                    ready!(timer.as_mut().poll_until(queued.until, cx));
                }
                timer.stop();
            }
            _ => {}
        }
        self.end_wait();
        Poll::Ready(())
    }

    fn end_wait(&mut self) {
        match &mut self.stage {
            Stage::Queued { is_due, .. } => *is_due = true,
            Stage::Pausing { is_admitted: false, .. } => self.stage = Stage::Idle,
            Stage::Pausing { until, owes_rate: owes_rate @ true, .. } => {
                let now = Moment::now();
                *until = self
                    .breaker
                    .borrow()
                    .update(now, |it| it.rate.as_mut().map_or(now, |it| it.book(now)));
                *owes_rate = false;
                if *until <= now {
                    self.end_wait();
                }
            }
            Stage::Pausing { .. } => {
                self.attempt.started = Moment::now();
                self.start_attempt();
            }
            _ => {}
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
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
