//! Finds out what an error means, through whatever wraps it.

use std::error::Error;
use std::{fmt, io};

use http::{HeaderMap, StatusCode};

use super::{Reading, of_head};
#[cfg(feature = "reqwest")]
use crate::base::error::CircuitError;
use crate::integrations::causes::sources;
use crate::policies::breaker::Outcome;

/// A response with a status of 400 or more, or a redirect that `send` did not expect. It keeps the response's
/// headers, and from `send` the start of its body. Neither is printed, since they may hold secrets.
pub struct StatusError(Box<Kept>);

struct Kept {
    head: Head,
    headers: HeaderMap,
    body: Vec<u8>,
}

/// The source of a [`StatusError`], where a transparent wrapper cannot hide it.
#[derive(Debug)]
struct Head(StatusCode, Reading);

impl StatusError {
    /// Fails if the status is 400 or more.
    ///
    /// # Errors
    ///
    /// The status, with the wait that the headers ask for.
    pub fn check(status: StatusCode, headers: &HeaderMap) -> Result<(), Self> {
        if status.as_u16() < 400 {
            Ok(())
        } else {
            Err(Self::new(Head(status, of_head(status, headers)), headers))
        }
    }

    fn new(head: Head, headers: &HeaderMap) -> Self {
        Self(Box::new(Kept { head, headers: headers.clone(), body: Vec::new() }))
    }

    /// A redirect is a failure, since proxies send one to a maintenance page during an outage.
    #[cfg(feature = "reqwest")]
    pub(super) fn redirect(status: StatusCode, headers: &HeaderMap) -> Self {
        Self::new(Head(status, Reading { is_outage: true, ..Reading::FINAL }), headers)
    }

    #[cfg(feature = "reqwest")]
    pub(super) fn with_body(mut self, body: Vec<u8>) -> Self {
        self.0.body = body;
        self
    }

    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.0.head.0
    }

    /// The response's headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The start of the response's body, where an API says what was wrong. Empty unless the error is from `send`.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }
}

/// Like reqwest's method of this name, but a retry can still see `Retry-After`.
///
/// # Errors
///
/// The status is 400 or more.
#[cfg(feature = "reqwest")]
pub fn error_for_status(response: reqwest::Response) -> Result<reqwest::Response, StatusError> {
    StatusError::check(response.status(), response.headers()).map(|()| response)
}

impl fmt::Debug for StatusError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusError").field("status", &self.status()).finish_non_exhaustive()
    }
}

impl fmt::Display for StatusError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status() {
            status if status.is_redirection() => f.write_str("the server redirected the request"),
            status => write!(f, "the server answered {status}"),
        }
    }
}

impl Error for StatusError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0.head)
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP status {}", self.0.as_u16())
    }
}

impl Error for Head {}

/// An error that nothing is known about is a failure.
pub(crate) fn of_error(error: &(dyn Error + 'static)) -> Reading {
    // The caller can be at fault, as when the stream that feeds an upload breaks. Over HTTP/2, hyper then resets
    // the stream, and reports only the reset.
    let is_own_reset = |it: &dyn Error| start_of(it).starts_with("stream error sent by user");
    let is_callers = |it: &(dyn Error + 'static)| {
        let error = it.downcast_ref::<hyper::Error>();
        error.is_some_and(|it| it.is_user() || it.source().is_some_and(is_own_reset))
    };
    if sources(error).any(is_callers) {
        return Reading::of(Outcome::Ignored);
    }
    sources(error).find_map(of_one).unwrap_or(Reading::of(Outcome::Failure))
}

fn of_one(error: &(dyn Error + 'static)) -> Option<Reading> {
    let unconnected = Reading { is_turned_away: true, ..Reading::of(Outcome::Failure) };
    if let Some(Head(_, reading)) = error.downcast_ref() {
        return Some(*reading);
    }
    if error.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect) {
        return Some(unconnected);
    }
    match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::TimedOut) => return Some(Reading::of(Outcome::Timeout)),
        Some(io::ErrorKind::ConnectionRefused) => return Some(unconnected),
        _ => {}
    }
    #[cfg(feature = "reqwest")]
    {
        if let Some(error) = error.downcast_ref::<reqwest::Error>() {
            return Some(match error.status() {
                Some(status) => super::of_status(status),
                None if error.is_connect() => unconnected,
                None if error.is_builder() => Reading::of(Outcome::Ignored),
                None if error.is_redirect() => Reading::FINAL,
                // The error does not say whether the request's timeout or the client's has passed.
                None if error.is_timeout() && CircuitError::find(error).is_none() => {
                    Reading::of(Outcome::ClientTimeout)
                }
                None if error.is_timeout() => Reading::of(Outcome::Timeout),
                None => Reading::of(Outcome::Failure),
            });
        }
        // `#[error(transparent)]` hides an error from downcasts, and leaves only its message.
        let message = start_of(error);
        if let Some((_, status)) =
            message.strip_prefix("HTTP status ").and_then(|it| it.split_once('('))
        {
            return status.get(..3)?.parse().ok().map(super::of_status);
        }
        match message.as_str() {
            "operation timed out" => return Some(Reading::of(Outcome::ClientTimeout)),
            other if other.starts_with("error following redirect") => return Some(Reading::FINAL),
            other if other.starts_with("builder error") => {
                return Some(Reading::of(Outcome::Ignored));
            }
            _ => {}
        }
    }
    None
}

/// The start of an error's message, however long the whole is.
pub(crate) fn start_of(error: &dyn Error) -> String {
    crate::base::text::start_of(&error, 160)
}
