//! One attempt, from admission to its outcome. Every way of calling goes through here.

mod entry;
mod nesting;
mod progress;

use std::borrow::Borrow;

use crate::dependency::Breaker;
use crate::policies::breaker::{Refusal, Role};
#[cfg(feature = "tower")]
pub(crate) use entry::count_refusal;
use entry::{Entry, Extras};
pub use progress::Watch;
use progress::{Progress, Stage};

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Success,
    Failure,
    Timeout,
    Ignored,
    /// By its caller. How long it had run decides whether that is a failure.
    Dropped,
}

/// One attempt at a call. Once admitted it is accounted for exactly once, however it ends.
///
/// It is made empty and filled in where it stands, because moving it would cost as much as all
/// the rest of a healthy call.
#[derive(Debug)]
pub struct Attempt<B: Borrow<Breaker>> {
    breaker: B,
    entry: Entry,
}

impl<B: Borrow<Breaker>> Attempt<B> {
    /// An attempt that has not asked for admission yet.
    #[inline]
    pub fn new(breaker: B) -> Self {
        Self { breaker, entry: Entry { progress: Progress::IDLE, extras: None } }
    }

    /// Asks the breaker for admission. Calls made from then on are nested in this one.
    #[inline(always)]
    pub fn admit(&mut self) -> Result<(), Refusal> {
        self.entry.admit(self.breaker.borrow())
    }

    /// Runs a blocking body. The bound lets it return a borrow of what it captures.
    #[inline]
    pub fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        body()
    }

    /// Runs an async body.
    #[inline]
    pub fn watch<F: Future>(&mut self, body: F) -> Watch<'_, F> {
        Watch::new(&mut self.entry.progress, body)
    }

    #[inline]
    pub(crate) fn breaker(&self) -> &Breaker {
        self.breaker.borrow()
    }

    /// Gives an admitted attempt to its caller to keep. If it is nested it may now outlive the
    /// attempt whose concurrency place it shares, so it is counted by itself as well.
    pub(crate) fn hand_over(&mut self) {
        self.entry.progress.suspend();
        if let Some(extras @ Extras { nested: true, .. }) = &mut self.entry.extras {
            extras.counted = self.breaker.borrow().circuit().force_place();
        }
    }

    /// Resumes an attempt that was handed over. Polled where it began, it shares the place again.
    #[cfg(feature = "tower")]
    pub(crate) fn take_back(&mut self) {
        let circuit = self.breaker.borrow().circuit();
        if let Some(extras @ Extras { nested: true, counted: true, .. }) = &mut self.entry.extras
            && nesting::enclosing(circuit).is_some()
        {
            extras.counted = false;
            circuit.free_place();
        }
        self.entry.progress.resume();
    }

    pub(crate) fn progress(&mut self) -> &mut Progress {
        &mut self.entry.progress
    }

    #[inline]
    pub(crate) fn is_trial(&self) -> bool {
        self.entry.extras.as_ref().is_some_and(|extras| extras.role != Role::Ordinary)
    }

    #[inline(always)]
    pub(crate) fn end(&mut self, outcome: Outcome) {
        let breaker = self.breaker.borrow();
        self.entry.progress.leave(Stage::Idle);
        if outcome != Outcome::Success || !self.entry.succeed_plainly(breaker) {
            self.entry.end(breaker, outcome);
        }
    }
}

impl<B: Borrow<Breaker>> Drop for Attempt<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.entry.progress.stage != Stage::Idle {
            self.entry.end_unfinished(self.breaker.borrow());
        }
    }
}
