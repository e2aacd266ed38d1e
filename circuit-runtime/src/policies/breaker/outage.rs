//! What opened a breaker, kept across failed trials until it closes.

use super::window::Counts;
use super::{Machine, Phase};
use crate::base::reason::Reason;
use crate::base::time::Moment;

/// The first opening of an outage.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "admin"), allow(dead_code))]
pub(crate) struct Onset {
    pub(crate) at: Moment,
    pub(crate) reason: Reason,
    pub(crate) counts: Counts,
}

impl Machine {
    #[cfg(feature = "admin")]
    pub(crate) fn onset(&self) -> Option<Onset> {
        self.onset.as_deref().copied()
    }

    /// The shares of failed and of slow calls: those that opened it, until it has recovered.
    pub(crate) fn ratios(&self) -> [f64; 2] {
        match (&self.phase, &self.onset) {
            (Phase::Open { .. } | Phase::HalfOpen(_), Some(onset)) => onset.counts.ratios(),
            _ => self.counts().ratios(),
        }
    }

    /// Follows a change of phase, while the window still holds what led to it.
    pub(super) fn note_outage(&mut self, reason: Reason, at: Moment) {
        if !matches!(self.phase, Phase::Open { .. } | Phase::HalfOpen(_) | Phase::ForcedOpen) {
            self.onset = None;
        } else if self.onset.is_none() {
            let window = self.window.counts();
            // A ramp opens on its last round, which the reason describes and the window does not.
            let counts = match reason {
                Reason::Failures { failed, calls, .. } if calls != window.calls => {
                    Counts { calls, failed, slow: 0 }
                }
                Reason::SlowCalls { slow, calls } if calls != window.calls => {
                    Counts { calls, failed: 0, slow }
                }
                _ => window,
            };
            self.onset = Some(Box::new(Onset { at, reason, counts }));
        }
    }
}
