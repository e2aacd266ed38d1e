//! What HTTP's statuses and errors say about a dependency. Needs the feature `http`.
//!
//! A transport error, a status of 500 or more, a 408, a 429 and a 403 that asks for a wait are failures. Any other
//! status is a healthy answer.

mod errors;
pub(crate) mod events;
mod providers;
#[cfg(feature = "reqwest")]
mod send;
mod serving;
mod waits;

use std::error::Error;
use std::num::NonZeroU16;
use std::time::Duration;

use http::{Extensions, HeaderMap, Method, StatusCode};

use crate::base::time::Span;
use crate::execution::Hint;
use crate::policies::breaker::Outcome;
use crate::policies::retry::Caveat;
pub use errors::StatusError;
#[cfg(feature = "reqwest")]
pub use errors::error_for_status;
pub(crate) use errors::of_error;
#[cfg(feature = "tonic")]
pub(crate) use errors::start_of;
pub use events::{ClassifyEvent, Event, EventKind};
#[cfg(feature = "reqwest")]
pub use send::{SendError, send};
use waits::number_of;
pub use waits::retry_after;

/// The metadata key in which a gRPC server says how long to wait before a retry.
pub(crate) const PUSHBACK: &str = "grpc-retry-pushback-ms";

const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// The gRPC status of a server that limits its rate.
const RESOURCE_EXHAUSTED: i32 = 8;
/// The gRPC status of a server that is down, or cannot be reached.
const UNAVAILABLE: i32 = 14;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// What a response or an error means.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub(crate) outcome: Outcome,
    /// The wait that the server asked for.
    retry_after: Option<Duration>,
    caveat: Caveat,
    is_rejection: bool,
    is_conflict: bool,
    /// The server says that it is down, as a 5xx does.
    is_outage: bool,
    /// The server limits this caller's rate, as a 429 says.
    is_throttled: bool,
    /// The request was turned away unread, as a 503 says.
    is_turned_away: bool,
    status: Option<NonZeroU16>,
}

impl Reading {
    /// The plain reading of an outcome. A timeout of the HTTP client is marked like the breaker's own timeout,
    /// because in both cases the server may have carried out the request.
    pub(crate) const fn of(outcome: Outcome) -> Self {
        let is_timeout = matches!(outcome, Outcome::Timeout | Outcome::ClientTimeout);
        let caveat = if is_timeout { Caveat::TimedOut } else { Caveat::None };
        Self {
            outcome,
            retry_after: None,
            caveat,
            is_rejection: false,
            is_conflict: false,
            is_outage: false,
            is_throttled: false,
            is_turned_away: false,
            status: None,
        }
    }

    /// A failure that a retry would only repeat.
    pub(crate) const FINAL: Self = Self { caveat: Caveat::Final, ..Self::of(Outcome::Failure) };

    /// A 200 that has turned out to hold no answer.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) const NO_ANSWER: Self = Self { is_outage: true, ..Self::of(Outcome::Failure) };

    /// A healthy answer that says no.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) const REJECTION: Self = Self { is_rejection: true, ..Self::of(Outcome::Success) };

    /// Adds the wait that a gRPC server asked for. In gRPC, a negative or malformed pushback means "do not retry".
    pub(crate) fn with_pushback(self, pushback: Option<&str>) -> Self {
        match pushback.filter(|_| self.is_failure()).map(|it| number_of(it.trim(), 1e-3)) {
            Some(None) => Self { caveat: self.caveat.max(Caveat::Final), ..self },
            wait => Self { retry_after: wait.flatten(), ..self },
        }
    }

    pub(crate) fn is_success(self) -> bool {
        self.outcome == Outcome::Success
    }

    fn is_failure(self) -> bool {
        self.hint().is_failure()
    }

    /// The reading as a call takes it.
    pub fn hint(self) -> Hint {
        Hint {
            outcome: Some(self.outcome),
            caveat: self.caveat,
            wait: self.retry_after.map(Span::new),
            is_rejection: self.is_rejection,
            is_conflict: self.is_conflict,
            is_outage: self.is_outage,
            is_throttled: self.is_throttled,
            is_turned_away: self.is_turned_away,
            status: self.status,
        }
    }
}

