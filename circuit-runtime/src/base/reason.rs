//! Why a breaker is in its state.

use std::fmt;

use super::state::Control;
use super::time::Span;

/// The ways in which a number of calls failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Causes {
    pub(crate) error: bool,
    pub(crate) timeout: bool,
    pub(crate) abandoned: bool,
}

impl Causes {
    pub(crate) fn and(self, newer: Self) -> Self {
        Self {
            error: self.error || newer.error,
            timeout: self.timeout || newer.timeout,
            abandoned: self.abandoned || newer.abandoned,
        }
    }

    fn describe(self, f: &mut fmt::Formatter<'_>, calls: fmt::Arguments<'_>) -> fmt::Result {
        let ways = [self.error.then_some("failed"), self.timeout.then_some("timed out")];
        match (ways.into_iter().flatten().collect::<Vec<_>>().join(" or ").as_str(), self.abandoned)
        {
            ("", true) => write!(f, "callers gave up on {calls}"),
            ("", false) => write!(f, "{calls} failed"),
            (ways, true) => write!(f, "{calls} {ways}, or callers gave up on them"),
            (ways, false) => write!(f, "{calls} {ways}"),
        }
    }
}

struct Seconds(Span);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} s", (self.0.seconds() * 10.0).round() / 10.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "fleet"), allow(dead_code))]
pub(crate) enum Reason {
    Created,
    Failures {
        failed: u64,
        calls: u64,
        causes: Causes,
    },
    /// A failure that is in no window, as while the breaker is bypassed.
    Failure,
    SlowCalls {
        slow: u64,
        calls: u64,
    },
    Streak(u32, Causes),
    Silence {
        calls: u32,
    },
    Stuck {
        stuck: u32,
        calls: u32,
        after: Span,
    },
    TrialFailed(Causes),
    TrialOverdue(Span),
    WaitOver,
    /// A call that would have been refused is a trial.
    Drawn,
    Recovered {
        passed: u64,
        calls: u64,
    },
    Outlived,
    /// A call that was taken for hung, after this long.
    Answered(Span),
    /// The server asked for no calls for this long.
    Paused(Span),
    Manual(Control),
    /// A control from the fleet, with the stamp of its order.
    Ordered(Control, u64),
    /// The fleet's control has run its time.
    Expired,
    Borrowed {
        failing: u32,
        voters: u32,
    },
}

impl Reason {
    /// The stamp of the fleet's order that holds the breaker, if one does.
    pub(crate) fn order(self) -> Option<u64> {
        match self {
            Self::Ordered(_, stamp) => Some(stamp),
            _ => None,
        }
    }

    /// Whether a person or the fleet has caused it.
    #[cfg(feature = "inject")]
    pub(crate) fn is_a_control(self) -> bool {
        matches!(self, Self::Manual(_)) || self.order().is_some()
    }

    /// Whether calls that returned an error are among its grounds.
    pub(crate) fn involves_errors(self) -> bool {
        match self {
            Self::Failures { causes, .. } | Self::Streak(_, causes) | Self::TrialFailed(causes) => {
                causes.error
            }
            Self::Paused(_) => true,
            _ => false,
        }
    }

    /// Whether calls that timed out are among its evidence.
    pub(crate) fn involves_timeouts(self) -> bool {
        matches!(
            self,
            Self::Failures { causes, .. } | Self::Streak(_, causes) | Self::TrialFailed(causes) if causes.timeout
        )
    }

    /// The calls that it takes for hung, if it is a hang.
    pub(crate) fn hung_calls(self) -> Option<u32> {
        match self {
            Self::Silence { calls } | Self::Stuck { stuck: calls, .. } => Some(calls),
            _ => None,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Created => f.write_str("no change since it was created"),
            Self::Failures { failed, calls, causes } => {
                causes.describe(f, format_args!("{failed} of the last {calls} calls"))
            }
            Self::Failure => f.write_str("a call failed"),
            Self::SlowCalls { slow, calls } => {
                write!(f, "{slow} of the last {calls} calls were slow")
            }
            Self::Streak(failed, causes) => {
                causes.describe(f, format_args!("{failed} calls in a row"))
            }
            Self::TrialFailed(causes) => causes.describe(f, format_args!("a trial call")),
            Self::Silence { calls } => write!(f, "{calls} calls in a row got no answer in time"),
            Self::Stuck { stuck, calls, after } => {
                write!(f, "{stuck} of {calls} calls have not ended after {}", Seconds(after))
            }
            Self::TrialOverdue(limit) => {
                write!(f, "a trial call was overdue after {}", Seconds(limit))
            }
            Self::Outlived => f.write_str("a trial call has outlived the failures"),
            Self::Answered(time) => {
                write!(f, "an overdue call was answered after {}", Seconds(time))
            }
            Self::Recovered { calls: 1, .. } => f.write_str("a trial call succeeded"),
            Self::WaitOver => f.write_str("the wait is over"),
            Self::Drawn => f.write_str("a further call is tried"),
            Self::Recovered { passed, calls } => {
                write!(f, "{passed} of {calls} trial calls succeeded")
            }
            Self::Paused(time) => write!(f, "the server asked for a pause of {}", Seconds(time)),
            Self::Manual(Control::ForceOpen) => f.write_str("forced open manually"),
            Self::Manual(Control::Bypass) => f.write_str("bypassed manually"),
            Self::Manual(Control::ObserveOnly) => f.write_str("set to observe only manually"),
            Self::Manual(Control::Reset) => f.write_str("reset manually"),
            Self::Ordered(control, _) => Self::Manual(control).fmt(f),
            Self::Expired => f.write_str("its control expired"),
            Self::Borrowed { failing, voters } => {
                write!(f, "{failing} of {voters} replicas with traffic have opened")
            }
        }
    }
}
