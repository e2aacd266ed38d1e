//! How a protocol reads a result whose types are the user's.

use std::error::Error;
use std::ops::Deref;

use super::http::{Reading, of_error, of_response};
use crate::policies::breaker::Outcome;

/// A response whose status and headers a protocol can read.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP response",
    note = "for a call that returns something else, use `http_errors()`, which reads only its errors"
)]
pub trait HttpResponse {
    #[doc(hidden)]
    fn read(&self) -> Reading;
}

impl<B> HttpResponse for http::Response<B> {
    fn read(&self) -> Reading {
        of_response(self.status(), self.headers(), self.extensions())
    }
}

#[cfg(feature = "reqwest")]
impl HttpResponse for reqwest::Response {
    fn read(&self) -> Reading {
        of_response(self.status(), self.headers(), self.extensions())
    }
}

/// An error whose causes a protocol can look through: an `Error`, or a pointer to one such as `anyhow::Error`.
/// `Kind` tells the two apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "a protocol cannot look for a status inside `{Self}`",
    note = "implement `std::error::Error` for it, or use `anyhow::Error` or `Box<dyn Error>`"
)]
pub trait AnyError<Kind> {
    /// The error itself.
    fn as_error(&self) -> &(dyn Error + 'static);
}

/// Marks an `Error`.
#[derive(Debug)]
pub enum Itself {}

/// Marks a pointer to an `Error`.
#[derive(Debug)]
pub enum Pointer {}

#[diagnostic::do_not_recommend]
impl<E: Error + 'static> AnyError<Itself> for E {
    fn as_error(&self) -> &(dyn Error + 'static) {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<E: Deref<Target: DynError>> AnyError<Pointer> for E {
    fn as_error(&self) -> &(dyn Error + 'static) {
        (**self).upcast()
    }
}

/// What `anyhow::Error` and the boxed errors point to.
pub trait DynError: 'static {
    /// The same error.
    fn upcast(&self) -> &(dyn Error + 'static);
}

macro_rules! dyn_errors {
    ($($type:ty),*) => {$(
        impl DynError for $type {
            fn upcast(&self) -> &(dyn Error + 'static) {
                self
            }
        }
    )*};
}

dyn_errors!(dyn Error, dyn Error + Send, dyn Error + Send + Sync);

/// A result as far as its types let it be read. An `Ok` is `None` unless it is a response, and an `Err` is `None`
/// unless it has causes to look through.
pub(crate) type Readable<'a> =
    Result<Option<&'a dyn HttpResponse>, Option<&'a (dyn Error + 'static)>>;

/// What a result means in HTTP.
pub fn http(result: Readable<'_>) -> Reading {
    match result {
        Ok(response) => response.map_or(Reading::of(Outcome::Success), HttpResponse::read),
        Err(error) => error.map_or(Reading::of(Outcome::Failure), of_error),
    }
}

/// What a result means in gRPC.
#[cfg(feature = "tonic")]
pub fn grpc(result: Readable<'_>) -> Reading {
    match result {
        Ok(_) => Reading::of(Outcome::Success),
        Err(error) => error.map_or(Reading::of(Outcome::Failure), super::grpc::of_error),
    }
}
