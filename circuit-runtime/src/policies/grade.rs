//! The one judgement of how an attempt has ended, which the breaker makes and every other policy goes by.

/// What an attempt says about the dependency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grade {
    Success,
    /// A healthy answer that says no, such as a 404 or an ignored error.
    Rejection,
    Error,
    TimedOut,
    /// Its caller left, or its deadline came, because the dependency took too long.
    GaveUp,
    /// Its caller left, or its own time ran out, sooner than an answer was to be expected.
    Left,
    Nothing,
}

impl Grade {
    pub(crate) fn is_an_answer(self) -> bool {
        matches!(self, Self::Success | Self::Rejection)
    }

    pub(crate) fn is_a_failure(self) -> bool {
        matches!(self, Self::Error | Self::TimedOut | Self::GaveUp)
    }
}
