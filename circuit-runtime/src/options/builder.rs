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

/// Builds a [`Config`]. To switch off an option that can be off, pass `None`.
///
/// The *classic breaker*, whose defaults differ, is what `adaptive(false)` gives.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigBuilder {
    unchecked: Unchecked,
}

impl ConfigBuilder {
    /// Whether the breaker adapts to the dependency. An adaptive breaker notices calls that hang, chooses how often
    /// to make trial calls, and lets traffic back gradually after an overload. Default: on.
    pub fn adaptive(self, on: bool) -> Self {
        self.set(Opt::Adaptive, Some(Input::Switch(on)))
    }

    /// Opens the breaker when at least this percentage of the calls in the window have failed. From 1 to 100.
    ///
    /// Default: timeouts and slow failures open the breaker at 50%, and other errors open it only once successes
    /// have stopped. The classic breaker opens at 50% for every kind of failure.
    pub fn failure_rate(self, percent: f64) -> Self {
        self.set(Opt::FailureRate, Some(Input::Number(percent)))
    }

    /// The recent calls over which the failure rate and the slow-call rate are worked out. Default: the last 100
    /// calls.
    pub fn window(self, window: Window) -> Self {
        self.set(Opt::Window, Some(window.input()))
    }

    /// How many outcomes the window must hold before a rate can open the breaker. If the window is a smaller number
    /// of calls, a full window is enough. Default: 20.
    pub fn min_calls(self, calls: u32) -> Self {
        self.count(Opt::MinCalls, Some(calls))
    }

    /// Also opens the breaker when this number of calls fail in a row, and when any trial fails. Default: off.
    pub fn consecutive_failures(self, failures: impl Into<Option<u32>>) -> Self {
        self.count(Opt::ConsecutiveFailures, failures.into())
    }

    /// A call that takes longer than `time` counts as slow, whether or not it fails. Default: off.
    pub fn slow_call(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::SlowCall, time.into())
    }

    /// Opens the breaker when at least this percentage of the calls in the window were slow. Needs `slow_call`.
    /// Default: 50.
    pub fn slow_call_rate(self, percent: f64) -> Self {
        self.set(Opt::SlowCallRate, Some(Input::Number(percent)))
    }

    /// Counts a call as a failure if its caller drops it after it has run for `time`. Otherwise a caller's own
    /// timeout would hide a hang. Default: learned from how long calls take.
    pub fn abandoned_after(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::AbandonedAfter, time.into())
    }

    /// How long an open breaker waits between trial calls. Default: 0.5 s at first, doubling until it is between 2
    /// and 4 s. The classic breaker starts at 1 s, and doubles up to 6 s.
    pub fn open_for(self, time: Duration) -> Self {
        self.time(Opt::OpenFor, Some(time))
    }

    /// While trials keep failing, the wait between them doubles, with jitter, up to `time`. If you set `open_for`
    /// and leave this option out, the wait does not grow.
    pub fn max_open_for(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::MaxOpenFor, time.into())
    }

    /// How many trial calls are admitted together to decide whether the dependency has recovered. Default: 1. The
    /// classic breaker's default is 3, or `min_calls` if that is smaller.
    pub fn half_open_calls(self, calls: u32) -> Self {
        self.count(Opt::HalfOpenCalls, Some(calls))
    }

    /// How many calls may be in flight at once, for each key. A further call is refused, or queues for up to
    /// `max_wait`. Default: off.
    pub fn max_concurrent(self, calls: impl Into<Option<u32>>) -> Self {
        self.count(Opt::MaxConcurrent, calls.into())
    }

    /// How many calls may be in flight at once over all keys together. A further call is refused, or queues for up
    /// to `max_wait`. Default: off.
    pub fn max_concurrent_total(self, calls: impl Into<Option<u32>>) -> Self {
        self.count(Opt::MaxConcurrentTotal, calls.into())
    }

    /// Allows at most `calls` calls to begin in any span of length `period`, for each key. Default: off.
    pub fn rate_limit(self, calls: u32, period: Duration) -> Self {
        self.set(Opt::RateLimit, Some(Input::Rate(calls, period)))
    }

    /// Whether `rate_limit` counts the calls of this replica alone, or of the whole fleet. Default: this replica
    /// alone.
    pub fn rate_scope(self, scope: super::RateScope) -> Self {
        self.set(Opt::RateScope, Some(Input::Text(scope.as_str())))
    }

    /// How long a call may queue when the rate limit or a concurrency limit is reached. Queued calls are admitted
    /// in order. Default: off, so such a call is refused at once.
    pub fn max_wait(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::MaxWait, time.into())
    }

    /// When the server keeps asking for a wait, as with `Retry-After`, the breaker stays open for that wait. This
    /// option is the longest such pause. Default: 60 s, and off for the classic breaker.
    pub fn max_pause(self, time: impl Into<Option<Duration>>) -> Self {
        self.time(Opt::MaxPause, time.into())
    }

    /// Limits retries and hedges to this percentage of calls, so that they cannot multiply the load on a failing
    /// dependency. A small reserve is allowed on top. Default: 20.
    pub fn retry_budget(self, percent: impl Into<Option<f64>>) -> Self {
        self.set(Opt::RetryBudget, percent.into().map(Input::Number))
    }

    /// How many keys the breaker remembers. Beyond that number, idle keys are forgotten. Default: 10,000.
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
