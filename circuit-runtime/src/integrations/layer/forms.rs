//! The shapes in which a layer gives its responses and errors.

use std::error::Error;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::base::error::{CallError, CircuitError};
use crate::base::text::ErrorText;
use crate::dependency::Breaker;
use crate::execution::{Call, Hint, Repeat};
use crate::integrations::function_options::EventRule;
use crate::options::Stated;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

/// What a layer's protocol, if it has one, makes of the inner service's results.
pub trait Reads<T, E> {
    fn hint(_result: Result<&T, &E>) -> Hint {
        Hint::NONE
    }

    fn describe(_error: &E) -> Option<ErrorText> {
        None
    }
}

impl<T, E> Reads<T, E> for CallErrors {}

impl<T, E> Reads<T, E> for BoxErrors {}

/// Turns the result of a guarded call into that of the service.
pub trait Form<Request, T, E>: Reads<T, E> {
    /// The service's response.
    type Response;
    /// The service's error.
    type Error;

    /// Whether the layer guards a server's own routes, rather than a client that sends requests.
    const SERVES: bool = false;

    fn prepare(_call: &mut Call<Breaker>) {}

    /// Stores the layer's `classify_event` rule in a response, for the code that later reads the body.
    fn attach(_response: &mut T, _rule: EventRule) {}

    fn how_to_repeat(_request: &Request) -> Repeat {
        Repeat::AtAnyTime
    }

    /// The caller's own timeout, if the request states one.
    fn client_timeout(_request: &Request) -> Option<Duration> {
        None
    }

    /// Tells the server how much time is left, in a request that is about to be sent.
    fn pass_on_deadline(_request: &mut Request) {}

    /// Waits for the first item of a response, for a layer with `first_item_timeout`.
    fn poll_peek(_response: &mut T, _cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn response(response: T, call: &mut Call<Breaker>, stated: &Stated) -> Self::Response;

    fn error(error: E) -> Self::Error;

    fn refusal(error: CircuitError) -> Result<Self::Response, Self::Error>;
}

/// The default form: the error is a [`CallError`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallErrors;

impl<Request, T, E> Form<Request, T, E> for CallErrors {
    type Response = T;
    type Error = CallError<E>;

    fn response(response: T, _: &mut Call<Breaker>, _: &Stated) -> T {
        response
    }

    fn error(error: E) -> CallError<E> {
        CallError::Failed(error)
    }

    fn refusal(error: CircuitError) -> Result<T, CallError<E>> {
        Err(error.into())
    }
}

/// The error is boxed, as in tower's own layers: the inner error, or a [`CircuitError`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BoxErrors;

impl<Request, T, E: Into<BoxError>> Form<Request, T, E> for BoxErrors {
    type Response = T;
    type Error = BoxError;

    fn response(response: T, _: &mut Call<Breaker>, _: &Stated) -> T {
        response
    }

    fn error(error: E) -> BoxError {
        error.into()
    }

    fn refusal(error: CircuitError) -> Result<T, BoxError> {
        Err(error.into())
    }
}
