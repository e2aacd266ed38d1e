//! The one place where the classic breaker and the adaptive one differ.

use crate::base::time::Span;
use crate::options::{Config, Opt};

/// Which rules are in force. The numbers are those of the [module's list](super).
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    /// Running calls are watched, and judged against the usual time. Rules 3, 4, 7 to 15 and 30.
    pub(super) watches_calls: bool,
    /// Trials go at a pace whether or not earlier ones have ended, and any answer passes one. Otherwise
    /// each round of trials ends before the next wait begins. Rules 16 and 17.
    pub(super) overlaps_trials: bool,
    /// The breaker decides when to make a trial, as no `open_for` is stated. Rules 20 to 22.
    pub(super) sets_own_pace: bool,
    /// How often in a row a refusal has to cancel the trials before there are twice as many. The classic breaker keeps
    /// to `half_open_calls` until it is plain that those will never end. Rule 23.
    pub(super) cancellations_to_double: u32,
    /// An overloaded dependency gets its traffic back through a ramp. Rules 24 to 28.
    pub(super) ramps: bool,
    /// Outcomes are forgotten after ten idle minutes. Rule 6.
    pub(super) forgets: bool,
    /// Ordinary errors open it only once successes have stopped, as no `failure_rate` is stated. Rule 4.
    pub(super) tolerates_errors: bool,
    /// A short streak of broken streams opens it, as neither `failure_rate` nor `min_calls` is stated. Rule 29.
    pub(super) opens_on_broken_streams: bool,
    /// The option of this name, which every call reads.
    pub(super) slow_call: Option<Span>,
}

impl Rules {
    #[inline]
    pub(super) fn is_slow(&self, took: Span) -> bool {
        self.slow_call.is_some_and(|limit| took > limit)
    }

    pub(super) fn of(config: &Config) -> Self {
        let (is_adaptive, slow_call) = (config.adaptive(), config.slow_call().map(Span::new));
        let tolerates_errors = is_adaptive && !config.states(Opt::FailureRate);
        Self {
            watches_calls: is_adaptive,
            overlaps_trials: is_adaptive,
            sets_own_pace: config.sets_own_pace(),
            cancellations_to_double: if is_adaptive { 1 } else { 3 },
            ramps: is_adaptive,
            forgets: is_adaptive,
            tolerates_errors,
            opens_on_broken_streams: tolerates_errors && !config.states(Opt::MinCalls),
            slow_call,
        }
    }
}
