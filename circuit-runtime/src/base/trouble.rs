//! The one description of trouble, from which the log, the status page and the fleet's reports all tell it.

// Only the status page and the fleet read all of it.
#![cfg_attr(not(all(feature = "admin", feature = "fleet")), allow(dead_code))]

use std::sync::Arc;

use super::time::Moment;

/// The kinds of trouble, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// The breaker is open or half-open.
    Open,
    /// Many calls fail, although the breaker is closed.
    Failing,
    /// A limit refuses calls or retries.
    Refusing,
    /// A limit keeps calls waiting.
    Delaying,
    /// A replica has stopped reporting to its fleet.
    Silent,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Open, Self::Failing, Self::Refusing, Self::Delaying, Self::Silent];

    /// As logs, JSON and the fleet's records spell it.
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Failing => "failing",
            Self::Refusing => "refusing",
            Self::Delaying => "delaying",
            Self::Silent => "silent",
        }
    }
}

/// The text of an error, which is safe to log, and when that error came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LastError {
    pub(crate) text: Arc<str>,
    pub(crate) at: Moment,
}

/// Something that is wrong with one breaker or key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Trouble {
    pub(crate) kind: Kind,
    /// `None` for the calls without a key.
    pub(crate) key: Option<Arc<str>>,
    /// In words. It holds no text of the user's, so anybody may read it.
    pub(crate) cause: String,
    pub(crate) began: Moment,
    pub(crate) error: Option<LastError>,
    /// The calls that it has refused or delayed, where those are counted.
    pub(crate) calls: Option<u64>,
}
