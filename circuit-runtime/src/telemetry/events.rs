//! Transitions, for logs and subscribers.

use std::sync::Arc;
use std::time::SystemTime;

use once_cell::sync::OnceCell;
use tokio::sync::broadcast;

use crate::base::state::State;
use crate::policies::rate::share::Link;

/// How far a subscriber may fall behind before it loses the oldest transitions.
const BACKLOG: usize = 1024;

/// A change of state, from [`subscribe`](crate::subscribe).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transition {
    /// The breaker's name.
    pub name: String,
    /// The key that changed, or `None` for the named breaker itself.
    pub key: Option<String>,
    /// The state that the breaker left.
    pub from: State,
    /// The state that the breaker entered.
    pub to: State,
    /// Why, in words: "12 of the last 20 calls failed".
    pub reason: String,
    /// The last error's message and root cause, in about 200 characters, with each URL cut to its scheme, host and
    /// port. `None` unless errors caused the change and their text is known.
    pub error: Option<String>,
    /// When the state changed.
    pub at: SystemTime,
    /// For a step between open and half-open, the rounds of trials that have failed in this outage.
    pub failed_trials: u64,
}

impl Transition {
    /// Logs the transition. `is_shadow` means that the breaker is only observing, and would have made this change.
    /// `skipped` is the number of transitions just before this one that were not logged.
    pub(crate) fn log(&self, is_shadow: bool, skipped: Option<u32>) {
        let verb = if is_shadow { "would have changed" } else { "changed" };
        // Names and keys are fields and not part of the message, so that subscribers escape them.
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    name = self.name.as_str(),
                    key = self.key.as_deref(),
                    from = self.from.as_str(),
                    to = self.to.as_str(),
                    reason = self.reason.as_str(),
                    error = self.error.as_deref(),
                    failed_trials = Some(self.failed_trials).filter(|&trials| trials > 1),
                    skipped,
                    "circuit breaker {verb} state",
                )
            };
        }
        if self.from.is_tripped() && self.to.is_tripped() {
            // Trials go on for as long as an outage does, so they are left to the summaries.
            log!(debug)
        } else if self.to.refuses_all() {
            log!(warn)
        } else {
            log!(info)
        }
    }
}

/// The subscribers of one registry. The channel is made only when somebody first subscribes.
#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    transitions: OnceCell<broadcast::Sender<Transition>>,
    /// The fleet, which hears what they spend of shared rates.
    pub(crate) fleet: Arc<Link>,
}

impl Subscribers {
    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Transition> {
        self.transitions.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }

    pub(crate) fn send(&self, transition: Transition) {
        if let Some(sender) = self.transitions.get() {
            // An error only means that every subscriber has gone.
            let _ = sender.send(transition);
        }
    }
}
