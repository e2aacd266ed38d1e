//! Why a breaker is in its state.

use std::fmt;
use std::time::Duration;

use super::state::Control;
use super::time::Span;

/// The ways in which a number of calls failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Causes {
    pub(crate) error: bool,
    pub(crate) timeout: bool,
    pub(crate) abandoned: bool,
    /// With the limit that they passed.
    pub(crate) overdue: Option<Span>,
}

impl Causes {
    pub(crate) fn and(self, newer: Self) -> Self {
        Self {
            error: self.error || newer.error,
            timeout: self.timeout || newer.timeout,
            abandoned: self.abandoned || newer.abandoned,
            overdue: newer.overdue.or(self.overdue),
        }
    }

    fn describe(
        self,
        f: &mut fmt::Formatter<'_>,
        calls: fmt::Arguments<'_>,
        be: &str,
    ) -> fmt::Result {
        let overdue =
            self.overdue.map(|limit| format!("{be} overdue after {}", Seconds(limit.duration())));
        let ways = [
            self.error.then_some("failed"),
            self.timeout.then_some("timed out"),
            overdue.as_deref(),
        ];
        match (ways.into_iter().flatten().collect::<Vec<_>>().join(" or ").as_str(), self.abandoned)
        {
            ("", true) => write!(f, "callers gave up on {calls}"),
            ("", false) => write!(f, "{calls} failed"),
            (ways, true) => write!(f, "{calls} {ways}, or callers gave up on them"),
            (ways, false) => write!(f, "{calls} {ways}"),
        }
    }
}

struct Seconds(Duration);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} s", (self.0.as_secs_f64() * 10.0).round() / 10.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Created,
    Failures {
        failed: u64,
        calls: u64,
        causes: Causes,
    },
    SlowCalls {
        slow: u64,
        calls: u64,
    },
    Streak(u32, Causes),
    TrialFailed(Causes),
    WaitOver,
    Recovered {
        passed: u64,
        calls: u64,
    },
    Manual(Control),
    #[cfg(feature = "fleet")]
    Borrowed {
        failing: u32,
        voters: u32,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Created => f.write_str("no change since it was created"),
            Self::Failures { failed, calls, causes } => {
                causes.describe(f, format_args!("{failed} of the last {calls} calls"), "were")
            }
            Self::SlowCalls { slow, calls } => {
                write!(f, "{slow} of the last {calls} calls were slow")
            }
            Self::Streak(failed, causes) => {
                causes.describe(f, format_args!("{failed} calls in a row"), "were")
            }
            Self::TrialFailed(causes) => causes.describe(f, format_args!("a trial call"), "was"),
            Self::WaitOver => f.write_str("the wait is over"),
            Self::Recovered { passed, calls } => {
                write!(f, "{passed} of {calls} trial calls succeeded")
            }
            Self::Manual(Control::ForceOpen) => f.write_str("forced open manually"),
            Self::Manual(Control::Bypass) => f.write_str("bypassed manually"),
            Self::Manual(Control::ObserveOnly) => f.write_str("set to observe only manually"),
            Self::Manual(Control::Reset) => f.write_str("reset manually"),
            #[cfg(feature = "fleet")]
            Self::Borrowed { failing, voters } => {
                write!(f, "{failing} of {voters} replicas with traffic have opened")
            }
        }
    }
}
