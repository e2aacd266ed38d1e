//! Why a call gave no good answer.

use std::cell::Cell;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::base::shared::Shared;
use crate::base::time::{Moment, Span};

/// What a fallback is told: the call's own error, or the breaker's.
///
/// This type is a transparent wrapper: its message and its `source` are those of the error inside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallError<E> {
    /// The call ran and returned this error.
    Failed(E),
    /// The breaker refused the call, ended it, or rejected its value.
    Circuit(CircuitError),
}

impl<E: From<CircuitError>> CallError<E> {
    /// Turns either case into the function's own error type.
    #[inline]
    pub fn into_error(self) -> E {
        match self {
            Self::Failed(error) => error,
            Self::Circuit(error) => error.into(),
        }
    }
}

impl<E> From<CircuitError> for CallError<E> {
    fn from(error: CircuitError) -> Self {
        Self::Circuit(error)
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => error.fmt(f),
            Self::Circuit(error) => error.fmt(f),
        }
    }
}

thread_local!(static IS_UNWRAPPING: Cell<bool> = const { Cell::new(false) });

impl<E: Error + 'static> Error for CallError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let inner: &(dyn Error + 'static) = match self {
            Self::Failed(error) => error,
            Self::Circuit(error) => error,
        };
        if IS_UNWRAPPING.get() { Some(inner) } else { inner.source() }
    }
}

/// Like `Error::source`, but for a `CallError` it returns the error inside. A downcast to `CallError<E>` would need
/// to know `E`, so a thread-local flag tells `CallError::source` to answer differently.
pub(crate) fn unwrap<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    IS_UNWRAPPING.set(true);
    let inner = error.source();
    IS_UNWRAPPING.set(false);
    inner
}

/// The kinds of [`CircuitError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CircuitErrorKind {
    /// The breaker is open, or is recovering and admits no more calls for now. The body did not run.
    Open,
    /// The attempt outlasted `timeout`, and the body was dropped.
    TimedOut,
    /// `max_concurrent` calls were in flight, or a low-priority call had to give way. The body did not run.
    Full,
    /// The body returned an `Ok` that `failure_if` rejected.
    BadValue,
    /// `rate_limit` was reached. The body did not run.
    RateLimited,
    /// The call's deadline came. If the body had begun, it was dropped.
    DeadlineExceeded,
    /// The body ran and failed, and its retry was then refused. The body's own result is lost, since
    /// it is not `Send` and so could not be kept across the backoff.
    RetryRefused,
    /// The attempt was failed on purpose, by `Breaker::inject`. The body did not run.
    Injected,
}

/// Why an attempt was not admitted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    /// The breaker is open. Holds the time until the next trial, or `None` if the breaker is forced open.
    Open(Option<Span>),
    /// The ramp's limit on calls in flight is reached. Holds an estimate of the time until there is room.
    Ramp(Span),
    /// The concurrency limit is reached.
    Full,
    /// The call is of low priority, and has to give way.
    Priority,
    /// The rate limit is reached. Holds the time until the call would fit, or `None` if the call costs more than
    /// the whole limit.
    RateLimited(Option<Span>),
    /// The call's deadline has passed.
    Deadline,
}

impl Refusal {
    /// Whether one of our own limits is the cause, which says nothing about any dependency.
    #[inline]
    pub(crate) fn is_by_a_limit(self) -> bool {
        matches!(self, Self::Full | Self::RateLimited(_) | Self::Priority)
    }

    /// When the refusal's wait is over, or `NEVER` if the refusal has no wait.
    pub(crate) fn ends_at(self, now: Moment) -> Moment {
        self.kind_and_wait().1.map_or(Moment::NEVER, |wait| now.after(wait))
    }

    #[inline]
    pub(crate) fn kind_and_wait(self) -> (CircuitErrorKind, Option<Span>) {
        match self {
            Self::Open(wait) => (CircuitErrorKind::Open, wait),
            Self::Ramp(wait) => (CircuitErrorKind::Open, Some(wait)),
            Self::RateLimited(wait) => (CircuitErrorKind::RateLimited, wait),
            Self::Deadline => (CircuitErrorKind::DeadlineExceeded, None),
            Self::Full | Self::Priority => (CircuitErrorKind::Full, None),
        }
    }
}

/// An error that comes from the breaker rather than from the guarded code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CircuitError {
    pub(crate) kind: CircuitErrorKind,
    pub(crate) name: Shared<str>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) retry_after: Option<Span>,
}

impl CircuitError {
    /// What happened.
    pub fn kind(&self) -> CircuitErrorKind {
        self.kind
    }

    /// Whether the call was refused, so that its body certainly did not run. This is false after a timeout or a
    /// deadline, because the body may have begun.
    pub fn is_refusal(&self) -> bool {
        use CircuitErrorKind::{Full, Injected, Open, RateLimited};

        matches!(self.kind, Open | Full | RateLimited | Injected)
    }

    /// The breaker's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The call's key, if it had one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The time until the breaker or the rate limit may admit a call. During a recovery it is an estimate.
    ///
    /// `None` if the breaker was forced open, the call's cost is over the whole rate limit, or the
    /// error is of another kind.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Span::duration)
    }

    pub(crate) fn io_kind(&self) -> io::ErrorKind {
        match self.kind {
            CircuitErrorKind::Open => io::ErrorKind::ConnectionRefused,
            CircuitErrorKind::TimedOut | CircuitErrorKind::DeadlineExceeded => {
                io::ErrorKind::TimedOut
            }
            CircuitErrorKind::RateLimited => io::ErrorKind::QuotaExceeded,
            CircuitErrorKind::Full => io::ErrorKind::ResourceBusy,
            CircuitErrorKind::RetryRefused | CircuitErrorKind::Injected => io::ErrorKind::Other,
            CircuitErrorKind::BadValue => io::ErrorKind::InvalidData,
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_out_of_time(&self) -> bool {
        matches!(self.kind, CircuitErrorKind::TimedOut | CircuitErrorKind::DeadlineExceeded)
    }

    /// What a service may tell its own callers. It shows no name and no key.
    #[cfg(feature = "http")]
    pub(crate) fn public_text(&self) -> &'static str {
        if self.is_out_of_time() { "out of time" } else { "try again later" }
    }
}

impl fmt::Display for CircuitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Quoted and escaped, because keys often come from a request and errors end up in logs.
        write!(f, "circuit breaker {:?}", self.name)?;
        if let Some(key) = &self.key {
            write!(f, " for {key:?}")?;
        }
        f.write_str(match self.kind {
            CircuitErrorKind::Open => " is open",
            CircuitErrorKind::TimedOut => " ended a call that timed out",
            CircuitErrorKind::Full => " has too many calls in flight",
            CircuitErrorKind::RateLimited if self.retry_after.is_none() => {
                " refused a call whose cost is over its whole rate limit"
            }
            CircuitErrorKind::RateLimited => " has reached its rate limit",
            CircuitErrorKind::DeadlineExceeded => " gave up on a call at its deadline",
            CircuitErrorKind::RetryRefused => " refused the retry of a call that had failed",
            CircuitErrorKind::Injected => " failed a call with an injected fault",
            CircuitErrorKind::BadValue => " counted the answer as a failure",
        })?;
        match self.retry_after() {
            Some(wait) => write!(f, "; retry in {wait:.1?}"),
            None => Ok(()),
        }
    }
}

impl Error for CircuitError {}

impl From<CircuitError> for io::Error {
    fn from(error: CircuitError) -> Self {
        Self::new(error.io_kind(), error)
    }
}
