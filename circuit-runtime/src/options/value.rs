//! An option's value, before and after its rule has checked it.

use std::fmt;
use std::time::Duration;

use crate::base::state::State;

/// Whose calls `rate_limit` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RateScope {
    /// Those of this process.
    Replica,
    /// Those of all replicas of its fleet together. A process that has joined none has the whole rate.
    Fleet,
}

impl RateScope {
    pub(super) const fn as_str(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Fleet => "fleet",
        }
    }
}

/// A value as it was written.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// An integer or a decimal.
    Number(f64),
    /// A string, such as `"1.5s"`, `"25%"` or `"off"`.
    Text(&'a str),
    /// `true` or `false`.
    Switch(bool),
    /// Calls for each period.
    Rate(u32, Duration),
    /// A `Duration`.
    Time(Duration),
}

impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Switch(on) => write!(f, "{on}"),
            Self::Rate(calls, period) => write!(f, "{calls}/{period:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Time(time) => write!(f, "{time:?}"),
        }
    }
}

/// A value that passed its option's rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// The option does not apply.
    Off,
    /// The breaker works the value out from what it has seen.
    Learned,
    /// An expression in the attribute gives the value, for each call.
    PerCall,
    /// `true` or `false`.
    Switch(bool),
    /// The state that a control holds a breaker in.
    Control(State),
    /// Whose calls a rate counts.
    Scope(RateScope),
    /// A percentage.
    Percent(f64),
    /// A whole number.
    Count(u32),
    /// Calls for each period.
    Rate {
        /// The calls.
        calls: u32,
        /// The period, in nanoseconds, which keeps every value in two words.
        nanos: u64,
    },
    /// A duration, in nanoseconds for the same reason.
    Time(u64),
}

impl Value {
    /// Whether a function that states this never uses the policy, whatever the settings say.
    pub(crate) fn means_never(self) -> bool {
        matches!(self, Self::Off | Self::Count(0))
    }

    /// Whether both are durations, and this is the shorter.
    pub(crate) const fn is_shorter_than(self, other: Self) -> bool {
        matches!((self, other), (Self::Time(a), Self::Time(b)) if a < b)
    }

    pub(crate) const fn percent(self) -> Option<f64> {
        match self {
            Self::Percent(percent) => Some(percent),
            _ => None,
        }
    }

    pub(crate) const fn count(self) -> Option<u32> {
        match self {
            Self::Count(count) => Some(count),
            _ => None,
        }
    }

    pub(crate) const fn time(self) -> Option<Duration> {
        match self {
            Self::Time(nanos) => Some(Duration::from_nanos(nanos)),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Control(state) => state.fmt(f),
            Self::Scope(scope) => f.write_str(scope.as_str()),
            Self::Learned => f.write_str("learned"),
            Self::PerCall => f.write_str("per call"),
            Self::Switch(on) => write!(f, "{on}"),
            Self::Percent(percent) => write!(f, "{percent}"),
            Self::Rate { calls, nanos } => Input::Rate(*calls, Duration::from_nanos(*nanos)).fmt(f),
            Self::Count(count) => write!(f, "{count}"),
            Self::Time(nanos) => write!(f, "{:?}", Duration::from_nanos(*nanos)),
        }
    }
}
