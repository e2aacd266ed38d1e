//! Checks an attribute's values while the user's crate compiles. A panic here is a compile error.

use std::time::Duration;

use crate::options::{self, Input, Opt, Value, Window};

/// Applies an option's rule.
#[track_caller]
pub const fn checked(option: Opt, input: Input<'_>) -> (Opt, Value) {
    match option.check(input) {
        Ok(value) => (option, value),
        Err(remedy) => panic!("{}", remedy),
    }
}

/// Gives `checked` back, unless it is shorter than `floor`.
#[track_caller]
pub const fn at_least(checked: (Opt, Value), floor: (Opt, Value), remedy: &str) -> (Opt, Value) {
    assert!(!checked.1.is_shorter_than(floor.1), "{}", remedy);
    checked
}

/// Applies the rule for names.
#[track_caller]
pub const fn name(name: &'static str) -> &'static str {
    match options::check_name(name) {
        Ok(()) => name,
        Err(remedy) => panic!("{}", remedy),
    }
}

/// A constant whose type says what it means. Traits cannot be called in `const`, so each type has
/// an inherent `input`.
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
