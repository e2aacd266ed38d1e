//! What an injected fault does to an attempt, before its body runs.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::{Duration, Instant};

use super::call::{Call, Owner};
use super::strike::Strike;
use super::verdict::Interrupted;
use crate::base::time::Moment;
use crate::base::timer::Timer;

/// How often a delayed blocking attempt checks whether its fault has been stopped.
const LOOK: Duration = Duration::from_millis(10);

impl<B: Owner> Call<B> {
    /// Ready with `Ok` once the body may run.
    #[inline]
    pub(super) fn poll_fault(
        &mut self,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Interrupted>> {
        let Some(attempt) = &mut self.attempt else { return Poll::Ready(Ok(())) };
        let until = match attempt.strike {
            None => return Poll::Ready(Ok(())),
            Some(Strike::Fail) => return Poll::Ready(Err(Interrupted::Injected)),
            Some(Strike::Delay(time)) => attempt.started.after(time),
        };
        let limit =
            Some(attempt.time_limit()).filter(|it| self.plan.is_safe_to_drop() && it.0 < until);
        attempt.suspend();
        let waiter = (cx.waker(), std::ptr::from_ref(&*timer).addr());
        if self.breaker.borrow().is_delay_stopped((attempt.started, until), Some(waiter)) {
            timer.as_mut().stop();
            attempt.strike = None;
            return Poll::Ready(Ok(()));
        }
        ready!(timer.poll_until(limit.map_or(until, |it| it.0), cx));
        attempt.strike = None;
        Poll::Ready(limit.map_or(Ok(()), |it| Err(it.1)))
    }

    /// Applies the fault before a body is made, since making a body may already start its work. Gives `Some` if the
    /// fault ends the attempt. A hedge has to start on time, so in a call that `races` a delay is left until the
    /// body is polled.
    #[inline]
    pub(super) fn poll_fault_first(
        &mut self,
        races: bool,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Interrupted>> {
        match self.attempt.as_ref().and_then(|it| it.strike) {
            Some(Strike::Delay(_)) if races => Poll::Ready(None),
            _ => self.poll_fault(timer, cx).map(Result::err),
        }
    }

    /// Like [`Self::poll_fault`], for a body that blocks.
    pub(super) fn meet_fault(&mut self) -> Result<(), Interrupted> {
        let Some(attempt) = &mut self.attempt else { return Ok(()) };
        match attempt.strike {
            Some(Strike::Fail) => return Err(Interrupted::Injected),
            Some(Strike::Delay(time)) => {
                attempt.strike = None;
                let (began, slept) = (Moment::now(), Instant::now());
                while let Some(left) = time.duration().checked_sub(slept.elapsed())
                    && !self.breaker.borrow().is_delay_stopped((began, began.after(time)), None)
                {
                    thread::sleep(left.min(LOOK));
                }
            }
            None => {}
        }
        Ok(())
    }
}
