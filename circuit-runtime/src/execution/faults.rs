//! What an injected fault does to an attempt, before its body runs.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;

use super::call::{Call, Owner};
use super::verdict::Interrupted;
use crate::base::time::Span;
use crate::base::timer::Timer;
use crate::dependency::inject::Fault;

/// A fault as one attempt meets it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Strike {
    Fail,
    Delay(Span),
}

impl From<Fault> for Strike {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Fail { .. } => Self::Fail,
            Fault::Delay { time, .. } => Self::Delay(Span::new(time)),
        }
    }
}

impl<B: Owner> Call<B> {
    /// Ready with `Ok` once the body may run.
    #[inline]
    pub(super) fn poll_fault(
        &mut self,
        timer: Pin<&mut Timer>,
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
        ready!(timer.poll_until(limit.map_or(until, |it| it.0), cx));
        attempt.strike = None;
        Poll::Ready(limit.map_or(Ok(()), |it| Err(it.1)))
    }

    /// Likewise, for a body that blocks.
    pub(super) fn meet_fault(&mut self) -> Result<(), Interrupted> {
        match self.attempt.as_mut().and_then(|attempt| attempt.strike.take()) {
            Some(Strike::Fail) => return Err(Interrupted::Injected),
            Some(Strike::Delay(time)) => thread::sleep(time.duration()),
            None => {}
        }
        Ok(())
    }
}
