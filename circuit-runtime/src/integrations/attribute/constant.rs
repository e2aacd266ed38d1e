//! Checks an attribute's values while the user's crate compiles. A panic here is a compile error.

use crate::options::{self, Input, Opt, Value};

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
