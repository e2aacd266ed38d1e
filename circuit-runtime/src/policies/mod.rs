//! The rules, a folder for each policy. They hold no lock, read no clock and report nothing.

pub(crate) mod breaker;
pub(crate) mod concurrency;
pub(crate) mod retry;

use std::sync::Arc;

use crate::base::time::Moment;
use crate::options::Config;
use breaker::Machine;
use concurrency::Places;

/// What the policies remember for one name or key.
#[derive(Debug)]
pub(crate) struct Policies {
    pub(crate) breaker: Machine,
    pub(crate) places: Places,
}

impl Policies {
    pub(crate) fn new(config: Arc<Config>, now: Moment) -> Self {
        Self { breaker: Machine::new(config, now), places: Places::default() }
    }

    /// Whether a call can be admitted without asking any of them.
    pub(crate) fn admit_every_call(&self) -> bool {
        self.breaker.admits_every_call() && self.breaker.config.max_concurrent().is_none()
    }
}
