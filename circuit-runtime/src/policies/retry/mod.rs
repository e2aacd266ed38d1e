//! Whether a failed call is tried again, and how long it backs off first.

mod budget;

use std::time::Duration;

use crate::base::error::Refusal;
use crate::base::time::{self, Moment, Span};
pub(crate) use budget::Budget;

/// Each backoff is shortened at random by up to a half, so that callers do not retry together.
const JITTER_DIVISOR: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retries {
    pub(crate) limit: u32,
    pub(crate) backoff: Span,
    pub(crate) max_backoff: Span,
    /// A stated `max_backoff` also caps the waits that the server asks for.
    pub(crate) states_max_backoff: bool,
}

/// What makes a failure unfit to repeat. It passes from a call to the attempt that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caveat {
    None,
    /// The same request would get the same answer.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Final,
    /// It may have been carried out.
    TimedOut,
    /// It has sent a request that is not safe to repeat.
    #[cfg_attr(not(any(feature = "reqwest", feature = "tower")), allow(dead_code))]
    Written,
    /// A nested call has made all the retries that it could.
    Retried,
}

/// Why a retry is not made.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Skip {
    Budget,
    Declined,
    TimedOut,
    Written,
    Nested,
    ServerWait,
    Deadline,
    Trial,
    Refused(Refusal),
}

/// `retry_if` gives `None` if the function does not state it.
pub(crate) fn check(caveat: Caveat, retry_if: impl FnOnce() -> Option<bool>) -> Result<(), Skip> {
    if caveat == Caveat::Retried {
        return Err(Skip::Nested);
    }
    match retry_if() {
        Some(false) => Err(Skip::Declined),
        None if caveat == Caveat::TimedOut => Err(Skip::TimedOut),
        None if caveat == Caveat::Written => Err(Skip::Written),
        None if caveat == Caveat::Final => Err(Skip::Declined),
        _ => Ok(()),
    }
}

impl Retries {
    /// The longest wait of the server's that a call sits out.
    pub(crate) fn longest_wait(self, max_pause: Option<Duration>) -> Duration {
        let max_pause = max_pause.filter(|_| !self.states_max_backoff).unwrap_or_default();
        max_pause.max(self.max_backoff.duration())
    }

    /// When the backoff after `retried` retries ends.
    pub(crate) fn backoff_end(
        self,
        retried: u32,
        (server_wait, max_pause): (Option<Duration>, Option<Duration>),
        (now, deadline): (Moment, Moment),
    ) -> Result<Moment, Skip> {
        let [first, cap] = [self.backoff, self.max_backoff].map(Span::duration);
        let server_wait = server_wait.unwrap_or_default();
        let until = now.plus(time::backoff(first, retried, cap, JITTER_DIVISOR).max(server_wait));
        if server_wait > self.longest_wait(max_pause) {
            Err(Skip::ServerWait)
        } else if deadline != Moment::NEVER && until >= deadline {
            Err(Skip::Deadline)
        } else {
            Ok(until)
        }
    }
}
