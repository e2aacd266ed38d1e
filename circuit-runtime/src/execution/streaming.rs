//! An attempt that goes on after its body has answered, for as long as the answer is being read.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::attempt::Attempt;
use super::call::{Call, Owner};
use super::plan::Plan;
use super::timer::Timer;
use super::verdict::Verdict;
use crate::base::error::{CircuitError, CircuitErrorKind};
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::options::Stated;
use crate::policies::breaker::Outcome;

/// A recovering breaker takes a stream for a success once it has done well for this long.
const PROOF: Duration = Duration::from_secs(1);

impl<B: Owner> Call<B> {
    /// Keeps a successful attempt open for [`Self::hand_to_stream`].
    #[inline]
    pub fn expect_stream(&mut self) {
        self.schedule.streams = true;
    }

    /// Lets `attach` give the attempt to the stream that it answered with, if it did.
    pub fn hand_to_stream<T, E>(
        &mut self,
        verdict: Verdict<T, E>,
        stated: &Stated,
        attach: impl FnOnce(T, StreamGuard) -> T,
    ) -> Verdict<T, E> {
        match verdict {
            Verdict::Passed(Ok(stream)) => {
                Verdict::Passed(Ok(attach(stream, self.stream_guard(stated))))
            }
            other => other,
        }
    }

    /// The guard does nothing unless an attempt has just been kept open.
    pub(crate) fn stream_guard(&mut self, stated: &Stated) -> StreamGuard {
        let Some(attempt) = self.attempt.take() else { return StreamGuard::default() };
        let now = Moment::now();
        let (attempt, is_awaited) = attempt.into_stream(now);
        StreamGuard(Some(Box::new(Open {
            took: now.since(attempt.started),
            idle_timeout: Plan::idle_timeout(&attempt.breaker, stated),
            attempt,
            passes_at: is_awaited.then(|| now.plus(PROOF)),
            silent_since: None,
            is_bounded: false,
            timer: None,
        })))
    }
}

struct Open {
    attempt: Attempt<Breaker>,
    /// The time to open, which stands for the attempt's duration however long the stream runs.
    took: Duration,
    idle_timeout: Option<Span>,
    passes_at: Option<Moment>,
    /// Since when the reader has been waiting. A slow reader is not a silent stream.
    silent_since: Option<Moment>,
    is_bounded: bool,
    timer: Option<Pin<Box<Timer>>>,
}

impl Open {
    fn pass_if_due(&mut self) {
        if self.passes_at.take_if(|moment| *moment <= Moment::now()).is_some() {
            let now = Moment::now();
            self.attempt.pass_early((now.minus(self.took), now));
        }
    }

    fn timer(&mut self) -> Pin<&mut Timer> {
        self.timer.get_or_insert_with(|| Box::pin(Timer::Stopped)).as_mut()
    }
}

/// Holds a stream's slot until the stream ends or is dropped.
#[derive(Default)]
pub struct StreamGuard(Option<Box<Open>>);

impl StreamGuard {
    /// Marks an answer of known length. One that is dropped unread was a success, and one whose
    /// reader gave up waiting for the rest is a dropped call.
    #[cfg(feature = "http")]
    pub(crate) fn set_bounded(&mut self) {
        self.0.iter_mut().for_each(|open| open.is_bounded = true);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn note_item(&mut self) {
        let Some(open) = &mut self.0 else { return };
        open.silent_since = None;
        open.timer.iter_mut().for_each(|timer| timer.as_mut().stop());
        open.pass_if_due();
    }

    /// Follows a `Pending` of the stream. Ready, with the error to give, if it has been silent for
    /// too long.
    pub(crate) fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<CircuitError> {
        let Some(open) = &mut self.0 else { return Poll::Pending };
        let since = *open.silent_since.get_or_insert_with(Moment::now);
        let Some(limit) = open.idle_timeout else {
            if let Some(moment) = open.passes_at {
                ready!(open.timer().poll_until(moment, cx));
                open.pass_if_due();
            }
            return Poll::Pending;
        };
        ready!(open.timer().poll_limit(since.after(limit), cx));
        let error = open.attempt.breaker.error(CircuitErrorKind::TimedOut, None);
        self.end(Outcome::Timeout);
        Poll::Ready(error)
    }

    /// Only the first outcome counts.
    pub(crate) fn end(&mut self, outcome: Outcome) {
        let Some(mut open) = self.0.take() else { return };
        let now = Moment::now();
        let since = open.silent_since.filter(|_| outcome == Outcome::Dropped);
        open.attempt.started = since.unwrap_or(now).minus(open.took);
        open.attempt.finish(outcome);
    }
}

impl Drop for StreamGuard {
    fn drop(&mut self) {
        let Some(open) = &self.0 else { return };
        self.end(match open.silent_since {
            Some(_) if open.is_bounded => Outcome::Dropped,
            // Where every reader leaves, no trial would ever pass otherwise.
            _ if open.is_bounded || open.passes_at.is_some() => Outcome::Success,
            _ => Outcome::Left,
        });
    }
}

impl fmt::Debug for StreamGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamGuard")
            .field(&self.0.as_ref().map(|open| &open.attempt.breaker))
            .finish()
    }
}
