//! The one place where the classic breaker and the adaptive one differ.

use crate::base::time::Span;
use crate::options::{Config, Opt};

/// Which rules are in force. The numbers are those of the [module's list](super).
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    /// Running calls are watched, and judged against the usual time. Rules 3, 4 and 7 to 15.
    pub(super) watches_calls: bool,
    /// Trials go at a pace whether or not earlier ones have ended, and any answer passes one. Otherwise
    /// each round of trials ends before the next wait begins. Rules 16, 17 and 20.
    pub(super) overlaps_trials: bool,
    /// An overloaded dependency gets its traffic back through a ramp. Rules 21 to 25.
    pub(super) ramps: bool,
    /// Outcomes are forgotten after ten idle minutes. Rule 6.
    pub(super) forgets: bool,
    /// Ordinary errors open it only once successes have stopped, as no `failure_rate` is stated. Rule 4.
    pub(super) tolerates_errors: bool,
    /// A short streak of broken streams opens it, as neither `failure_rate` nor `min_calls` is stated. Rule 26.
    pub(super) opens_on_broken_streams: bool,
    /// The option of this name, which every call reads.
    pub(super) slow_call: Option<Span>,
}

impl Rules {
    pub(super) fn of(config: &Config) -> Self {
        let (is_adaptive, slow_call) = (config.adaptive(), config.slow_call().map(Span::new));
        let tolerates_errors = is_adaptive && !config.states(Opt::FailureRate);
        Self {
            watches_calls: is_adaptive,
            overlaps_trials: is_adaptive,
            ramps: is_adaptive,
            forgets: is_adaptive,
            tolerates_errors,
            opens_on_broken_streams: tolerates_errors && !config.states(Opt::MinCalls),
            slow_call,
        }
    }
}
