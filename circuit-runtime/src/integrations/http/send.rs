//! Sends a request whose answer has to come from the URL that was asked.

use std::error::Error;
use std::fmt;

use http::StatusCode;
use reqwest::{RequestBuilder, Response, Url};

use super::{StatusError, error_for_status};

/// Why [`send`] has no response to give.
#[derive(Debug)]
pub enum SendError {
    /// The request could not be made, or got no answer.
    Request(reqwest::Error),
    /// The status is 400 or more, or the server redirected the request. reqwest does not keep the status
    /// of a redirect that it has followed, so such a redirect reads as 302.
    Status(StatusError),
}

/// Sends a request, and fails unless that very URL gives a good answer.
///
/// reqwest follows redirects, and turns a `POST` into a `GET` on the way. So a proxy's redirect to a
/// maintenance page ends in a 200, although nothing was carried out. Here that is an error, and
/// `protocol = http` counts it as a failure. Where redirects are expected, use [`error_for_status`].
///
/// A redirect back to the same URL is noticed only if the client is set not to follow redirects.
///
/// # Errors
///
/// No answer came, the status is 400 or more, or the request was redirected.
pub async fn send(request: RequestBuilder) -> Result<Response, SendError> {
    let (client, request) = request.build_split();
    let request = request.map_err(SendError::Request)?;
    let asked = request.url().clone();
    let response = client.execute(request).await.map_err(SendError::Request)?;
    let checked = match response.status() {
        _ if !is_same_place(response.url(), &asked) => {
            Err(StatusError::redirect(StatusCode::FOUND))
        }
        status if status.is_redirection() && status != StatusCode::NOT_MODIFIED => {
            Err(StatusError::redirect(status))
        }
        _ => error_for_status(response),
    };
    checked.map_err(SendError::Status)
}

/// A fragment is never sent, so it is not compared.
fn is_same_place(one: &Url, other: &Url) -> bool {
    (one.origin(), one.path(), one.query()) == (other.origin(), other.path(), other.query())
}

impl SendError {
    /// The status, if the server answered.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Request(_) => None,
            Self::Status(error) => Some(error.status()),
        }
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(error) => error.fmt(f),
            Self::Status(error) => error.fmt(f),
        }
    }
}

impl Error for SendError {
    /// The error inside, so that it is still found when a transparent wrapper hides this one.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(match self {
            Self::Request(error) => error,
            Self::Status(error) => error,
        })
    }
}
