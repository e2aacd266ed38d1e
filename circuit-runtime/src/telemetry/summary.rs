//! The line that sums up what a breaker has kept from its callers, or from the log.

use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};

/// What has happened to a name and all its keys since its last summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    /// Failed calls that a fallback has answered.
    pub(crate) fallbacks: u64,
    /// Calls that a limit has refused, or has kept waiting.
    pub(crate) refused: u64,
    pub(crate) delayed: u64,
    /// Retries that the budget or a limit has prevented.
    pub(crate) skipped_retries: u64,
    pub(crate) failed_trials: u64,
    /// Transitions of keys that had no line of their own.
    pub(crate) unlogged: u64,
}

/// A trouble that has met calls since the last summary.
#[derive(Debug)]
pub(crate) struct News {
    pub(crate) trouble: Trouble,
    /// When it last met one, or ended.
    pub(crate) latest: Moment,
    pub(crate) is_over: bool,
}

#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) tally: Tally,
    /// The trouble that has met most calls.
    pub(crate) news: News,
    /// How many keys have had trouble.
    pub(crate) keys: u64,
}

impl Summary {
    pub(crate) fn log(&self, name: &str, now: Moment) {
        let Self { tally, news: News { trouble, latest, is_over }, keys } = self;
        // An outage lasts until the breaker closes, however few calls meet it.
        let until = if trouble.kind == Kind::Open && !is_over { now } else { now.min(*latest) };
        let verb = if *is_over { "was" } else { "is" };
        let some = |count: u64| Some(count).filter(|&it| it > 0);
        // Names, keys and errors are fields and not part of the message, so that subscribers escape them.
        // The line is about many calls, so it belongs to the span of none.
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    parent: None,
                    name,
                    key = trouble.key.as_deref(),
                    trouble = trouble.kind.as_str(),
                    cause = trouble.cause.as_str(),
                    for_seconds = until.since(trouble.began).as_secs(),
                    seconds_ago = some(now.since(until).as_secs()),
                    error = trouble.error.as_ref().map(|it| &*it.text),
                    keys = some(*keys),
                    fallbacks = some(tally.fallbacks),
                    refused = some(tally.refused),
                    delayed = some(tally.delayed),
                    skipped_retries = some(tally.skipped_retries),
                    failed_trials = some(tally.failed_trials),
                    unlogged = some(tally.unlogged),
                    "circuit breaker {verb} in trouble",
                )
            };
        }
        // A batch may be meant to wait for its limit.
        let has_lost_nothing = trouble.kind == Kind::Delaying
            && *tally == Tally { delayed: tally.delayed, ..Tally::default() };
        if has_lost_nothing { log!(info) } else { log!(warn) }
    }
}