fn of_status(status: StatusCode) -> Reading {
    let reading = match status.as_u16() {
        501 | 505 => Reading::FINAL,
        408 | 429 | 500.. => Reading::of(Outcome::Failure),
        code => Reading {
            is_rejection: code >= 400,
            is_conflict: matches!(code, 409 | 412 | 423 | 425),
            ..Reading::of(Outcome::Success)
        },
    };
    let is_throttled = status == StatusCode::TOO_MANY_REQUESTS;
    let is_turned_away = status == StatusCode::SERVICE_UNAVAILABLE;
    Reading {
        is_outage: reading.is_failure() && !is_throttled,
        is_throttled,
        is_turned_away,
        ..reading
    }
}

/// What a response means. If the body's first item was read early, it may have shown an error that the status did
/// not. That reading is stored in the extensions, and wins.
pub(crate) fn of_response(
    status: StatusCode,
    headers: &HeaderMap,
    extensions: &Extensions,
) -> Reading {
    extensions.get().copied().unwrap_or_else(|| of_head(status, headers))
}

pub(crate) fn of_head(status: StatusCode, headers: &HeaderMap) -> Reading {
    let may_be_throttled = matches!(status.as_u16(), 403 | 429);
    let for_a_quota = || may_be_throttled.then(|| waits::until_quotas_reset(headers)).flatten();
    let retry_after = retry_after(headers).or_else(for_a_quota);
    let is_throttled = may_be_throttled && retry_after.is_some();
    let reading = of_status(if is_throttled { StatusCode::TOO_MANY_REQUESTS } else { status });
    let says_no =
        |name| waits::text(headers, name).is_some_and(|it| it.eq_ignore_ascii_case("false"));
    let is_final = reading.is_failure() && providers::SHOULD_RETRY.into_iter().any(says_no);
    let caveat = if is_final { Caveat::Final } else { reading.caveat };
    Reading { retry_after, caveat, status: NonZeroU16::new(status.as_u16()), ..reading }
}

/// Whether a request may be repeated after it has reached the server and failed.
pub fn is_repeatable(method: &Method, headers: &HeaderMap) -> bool {
    method.is_idempotent() || headers.contains_key(IDEMPOTENCY_KEY)
}

#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn how_to_repeat(method: &Method, headers: &HeaderMap) -> crate::execution::Repeat {
    use crate::execution::Repeat;

    if method.is_safe() || headers.contains_key(IDEMPOTENCY_KEY) {
        Repeat::AtAnyTime
    } else if is_repeatable(method, headers) {
        Repeat::AfterFailure
    } else {
        Repeat::Never
    }
}

/// What a gRPC call's `grpc-status` means. A call that ends without a `grpc-status` has failed.
pub(crate) fn of_trailers(trailers: Option<&HeaderMap>) -> Reading {
    let text = |name| trailers?.get(name)?.to_str().ok();
    let code = text("grpc-status").and_then(|it| it.parse().ok()).unwrap_or(-1);
    of_grpc(code, &text("grpc-message").unwrap_or_default().replace("%20", " "))
        .with_pushback(text(PUSHBACK))
}

pub(crate) fn of_grpc(code: i32, message: &str) -> Reading {
    let reading = match code {
        // Cancelled, which is also how tonic reports its timeouts.
        1 if !message.contains("Timeout expired") => Reading::of(Outcome::Ignored),
        // DeadlineExceeded.
        1 | 4 => Reading::of(Outcome::ClientTimeout),
        // ResourceExhausted and Unavailable.
        8 | 14 => Reading::of(Outcome::Failure),
        // Unknown, Internal and DataLoss. The server may have carried out part of the call.
        2 | 13 | 15 => Reading::FINAL,
        0..=16 => Reading::of(Outcome::Success),
        _ => Reading::FINAL,
    };
    let is_throttled = code == RESOURCE_EXHAUSTED;
    let is_outage = reading.outcome == Outcome::Failure && !is_throttled;
    // Cancelled, AlreadyExists and Aborted.
    let is_conflict = matches!(code, 1 | 6 | 10);
    let is_turned_away = code == UNAVAILABLE;
    Reading {
        is_rejection: code != 0,
        is_turned_away,
        is_conflict,
        is_outage,
        is_throttled,
        ..reading
    }
}
