//! What `protocol` finds out about a function's types.
//!
//! Method lookup on `&&&Probe` takes the first impl that fits, from most references to fewest. So a
//! type that nothing is known about needs no bound.

use std::error::Error;
use std::marker::PhantomData;

use http::Extensions;

use super::bounds::Returns;
use crate::execution::StreamGuard;
use crate::integrations::http::ClassifyEvent;
use crate::integrations::http::events::OwnRule;
#[cfg(feature = "tonic")]
pub use crate::integrations::reading::grpc;
pub use crate::integrations::reading::http;
use crate::integrations::reading::{AnyError, HttpResponse, Itself, Pointer};
use crate::integrations::stream::Watch;
use crate::policies::breaker::Outcome;

type Cause<'a> = Option<&'a (dyn Error + 'static)>;

/// Stands for the type of a value.
#[derive(Debug)]
pub struct Probe<T>(PhantomData<fn(&T)>);

/// The probe for the type of `_value`.
pub fn probe<T>(_value: &T) -> Probe<T> {
    Probe(PhantomData)
}

/// A value as a response, if it is one.
pub trait AsHead<T> {
    /// See the trait.
    fn head<'a>(&self, _value: &'a T) -> Option<&'a dyn HttpResponse> {
        None
    }
}

impl<T: HttpResponse> AsHead<T> for &Probe<T> {
    fn head<'a>(&self, response: &'a T) -> Option<&'a dyn HttpResponse> {
        Some(response)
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

impl<E: AnyError<Itself>> AsCause<E> for &&Probe<E> {
    fn cause<'a>(&self, error: &'a E) -> Cause<'a> {
        Some(error.as_error())
    }
}

impl<E: AnyError<Pointer>> AsCause<E> for &Probe<E> {
    fn cause<'a>(&self, error: &'a E) -> Cause<'a> {
        Some(error.as_error())
    }
}

impl<E> AsCause<E> for Probe<E> {}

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

impl<R, T, E> Returns<R, T, E> {
    /// Runs the body, and leaves the function's `classify_event` with its response.
    pub async fn classifying(
        self,
        rule: ClassifyEvent,
        body: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E>
    where
        T: HasEvents,
    {
        let mut response = body.await?;
        response.extensions().insert(OwnRule(rule));
        Ok(response)
    }
}
