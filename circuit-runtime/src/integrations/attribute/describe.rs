//! Gives the text of a function's error where it has one, without asking `Error` or `Display` of any.

use std::error::Error;
use std::fmt::Display;
use std::ops::Deref;

use super::bounds::Returns;
use crate::base::text::ErrorText;
use crate::execution::Describe;

/// Method lookup on `&&&&Returns` takes the first impl that fits, from most references to fewest.
pub trait Describer<E> {
    /// Gives an error's text, with its root cause if it has sources.
    fn describer(&self) -> Describe<E>;
}

impl<R, T, E: Error> Describer<E> for &&&Returns<R, T, E> {
    #[inline]
    fn describer(&self) -> Describe<E> {
        |error| Some(ErrorText::of(error))
    }
}

/// For what points to an error, as `anyhow::Error` and a box do.
impl<R, T, E: Deref<Target: Error>> Describer<E> for &&Returns<R, T, E> {
    #[inline]
    fn describer(&self) -> Describe<E> {
        |error| Some(ErrorText::of(&**error))
    }
}

impl<R, T, E: Display> Describer<E> for &Returns<R, T, E> {
    #[inline]
    fn describer(&self) -> Describe<E> {
        |error| Some(ErrorText::new(error, None))
    }
}

impl<R, T, E> Describer<E> for Returns<R, T, E> {
    #[inline]
    fn describer(&self) -> Describe<E> {
        no_text
    }
}

/// For an error that cannot be shown, or whose type is left to inference.
#[inline]
pub fn no_text<E>(_: &E) -> Option<ErrorText> {
    None
}
