//! How the breaker's error takes the function's own error type.
//!
//! Method lookup on `&&&Returns` takes the first way that fits, from most references to fewest.

use std::error::Error;
use std::{fmt, io};

use super::Returns;
use crate::base::error::CircuitError;

/// An error type that converts from `CircuitError`, or else from `io::Error`.
pub trait Converts<E> {
    /// The conversion.
    fn conversion(&self) -> fn(CircuitError) -> E;
}

impl<R, T, E: From<CircuitError>> Converts<E> for &&Returns<R, T, E> {
    #[inline]
    fn conversion(&self) -> fn(CircuitError) -> E {
        E::from
    }
}

impl<R, T, E: From<io::Error>> Converts<E> for &Returns<R, T, E> {
    #[inline]
    fn conversion(&self) -> fn(CircuitError) -> E {
        |error| io::Error::new(error.io_kind(), Envelope(error)).into()
    }
}

impl<R, T, E> Returns<R, T, E> {
    /// The conversion for an error type that has neither `From<CircuitError>` nor `From<io::Error>`.
    #[inline]
    pub fn conversion(&self) -> fn(CircuitError) -> E
    where
        E: CarriesRefusal,
    {
        E::carry
    }

    /// Checks the option `into_error`.
    #[inline]
    pub fn into_error(
        self,
        convert: impl FnOnce(CircuitError) -> E,
    ) -> impl FnOnce(CircuitError) -> E {
        convert
    }
}

/// Keeps the error among the sources of what wraps an `io::Error`. That gives as its source not what it holds, but
/// the source of that, and a transparent wrapper or an `Arc` gives no access to the `io::Error` itself.
#[derive(Debug)]
struct Envelope(CircuitError);

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Envelope {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

/// An error type that the attribute converts to by itself: `String`, and with the feature `http` a `StatusCode`, alone
/// or paired with a text.
///
/// These are no `From` impls, which could break type inference in any crate that depends on this one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no way to say that the breaker refused a call",
    label = "this needs `into_error`, `From<CircuitError>` or `From<io::Error>`",
    note = "add `into_error = |error| ...` to the attribute, to make a `{Self}` of a `CircuitError`",
    note = "or return a type that has room for one, such as `anyhow::Error`, or add a `fallback = ...`"
)]
#[cfg_attr(
    not(feature = "http"),
    diagnostic::on_unimplemented(
        note = "axum's `Response` and `StatusCode` need a feature: `cargo add circuit-runtime --features axum`"
    )
)]
#[cfg_attr(
    not(feature = "tonic"),
    diagnostic::on_unimplemented(note = "tonic's `Status` needs the feature `tonic`")
)]
pub trait CarriesRefusal {
    /// The breaker's error as this type.
    fn carry(error: CircuitError) -> Self;
}

#[diagnostic::do_not_recommend]
impl CarriesRefusal for String {
    fn carry(error: CircuitError) -> Self {
        error.to_string()
    }
}

#[cfg(feature = "http")]
#[diagnostic::do_not_recommend]
impl CarriesRefusal for http::StatusCode {
    fn carry(error: CircuitError) -> Self {
        error.http_status()
    }
}

#[cfg(feature = "http")]
#[diagnostic::do_not_recommend]
impl<Text: From<&'static str>> CarriesRefusal for (http::StatusCode, Text) {
    fn carry(error: CircuitError) -> Self {
        (error.http_status(), error.public_text().into())
    }
}
