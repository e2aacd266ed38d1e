//! What `protocol` finds out about a function's types.
//!
//! Method lookup on `&&&Probe` takes the first impl that fits, from most references to fewest. So a
//! type that nothing is known about needs no bound.

use std::error::Error;
use std::marker::PhantomData;
use std::ops::Deref;

use http::{Extensions, HeaderMap, StatusCode};

use crate::execution::StreamGuard;
use crate::integrations::http::events::OwnRule;
use crate::integrations::http::{ClassifyEvent, Reading, of_error, of_response};
use crate::integrations::stream::Watch;
use crate::policies::breaker::Outcome;

type Head<'a> = Option<(StatusCode, &'a HeaderMap, &'a Extensions)>;
type Cause<'a> = Option<&'a (dyn Error + 'static)>;

/// Stands for the type of a value.
#[derive(Debug)]
pub struct Probe<T>(PhantomData<fn(&T)>);

/// The probe for the type of `_value`.
pub fn probe<T>(_value: &T) -> Probe<T> {
    Probe(PhantomData)
}

/// A value's status, headers and extensions, if it is a response.
pub trait AsHead<T> {
    /// See the trait.
    fn head<'a>(&self, _value: &'a T) -> Head<'a> {
        None
    }
}

impl<B> AsHead<http::Response<B>> for &&Probe<http::Response<B>> {
    fn head<'a>(&self, response: &'a http::Response<B>) -> Head<'a> {
        Some((response.status(), response.headers(), response.extensions()))
    }
}

#[cfg(feature = "reqwest")]
impl AsHead<reqwest::Response> for &Probe<reqwest::Response> {
    fn head<'a>(&self, response: &'a reqwest::Response) -> Head<'a> {
        Some((response.status(), response.headers(), response.extensions()))
    }
}

impl<T> AsHead<T> for Probe<T> {}

/// A value as an error with sources, if it is one or points to one.
pub trait AsCause<E> {
    /// See the trait.
    fn cause<'a>(&self, _error: &'a E) -> Cause<'a> {
        None
    }
}

impl<E: Error + 'static> AsCause<E> for &&Probe<E> {
    fn cause<'a>(&self, error: &'a E) -> Cause<'a> {
        Some(error)
    }
}

impl<E: Deref<Target: DynError>> AsCause<E> for &Probe<E> {
    fn cause<'a>(&self, error: &'a E) -> Cause<'a> {
        Some((**error).upcast())
    }
}

impl<E> AsCause<E> for Probe<E> {}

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

/// Watches a value to its end, if it has a body that can be watched.
pub trait MaybeWatch<T> {
    /// See the trait.
    fn maybe_watch(&self, value: T, mut guard: StreamGuard) -> T {
        guard.end(Outcome::Success);
        value
    }
}

impl<T: Watch> MaybeWatch<T> for &Probe<T> {
    fn maybe_watch(&self, value: T, guard: StreamGuard) -> T {
        value.watch(guard)
    }
}

impl<T> MaybeWatch<T> for Probe<T> {}

/// What a result means in HTTP.
pub fn http(result: Result<Head<'_>, Cause<'_>>) -> Reading {
    match result {
        Ok(head) => head.map_or(Reading::of(Outcome::Success), |(status, headers, more)| {
            of_response(status, headers, more)
        }),
        Err(cause) => cause.map_or(Reading::of(Outcome::Failure), of_error),
    }
}

/// What a result means in gRPC.
#[cfg(feature = "tonic")]
pub fn grpc(result: Result<Head<'_>, Cause<'_>>) -> Reading {
    match result {
        Ok(_) => Reading::of(Outcome::Success),
        Err(cause) => {
            cause.map_or(Reading::of(Outcome::Failure), crate::integrations::grpc::of_error)
        }
    }
}

/// A response whose body can be read as events.
#[diagnostic::on_unimplemented(
    message = "`classify_event` cannot read the events of `{Self}`",
    note = "return a `reqwest::Response`, an axum response or an `http::Response<Guarded<_>>`"
)]
pub trait HasEvents {
    /// The response's extensions.
    fn extensions(&mut self) -> &mut Extensions;
}

impl<B> HasEvents for http::Response<B> {
    fn extensions(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }
}

#[cfg(feature = "reqwest")]
impl HasEvents for reqwest::Response {
    fn extensions(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }
}

/// Runs the body, and leaves the function's `classify_event` with its response.
pub async fn classifying<T: HasEvents, E>(
    rule: ClassifyEvent,
    body: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let mut response = body.await?;
    response.extensions().insert(OwnRule(rule));
    Ok(response)
}
