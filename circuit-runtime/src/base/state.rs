//! The states of a breaker, and the controls that a person has over them.

use std::fmt;

/// What a breaker does with calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Admits calls and watches their outcomes.
    Closed,
    /// Refuses calls until its wait is over.
    Open,
    /// Admits only trial calls, whose outcomes close or reopen it.
    HalfOpen,
    /// Refuses every call, until a person says otherwise.
    ForcedOpen,
    /// Admits every call and records nothing, until a person says otherwise.
    Bypassed,
    /// Admits every call and reports what it would have refused, until a person says otherwise.
    ObserveOnly,
}

impl State {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Self; 6] = [
        Self::Closed,
        Self::Open,
        Self::HalfOpen,
        Self::ForcedOpen,
        Self::Bypassed,
        Self::ObserveOnly,
    ];

    /// The state as metrics and logs spell it, such as `half_open`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
            Self::ForcedOpen => "forced_open",
            Self::Bypassed => "bypassed",
            Self::ObserveOnly => "observe_only",
        }
    }

    /// Whether the breaker's own rules, rather than a control, have made it open or half-open.
    #[inline]
    pub(crate) fn is_tripped(self) -> bool {
        matches!(self, Self::Open | Self::HalfOpen)
    }

    pub(crate) fn refuses_all(self) -> bool {
        matches!(self, Self::Open | Self::ForcedOpen)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a person can do to a breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    ForceOpen,
    Bypass,
    ObserveOnly,
    Reset,
}

impl Control {
    /// As requests and logs spell it.
    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::ForceOpen => "force_open",
            Self::Bypass => "bypass",
            Self::ObserveOnly => "observe_only",
            Self::Reset => "reset",
        }
    }

    /// The control that holds a breaker in `state`, if one does.
    pub(crate) fn behind(state: State) -> Option<Self> {
        match state {
            State::ForcedOpen => Some(Self::ForceOpen),
            State::Bypassed => Some(Self::Bypass),
            State::ObserveOnly => Some(Self::ObserveOnly),
            State::Closed | State::Open | State::HalfOpen => None,
        }
    }
}
