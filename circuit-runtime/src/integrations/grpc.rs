//! What gRPC's statuses say about a dependency, and the breaker's errors as statuses.

use std::error::Error;
use std::sync::Arc;

use tonic::{Code, Status};

use super::causes::sources;
use super::http::{PUSHBACK, Reading, of_grpc, start_of};
use crate::base::error::{CallError, CircuitError};
use crate::policies::breaker::Outcome;

pub(super) fn of_status(status: &Status) -> Reading {
    let pushback = status.metadata().get(PUSHBACK).and_then(|it| it.to_str().ok());
    of_code(status.code(), status.message(), status.source().is_some()).with_pushback(pushback)
}

/// What a status code means. When the connection closes, tonic itself reports `Cancelled` or `Unknown`, with the
/// cause as the status's source. Such a status did not come from the server, so it counts as a transport failure.
fn of_code(code: Code, message: &str, has_source: bool) -> Reading {
    let reading = of_grpc(code.into(), message);
    if has_source && (reading.hint().is_ignored() || code == Code::Unknown) {
        Reading::of(Outcome::Failure)
    } else {
        reading
    }
}

/// An error without a status is a failure.
pub(super) fn of_error(error: &(dyn Error + 'static)) -> Reading {
    let of_one = |error: &(dyn Error + 'static)| {
        error.downcast_ref().map(of_status).or_else(|| {
            // `#[error(transparent)]` hides an error from downcasts, and leaves only its message.
            let message = start_of(error);
            let rest = message.strip_prefix("code: '")?;
            let is_named = |code: &Code| {
                rest.strip_prefix(code.description()).is_some_and(|it| it.starts_with('\''))
            };
            Some(of_code(
                (0..=16).map(Code::from_i32).find(is_named)?,
                rest,
                error.source().is_some(),
            ))
        })
    };
    sources(error).find_map(of_one).unwrap_or(Reading::of(Outcome::Failure))
}

/// `DeadlineExceeded` for a call that ran out of time, and otherwise `Unavailable`. The message
/// shows no name and no key. The error itself is the status's source, which is not sent.
impl From<CircuitError> for Status {
    fn from(error: CircuitError) -> Self {
        let code = if error.is_out_of_time() { Code::DeadlineExceeded } else { Code::Unavailable };
        let mut status = Self::new(code, error.public_text());
        status.set_source(Arc::new(error));
        status
    }
}

impl From<CallError<Self>> for Status {
    fn from(error: CallError<Self>) -> Self {
        error.into_error()
    }
}
