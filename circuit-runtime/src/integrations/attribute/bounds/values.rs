//! The types that an option's value may have.

use std::time::Duration;

use crate::options::{Input, Window};

/// A constant that is an option's value: a number, a `&str`, a `bool`, a `Duration` or a `Window`.
// Traits cannot be called in `const`, so each type has an inherent `input`.
#[derive(Debug)]
pub struct Constant<T>(pub T);

macro_rules! inputs {
    ($($($type:ty),+ => |$value:ident| $input:expr;)*) => {$($(
        impl Constant<$type> {
            /// The value as the rules take it.
            pub const fn input(self) -> Input<'static> {
                let $value = self.0;
                $input
            }
        }
    )+)*};
}

inputs! {
    u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64 => |n| Input::Number(n as f64);
    &'static str => |text| Input::Text(text);
    bool => |on| Input::Switch(on);
    Duration => |time| Input::Time(time);
    Window => |window| window.input();
}

/// The value of `cost`, or of an expression for `retries`.
#[diagnostic::on_unimplemented(
    message = "this option is a whole number, not `{Self}`",
    label = "give it an integer"
)]
pub trait WholeNumber {
    /// A negative number is zero.
    fn units(self) -> u64;
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl WholeNumber for $type {
            #[inline]
            fn units(self) -> u64 {
                (self as i128).max(0) as u64
            }
        }
    )*};
}

whole_numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

/// The value of an expression for `timeout` or `deadline`.
#[diagnostic::on_unimplemented(
    message = "a time limit is a `Duration` or an `Option<Duration>`, not `{Self}`",
    label = "give it a unit, as `Duration::from_millis(..)` does"
)]
pub trait TimeLimit {
    /// `None` means no limit.
    fn limit(self) -> Option<Duration>;
}

#[diagnostic::do_not_recommend]
impl TimeLimit for Duration {
    #[inline]
    fn limit(self) -> Option<Duration> {
        Some(self)
    }
}

#[diagnostic::do_not_recommend]
impl TimeLimit for Option<Duration> {
    #[inline]
    fn limit(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: TimeLimit + Copy> TimeLimit for &T {
    #[inline]
    fn limit(self) -> Option<Duration> {
        T::limit(*self)
    }
}
