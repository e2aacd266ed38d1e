//! How long a breaker has been refusing calls and why it began to, and the same of its past outages.

mod history;

use std::time::Duration;

use super::Breaker;
use crate::base::time::Moment;
use crate::policies::breaker::Onset;
use crate::policies::breaker::window::Counts;
pub(super) use history::Log;
pub(crate) use history::Logged;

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
        let Onset { at, reason, counts } =
            self.circuit().peek(|machine| machine.journal().onset())?;
        let Counts { calls, failed, slow, .. } = counts;
        Some(Outage {
            lasted: now.since(at),
            reason: self.in_words(reason, at),
            calls,
            failed,
            slow,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Config;

    #[tokio::test(start_paused = true)]
    async fn it_lasts_across_failed_trials_and_ends_with_a_recovery() {
        let breaker = Breaker::new("outage", Config::default());
        let admitted = || std::iter::from_fn(|| breaker.try_acquire().ok());
        assert_eq!(breaker.outage(), None);
        for _ in 0..4 {
            admitted().for_each(|permit| permit.failure());
            tokio::time::advance(Duration::from_secs(10)).await;
        }
        let (lasted, reason) = (Duration::from_secs(40), "20 of the last 20 calls failed".into());
        assert_eq!(
            breaker.outage(),
            Some(Outage { lasted, reason, calls: 20, failed: 20, slow: 0 })
        );
        admitted().take(1).for_each(|permit| permit.success());
        assert_eq!(breaker.outage(), None);
    }
}
