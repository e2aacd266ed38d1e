//! Options given in ordinary code.

use std::time::Duration;

use super::{Config, ConfigError, Input, Opt, Value, Window};

/// Options that have not been checked yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unchecked(Vec<(Opt, Input<'static>)>);

impl Unchecked {
    /// Sets an option, replacing an earlier value. `None` switches it off.
    pub(crate) fn set(&mut self, option: Opt, input: Option<Input<'static>>) {
        self.0.retain(|(other, _)| *other != option);
        self.0.push((option, input.unwrap_or(Input::Text("off"))));
    }

    pub(crate) fn check(self) -> Result<Vec<(Opt, Value)>, ConfigError> {
        let (stated, problems) = self.sort_out();
        ConfigError::check(problems).map(|()| stated)
    }

    /// The values that are in range, and what is wrong with the others.
    pub(crate) fn sort_out(&self) -> (Vec<(Opt, Value)>, Vec<String>) {
        let mut stated: Vec<(Opt, Value)> = Vec::new();
        let mut problems: Vec<String> = Vec::new();
        for &(option, input) in &self.0 {
            match option.check(input) {
                Ok(value) => stated.push((option, value)),
                Err(remedy) => problems.push(format!("{} = {input}: {remedy}", option.name())),
            }
        }
        (stated, problems)
    }
}

/// Builds a [`Config`]. An option that can be off takes `None` for that.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigBuilder {
    unchecked: Unchecked,
}

impl ConfigBuilder {
    /// Notices hangs, paces trials, and ramps up after a relapse. Default: on.
    pub fn adaptive(self, on: bool) -> Self {
        self.set(Opt::Adaptive, Some(Input::Switch(on)))
    }

    /// Opens at this percentage of failures or more, from 1 to 100.
    ///
    /// Default: timeouts and slow failures open it at 50%, and other errors only once successes have
    /// stopped. For the classic breaker it is 50.
    pub fn failure_rate(self, percent: f64) -> Self {
        self.set(Opt::FailureRate, Some(Input::Number(percent)))
    }

    /// The outcomes that rates are worked out over. Default: the last 100 calls.
    pub fn window(self, window: Window) -> Self {
        self.set(Opt::Window, Some(window.input()))
    }

    /// Outcomes needed before a rate counts; a full count window is always enough. Default: 20.
    pub fn min_calls(self, calls: u32) -> Self {
        self.count(Opt::MinCalls, Some(calls))
    }

    /// Also opens on this many failures in a row, and on any failed trial. Default: off.
    pub fn consecutive_failures(self, failures: impl Into<Option<u32>>) -> Self {
        self.count(Opt::ConsecutiveFailures, failures.into())
    }

    /// A call that takes longer is slow, whether or not it fails. Default: off.
    pub fn slow_call(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::SlowCall, time.into())
    }

    /// Opens at this percentage of slow calls or more. Needs `slow_call`. Default: 50.
    pub fn slow_call_rate(self, percent: f64) -> Self {
        self.set(Opt::SlowCallRate, Some(Input::Number(percent)))
    }

    /// A call that its caller drops after this long is a failure. Default: learned.
    pub fn abandoned_after(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::AbandonedAfter, time.into())
    }

    /// The time between trials. Default: 0.5 s, doubling up to 2 to 4 s. For the classic breaker it
    /// is 1 s, doubling up to 6 s.
    pub fn open_for(self, time: Duration) -> Self {
        self.time(Opt::OpenFor, Some(time))
    }

    /// Doubles that time while trials fail, with jitter, up to this. Default: off if `open_for` is set.
    pub fn max_open_for(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::MaxOpenFor, time.into())
    }

    /// Trial calls that decide on recovery. Default: 1. For the classic breaker it is 3, or
    /// `min_calls` if that is smaller.
    pub fn half_open_calls(self, calls: u32) -> Self {
        self.count(Opt::HalfOpenCalls, Some(calls))
    }

    /// Calls allowed in flight; more are refused, or queue for `max_wait`. Default: off.
    pub fn max_concurrent(self, calls: impl Into<Option<u32>>) -> Self {
        self.count(Opt::MaxConcurrent, calls.into())
    }

    /// Calls allowed in flight over all keys; more are refused at once. Default: off.
    pub fn max_concurrent_total(self, calls: impl Into<Option<u32>>) -> Self {
        self.count(Opt::MaxConcurrentTotal, calls.into())
    }

    /// Allows this many calls to begin in any period of this length, for each key. Default: off.
    pub fn rate_limit(self, calls: u32, period: Duration) -> Self {
        self.set(Opt::RateLimit, Some(Input::Rate(calls, period)))
    }

    /// Whose calls `rate_limit` counts. Default: those of this replica.
    pub fn rate_scope(self, scope: super::RateScope) -> Self {
        self.set(Opt::RateScope, Some(Input::Text(scope.as_str())))
    }

    /// How long a call may queue, in order, for the rate limit or for a slot. Default: off.
    pub fn max_wait(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::MaxWait, time.into())
    }

    /// When answers keep asking for a wait, stays open that long, up to this. Default: 60 s.
    pub fn max_pause(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::MaxPause, time.into())
    }

    /// Allows retries up to this percentage of calls, over a small reserve. Default: 20.
    pub fn retry_budget(self, percent: impl Into<Option<f64>>) -> Self {
        self.set(Opt::RetryBudget, percent.into().map(Input::Number))
    }

    /// The number of keys at which idle ones are forgotten. Default: 10,000.
    pub fn max_keys(self, keys: u32) -> Self {
        self.count(Opt::MaxKeys, Some(keys))
    }

    /// Checks the options.
    ///
    /// # Errors
    ///
    /// Names every option that is out of range, with what to write instead.
    pub fn build(self) -> Result<Config, ConfigError> {
        let mut config = Config::default();
        for (option, value) in self.unchecked.check()? {
            config.values[option.slot()] = Some(value);
        }
        let problems = config.mismatches().map(|(.., remedy)| remedy);
        ConfigError::check(problems.collect())?;
        Ok(config)
    }

    fn count(self, option: Opt, count: Option<u32>) -> Self {
        self.set(option, count.map(f64::from).map(Input::Number))
    }

    fn time(self, option: Opt, time: Option<Duration>) -> Self {
        self.set(option, time.map(Input::Time))
    }

    fn set(mut self, option: Opt, input: Option<Input<'static>>) -> Self {
        self.unchecked.set(option, input);
        self
    }
}
