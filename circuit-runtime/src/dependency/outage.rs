//! How long a breaker has been refusing calls, and why it began to.

use std::time::Duration;

use super::Breaker;
use crate::base::time::Moment;
use crate::policies::breaker::Onset;
use crate::policies::breaker::window::Counts;

/// The time since a breaker was last closed, however many trials have failed since.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outage {
    /// How long ago it first opened.
    pub(crate) lasted: Duration,
    /// Why it first opened, in words.
    pub(crate) reason: String,
    /// The outcomes that opened it.
    pub(crate) calls: u64,
    pub(crate) failed: u64,
    pub(crate) slow: u64,
}

impl Breaker {
    /// `Some` while it is open, half-open or forced open, or observes and would be open.
    pub(crate) fn outage(&self) -> Option<Outage> {
        let now = Moment::now();
        let Onset { at, reason, counts } = self.update(now, |it| it.breaker.onset())?;
        let Counts { calls, failed, slow } = counts;
        Some(Outage { lasted: now.since(at), reason: reason.to_string(), calls, failed, slow })
    }
}
