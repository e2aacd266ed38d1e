//! A policy for HTTP or gRPC calls.

use super::PolicyBuilder;
use crate::base::text::ErrorText;
use crate::execution::Hint;
use crate::integrations::reading::{self, AnyError, HttpResponse};

impl<T, E, const TIMED: bool> PolicyBuilder<T, E, TIMED> {
    /// Judges responses and errors as the attribute's `protocol = http` does, so that a 503 is a failure and a 404 is
    /// not. The call ends with the response's head, and its body is not watched.
    ///
    /// A policy cannot see the request's method: set `retries` only where a request is safe to repeat.
    pub fn http<Kind>(self) -> Self
    where
        T: HttpResponse,
        E: AnyError<Kind>,
    {
        self.with_protocol(|result| match result {
            Ok(response) => response.read().hint(),
            Err(error) => reading::http(Err(Some(error.as_error()))).hint(),
        })
    }

    /// Like [`Self::http`], for a call that returns what it has read from the response. Every `Ok` is a success, so
    /// turn a bad status into an error, as `http::send` does.
    pub fn http_errors<Kind>(self) -> Self
    where
        E: AnyError<Kind>,
    {
        self.with_protocol(|result| reading::http(only_the_error(result)).hint())
    }

    /// Judges statuses as the attribute's `protocol = grpc` does, so that `Unavailable` is a failure and `NotFound`
    /// is not.
    #[cfg(feature = "tonic")]
    pub fn grpc<Kind>(self) -> Self
    where
        E: AnyError<Kind>,
    {
        self.with_protocol(|result| reading::grpc(only_the_error(result)).hint())
    }

    fn with_protocol<Kind>(mut self, hint: fn(&Result<T, E>) -> Hint) -> Self
    where
        E: AnyError<Kind>,
    {
        self.rules.hint = hint;
        self.rules.describe = |error| Some(ErrorText::of(error.as_error()));
        self
    }
}

fn only_the_error<T, E: AnyError<Kind>, Kind>(result: &Result<T, E>) -> reading::Readable<'_> {
    result.as_ref().map(|_| None).map_err(|error| Some(error.as_error()))
}
