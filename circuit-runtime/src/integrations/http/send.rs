//! Sends a request whose answer has to come from the URL that was asked.

use std::error::Error;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderValue, StatusCode};
use http_body::{Body, Frame, SizeHint};
use reqwest::{RequestBuilder, Response, Url};

use super::StatusError;
use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::execution::nearest_time_limit;

/// The most bytes of an error's body that are kept.
const LONGEST_BODY: usize = 64 * 1_024;
/// The longest wait for an error's body. The status is the answer, so a body that stalls must not hold it up.
const BODY_WAIT: Duration = Duration::from_secs(1);

/// Why [`send`] has no response to give.
#[derive(Debug)]
#[non_exhaustive]
pub enum SendError {
    /// The request could not be made, or got no answer.
    Request(reqwest::Error),
    /// The status is 400 or more, or the server redirected the request. reqwest keeps nothing of a redirect that it
    /// has followed. Such a redirect reads as a 302 with no body, whose one header is the `Location` where it ended.
    Status(StatusError),
}

/// Sends a request, and fails unless that very URL gives a good answer.
///
/// reqwest follows redirects, and turns a `POST` into a `GET` on the way. So a proxy's redirect to a
/// maintenance page ends in a 200, although nothing was carried out. Here that is an error, and
/// `protocol = http` counts it as a failure. Where redirects are expected, use
/// [`error_for_status`](super::error_for_status).
///
/// With a 307 or a 308, reqwest would send a write again to the new address, where it would be carried out although
/// this reports an error. So reqwest is kept from repeating a request whose method is not safe, for a redirect or
/// under a retry policy of its own. The option `retries` still repeats the function that calls this.
///
/// A redirect back to the same URL is noticed only if the client is set not to follow redirects.
///
/// # Errors
///
/// No answer came, the status is 400 or more, or the request was redirected. The error for a status keeps the
/// headers, and the first 64 KiB of the body as far as they come within a second, or within half of the time that
/// the call has left.
pub async fn send(request: RequestBuilder) -> Result<Response, SendError> {
    let (client, request) = request.build_split();
    let mut request = request.map_err(SendError::Request)?;
    if !request.method().is_safe() {
        let body = request.body_mut().take().unwrap_or_default();
        *request.body_mut() = Some(reqwest::Body::wrap(SentOnce(body)));
    }
    let asked = request.url().clone();
    let response = client.execute(request).await.map_err(SendError::Request)?;
    let (status, headers) = (response.status(), response.headers());
    if !is_same_place(response.url(), &asked) {
        return Err(SendError::Status(followed_to(response.url())));
    }
    let error = if status.is_redirection() && status != StatusCode::NOT_MODIFIED {
        StatusError::redirect(status, headers)
    } else if let Err(error) = StatusError::check(status, headers) {
        error
    } else {
        return Ok(response);
    };
    Err(SendError::Status(error.with_body(start_of_body(response).await)))
}

/// The error for a redirect that has ended at `url`. The page there is no answer to the request, so none of it is kept.
fn followed_to(url: &Url) -> StatusError {
    let location = HeaderValue::from_str(url.as_str()).ok().map(|it| (LOCATION, it));
    StatusError::redirect(StatusCode::FOUND, &location.into_iter().collect())
}

/// As much of the body as comes in time, up to [`LONGEST_BODY`].
async fn start_of_body(mut response: Response) -> Vec<u8> {
    let now = Moment::now();
    let until = now.plus(BODY_WAIT.min(nearest_time_limit().since(now) / 2));
    let mut body = Vec::new();
    {
        let mut read = pin!(async {
            while body.len() < LONGEST_BODY
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend(chunk.iter().take(LONGEST_BODY - body.len()));
            }
        });
        let mut timer = pin!(Timer::Stopped);
        poll_fn(|cx| match read.as_mut().poll(cx) {
            Poll::Pending => timer.as_mut().poll_until(until, cx),
            ready => ready,
        })
        .await;
    }
    body
}

/// A body that reqwest cannot copy. It then gives back a redirect that would need a copy, and does not follow it.
struct SentOnce(reqwest::Body);

impl Body for SentOnce {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    /// reqwest makes its own copy of a body whose size is known to be zero.
    fn size_hint(&self) -> SizeHint {
        if self.is_end_stream() { SizeHint::default() } else { self.0.size_hint() }
    }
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
