//! The closures that a layer has been given. Until it has one, the layer suits any types.

use crate::execution::Predicates;
use crate::integrations::per_request::PerRequest;

/// A layer without `ignore`, `failure_if`, `retry_if` or `retry_after`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NoPredicates;

/// A layer without `key`, `cost` or `low_priority`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NoKey;

/// Either a set of closures `C`, or the lack of one.
#[diagnostic::on_unimplemented(
    message = "the layer's closures are not for this service's types",
    note = "the layer has `{Self}`, and needs `{C}`"
)]
pub trait Given<C> {
    /// The closures, if there are any.
    fn get(&self) -> Option<&C>;
}

impl<T, E> Given<Predicates<T, E>> for NoPredicates {
    fn get(&self) -> Option<&Predicates<T, E>> {
        None
    }
}

impl<T, E> Given<Self> for Predicates<T, E> {
    fn get(&self) -> Option<&Self> {
        Some(self)
    }
}

impl<Request> Given<PerRequest<Request>> for NoKey {
    fn get(&self) -> Option<&PerRequest<Request>> {
        None
    }
}

impl<Request> Given<Self> for PerRequest<Request> {
    fn get(&self) -> Option<&Self> {
        Some(self)
    }
}
