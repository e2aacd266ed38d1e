//! The checked options of one breaker.

use std::fmt;
use std::time::Duration;

use super::{ConfigBuilder, Input, Opt, RateScope, Scope, Value};
use crate::base::state::Control;

/// The outcomes over which a breaker works out its rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// The most recent calls. Their number is from 1 to 100,000.
    Calls(u32),
    /// The calls that ended within this time. The time is a whole number of seconds, from 1 s to 1 h.
    Time(Duration),
}

impl Window {
    pub(crate) const fn input(self) -> Input<'static> {
        match self {
            Self::Calls(calls) => Input::Number(calls as f64),
            Self::Time(time) => Input::Time(time),
        }
    }
}

/// The checked options of a breaker. [`ConfigBuilder`] says what each one means.
///
/// ```
/// use circuit_runtime::{Config, Window};
///
/// let config = Config::builder().window(Window::Calls(10)).failure_rate(25.0).build()?;
/// assert_eq!(config.failure_rate(), 25.0);
/// assert_eq!(config.min_calls(), 10);
/// assert!(config.is_failure_rate_stated() && !Config::default().is_failure_rate_stated());
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Config {
    /// `None` where nobody stated the option, so that merging can tell a choice from a default.
    pub(super) values: [Option<Value>; Opt::BREAKER_VALUES],
}

impl Config {
    /// Starts from the defaults.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// Whether the breaker adapts to the dependency, or is the classic one.
    #[inline]
    pub fn adaptive(&self) -> bool {
        matches!(
            self.values[Opt::Adaptive.slot()].unwrap_or(Opt::Adaptive.built_in()),
            Value::Switch(true)
        )
    }

    /// The percentage of failures that opens the breaker. If the option was not set, an adaptive breaker applies
    /// this percentage to timeouts and slow failures, but to other errors only once successes have stopped.
    pub fn failure_rate(&self) -> f64 {
        self.given(Opt::FailureRate).percent().unwrap_or_default()
    }

    /// Whether `failure_rate` was set, and so counts every error.
    pub fn is_failure_rate_stated(&self) -> bool {
        self.states(Opt::FailureRate)
    }

    /// The outcomes that rates are worked out over.
    pub fn window(&self) -> Window {
        match self.given(Opt::Window) {
            Value::Time(nanos) => Window::Time(Duration::from_nanos(nanos)),
            calls => Window::Calls(calls.count().unwrap_or_default()),
        }
    }

    /// How many outcomes the window must hold before a rate can open the breaker. If the window is a number of
    /// calls, this is never more than that number.
    pub fn min_calls(&self) -> u32 {
        let wanted: u32 = self.given(Opt::MinCalls).count().unwrap_or_default();
        match self.window() {
            Window::Calls(size) => wanted.min(size),
            Window::Time(_) => wanted,
        }
    }

    /// The failures in a row that open the breaker.
    pub fn consecutive_failures(&self) -> Option<u32> {
        self.given(Opt::ConsecutiveFailures).count()
    }

    /// The time beyond which a call is slow.
    #[inline]
    pub fn slow_call(&self) -> Option<Duration> {
        self.given(Opt::SlowCall).time()
    }

    /// The percentage of slow calls that opens the breaker.
    pub fn slow_call_rate(&self) -> f64 {
        self.given(Opt::SlowCallRate).percent().unwrap_or_default()
    }

    /// The time after which a call that its caller drops counts as a failure. If the option was not set, an
    /// adaptive breaker uses this value only until a call has succeeded, and then uses a time that it has learned.
    pub fn abandoned_after(&self) -> Option<Duration> {
        self.given(Opt::AbandonedAfter).time()
    }

    /// How long the breaker waits after opening before its first trial. If the option was not set, an adaptive
    /// breaker chooses its own waits instead.
    pub fn open_for(&self) -> Duration {
        self.given(Opt::OpenFor).time().unwrap_or_default()
    }

    /// Whether the breaker, and not the user, decides how often to make a trial.
    pub(crate) fn sets_own_pace(&self) -> bool {
        self.adaptive() && !self.states(Opt::OpenFor)
    }

    /// The longest wait between trials, as the wait doubles while trials fail. If the option was not set, an
    /// adaptive breaker chooses its own limit instead. `None` if the wait does not grow.
    pub fn max_open_for(&self) -> Option<Duration> {
        let is_fixed = self.states(Opt::OpenFor) && !self.states(Opt::MaxOpenFor);
        self.given(Opt::MaxOpenFor).time().filter(|_| !is_fixed)
    }

