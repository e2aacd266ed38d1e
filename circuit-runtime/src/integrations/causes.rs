//! Looks inside an error, through the wrappers that `Error::source` skips.

use std::error::Error;
use std::io;

use crate::base::error::{CircuitError, unwrap};

impl CircuitError {
    /// The first `CircuitError` in `error` or among its causes, also inside a `CallError`, an `io::Error` or an
    /// error of `reqwest-middleware`.
    ///
    /// A variant of your own with `#[error(transparent)]` hides a `CircuitError` that it holds, so match on that first.
    ///
    /// ```
    /// use circuit_runtime::{Breaker, CircuitError, Config};
    ///
    /// let mail = Breaker::new("mail", Config::default());
    /// mail.force_open();
    /// let error = std::io::Error::from(mail.try_acquire().unwrap_err());
    /// assert_eq!(CircuitError::find(&error).map(CircuitError::name), Some("mail"));
    /// ```
    pub fn find<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        sources(error).find_map(<dyn Error>::downcast_ref)
    }
}

/// An error and its causes.
pub(super) fn sources<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| wrapped(error).or_else(|| unwrap(error)))
}

fn wrapped<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    #[cfg(feature = "reqwest")]
    match error.downcast_ref() {
        Some(reqwest_middleware::Error::Middleware(inner)) => return Some(inner.as_ref()),
        Some(reqwest_middleware::Error::Reqwest(inner)) => return Some(inner),
        None => {}
    }
    Some(error.downcast_ref::<io::Error>()?.get_ref()?)
}
