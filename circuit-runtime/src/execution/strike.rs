//! An injected fault as one attempt meets it.

use crate::base::time::Span;
use crate::dependency::inject::Fault;

/// What the fault does to the attempt.
#[derive(Clone, Copy, Debug)]
pub(super) enum Strike {
    Fail,
    Delay(Span),
}

impl Strike {
    pub(super) fn delay(self) -> Option<Span> {
        match self {
            Self::Fail => None,
            Self::Delay(time) => Some(time),
        }
    }
}

impl From<Fault> for Strike {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Fail { .. } => Self::Fail,
            Fault::Delay { time, .. } => Self::Delay(Span::new(time)),
        }
    }
}