    /// The trial calls that decide on recovery.
    pub fn half_open_calls(&self) -> u32 {
        let calls: u32 = self.given(Opt::HalfOpenCalls).count().unwrap_or_default();
        if self.states(Opt::HalfOpenCalls) { calls } else { calls.min(self.min_calls()) }
    }

    /// The limit on calls in flight.
    pub fn max_concurrent(&self) -> Option<u32> {
        self.given(Opt::MaxConcurrent).count()
    }

    /// The limit on calls in flight over all keys.
    pub fn max_concurrent_total(&self) -> Option<u32> {
        self.given(Opt::MaxConcurrentTotal).count()
    }

    pub(crate) fn control(&self) -> Option<Control> {
        if let Value::Control(state) = self.given(Opt::Control) {
            Control::behind(state)
        } else {
            None
        }
    }

    /// The rate limit: how many calls may begin in any period, and the length of that period.
    pub fn rate_limit(&self) -> Option<(u32, Duration)> {
        let Value::Rate { calls, nanos } = self.given(Opt::RateLimit) else { return None };
        Some((calls, Duration::from_nanos(nanos)))
    }

    /// Whose calls the rate limit counts.
    pub fn rate_scope(&self) -> RateScope {
        if let Value::Scope(scope) = self.given(Opt::RateScope) {
            scope
        } else {
            RateScope::Replica
        }
    }

    /// How long a call may queue for the rate limit or for a slot.
    pub fn max_wait(&self) -> Option<Duration> {
        self.given(Opt::MaxWait).time()
    }

    /// The longest that the breaker stays open because the server asks for a wait. The classic breaker makes no
    /// such pause unless this option is set.
    pub fn max_pause(&self) -> Option<Duration> {
        self.given(Opt::MaxPause).time()
    }

    /// The retries that are allowed, as a percentage of calls.
    pub fn retry_budget(&self) -> Option<f64> {
        self.given(Opt::RetryBudget).percent()
    }

    /// The number of keys at which idle ones are forgotten.
    pub fn max_keys(&self) -> u32 {
        self.given(Opt::MaxKeys).count().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn states(&self, option: Opt) -> bool {
        self.values[option.slot()].is_some()
    }

    #[inline]
    fn stated_or_default(&self, option: Opt) -> Value {
        let default = || if self.adaptive() { option.built_in() } else { option.classic() };
        self.values[option.slot()].unwrap_or_else(default)
    }

    /// The stated value or the default. If the default is to learn the value, this gives the classic breaker's
    /// value, which is where learning starts.
    #[inline]
    fn given(&self, option: Opt) -> Value {
        match self.stated_or_default(option) {
            Value::Learned => option.classic(),
            value => value,
        }
    }

    /// The value in force, which for some options depends on others.
    pub(super) fn effective(&self, option: Opt) -> Value {
        match option {
            Opt::MinCalls => Value::Count(self.min_calls()),
            Opt::HalfOpenCalls => Value::Count(self.half_open_calls()),
            Opt::MaxOpenFor if self.max_open_for().is_none() => Value::Off,
            _ => self.stated_or_default(option),
        }
    }

    pub(super) fn stated(&self) -> impl Iterator<Item = (Opt, Value)> {
        Opt::of(Scope::Breaker).filter_map(|option| Some((option, self.values[option.slot()]?)))
    }

    /// Finds options that do not fit together. Each item is the option at fault, the option that it needs or must
    /// not be shorter than, and the remedy.
    pub(super) fn mismatches(&self) -> impl Iterator<Item = (Opt, Opt, String)> {
        self.stated().filter_map(|(option, value)| {
            let is_missing = |needed: &Opt| self.effective(*needed) == Value::Off;
            let is_longer = |floor: &Opt| value.is_shorter_than(self.given(*floor));
            if let Some(needed) = option.needs().filter(is_missing) {
                return Some((option, needed, option.useless_without(needed)));
            }
            let floor = option.at_least().filter(is_longer)?;
            Some((option, floor, option.shorter_than(floor)))
        })
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Config");
        for option in Opt::of(Scope::Breaker) {
            fields.field(option.name(), &format_args!("{}", self.effective(option)));
        }
        fields.finish()
    }
}
