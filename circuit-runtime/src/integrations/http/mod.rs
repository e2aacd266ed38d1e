//! What HTTP's statuses and errors say about a dependency. Needs the feature `http`.
//!
//! A transport error, a 5xx, a 408 and a 429 are failures. Any other status is a healthy answer.

mod errors;
mod serving;

use std::error::Error;
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, Method, StatusCode};

use crate::policies::breaker::Outcome;
pub use errors::StatusError;
#[cfg(feature = "reqwest")]
pub use errors::error_for_status;
pub(crate) use errors::of_error;
#[cfg(feature = "tonic")]
pub(crate) use errors::start_of;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// What a response or an error means.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub(crate) outcome: Outcome,
    /// The wait that the server asked for.
    pub retry_after: Option<Duration>,
    /// The request never left, so it may be repeated whatever its method.
    #[cfg_attr(not(any(feature = "reqwest", feature = "tower")), expect(dead_code))]
    pub(crate) is_unsent: bool,
}

impl Reading {
    pub(crate) const fn of(outcome: Outcome) -> Self {
        Self { outcome, retry_after: None, is_unsent: false }
    }

    /// The default of `failure_if`.
    pub fn is_failure(self) -> bool {
        matches!(self.outcome, Outcome::Failure | Outcome::Timeout)
    }

    /// The default of `ignore`.
    pub fn is_ignored(self) -> bool {
        self.outcome == Outcome::Ignored
    }

    /// Stands in for `retry_if`: the client's own timeout is no safer to repeat than ours.
    pub fn may_repeat(self) -> Option<bool> {
        (self.outcome == Outcome::Timeout).then_some(false)
    }
}

fn of_status(status: StatusCode) -> Reading {
    let is_failure = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    Reading::of(if is_failure { Outcome::Failure } else { Outcome::Success })
}

pub(crate) fn of_head(status: StatusCode, headers: &HeaderMap) -> Reading {
    Reading { retry_after: retry_after(headers), ..of_status(status) }
}

/// The wait in a `Retry-After` header, which is in seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let wait = text(RETRY_AFTER)?;
    if !wait.is_empty() && wait.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(wait.parse().unwrap_or(u64::MAX)));
    }
    // A date is on the server's clock, which may differ from ours.
    let sent = text(http::header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    let until = httpdate::parse_http_date(wait).ok()?;
    Some(until.duration_since(sent.unwrap_or_else(SystemTime::now)).unwrap_or_default())
}

/// Whether a request may be repeated after it has reached the server.
pub fn is_repeatable(method: &Method, headers: &HeaderMap) -> bool {
    method.is_idempotent() || headers.contains_key("idempotency-key")
}

/// The outcome of a gRPC call by its `grpc-status`, without which it has failed.
pub(crate) fn grpc_trailers(trailers: Option<&HeaderMap>) -> Outcome {
    let code = trailers.and_then(|it| it.get("grpc-status")?.to_str().ok()?.parse().ok());
    code.map_or(Outcome::Failure, of_grpc_code)
}

pub(crate) fn of_grpc_code(code: i32) -> Outcome {
    match code {
        // Cancelled.
        1 => Outcome::Ignored,
        // Unknown, DeadlineExceeded, ResourceExhausted, Internal, Unavailable and DataLoss.
        2 | 4 | 8 | 13..=15 => Outcome::Failure,
        0..=16 => Outcome::Success,
        _ => Outcome::Failure,
    }
}
