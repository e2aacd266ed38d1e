//! The options and predicates of a policy.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Policy, PolicyRules};
use crate::execution::Predicates;
use crate::integrations::function_options::{FunctionOptions, option_methods};
use crate::options::{ConfigError, Opt};

/// Builds a [`Policy`].
#[must_use]
pub struct PolicyBuilder<T, E, const TIMED: bool = false> {
    options: FunctionOptions,
    pub(super) rules: PolicyRules<T, E>,
    is_low: bool,
}

impl<T, E> Policy<T, E> {
    /// Starts with no timeout and no retries, counting every `Err` as a failure.
    pub fn builder() -> PolicyBuilder<T, E> {
        PolicyBuilder {
            options: FunctionOptions::default(),
            rules: PolicyRules::NONE,
            is_low: false,
        }
    }
}

impl<T, E, const TIMED: bool> PolicyBuilder<T, E, TIMED> {
    /// Drops an attempt that takes longer than `time`, and counts it as a failure. `None` means no timeout.
    pub fn timeout(mut self, time: impl Into<Option<Duration>>) -> PolicyBuilder<T, E, true> {
        self.options.set_time(Opt::Timeout, time.into());
        self.timed()
    }

    /// Limits the time of a whole call, including all its attempts, backoffs and other waits. `None` means no
    /// deadline.
    pub fn deadline(mut self, time: impl Into<Option<Duration>>) -> PolicyBuilder<T, E, true> {
        self.options.set_time(Opt::Deadline, time.into());
        self.timed()
    }

    /// How many further attempts a call may make after its first attempt fails. Default: none.
    pub fn retries(mut self, retries: u32) -> Self {
        self.options.set_retries(retries);
        self
    }

    /// Whether calls through this policy give way to ordinary calls, as calls inside
    /// [`low_priority`](crate::low_priority) do.
    pub fn low_priority(mut self, is_low: bool) -> Self {
        self.is_low = is_low;
        self
    }

    option_methods!(backoffs, wait_while_open);
    option_methods!(hedge_after -> PolicyBuilder<T, E, true>, Self::timed);

    fn timed(self) -> PolicyBuilder<T, E, true> {
        PolicyBuilder { options: self.options, rules: self.rules, is_low: self.is_low }
    }

    option_methods!(predicates for T, E => Self);

    fn with_predicates(mut self, edit: impl FnOnce(&mut Predicates<T, E>)) -> Self {
        edit(&mut self.rules.predicates);
        self
    }

    /// Checks the options.
    ///
    /// # Errors
    ///
    /// Names every option that is out of range or lacks one that it needs, with what to write instead.
    pub fn build(self) -> Result<Policy<T, E, TIMED>, ConfigError> {
        self.options.check()?;
        Ok(Policy { options: self.options, rules: self.rules, is_low: self.is_low })
    }
}

impl<T, E, const TIMED: bool> fmt::Debug for PolicyBuilder<T, E, TIMED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
