//! The one rule for each kind of value.
//!
//! The rules are `const`, so the compiler applies to the attribute the same code that the builder
//! and settings run.

use super::{Input, RateScope, Value, text};
use crate::base::state::State;
use crate::base::time::nanos;

const MAX_WINDOW_CALLS: u32 = 100_000;
const SECOND: u64 = 1_000_000_000;
const MAX_WINDOW_NANOS: u64 = 3_600 * SECOND;

/// A value, or the remedy for a bad one.
pub(super) type Checked = Result<Value, &'static str>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    Switch,
    Percent,
    Count,
    CountOrZero,
    Time,
    TimeOrZero,
    TimeOrAuto,
    Window,
    Rate,
    RateScope,
    Control,
    /// A name, a closure or a path, which only the program can give.
    Code,
}

impl Rule {
    pub(super) const fn check(self, input: Input<'_>, can_be_off: bool) -> Checked {
        let off = match input {
            Input::Text(text) => text::is_off(text),
            // What `off` means to a YAML 1.1 tool that has rewritten a file.
            Input::Switch(on) => !on,
            _ => false,
        };
        match self {
            Self::Code => Err("this option is code, and can only be set in the attribute"),
            Self::Switch => switch(input),
            Self::CountOrZero if off => Ok(Value::Count(0)),
            _ if off && can_be_off => Ok(Value::Off),
            _ if off => Err("this option cannot be off: give it a value, or leave it out"),
            _ if can_be_off && matches!(number(input), Some(0.0)) => {
                Err("0 does not switch this option off: write \"off\"")
            }
            Self::Percent => percent(input),
            Self::Count => count(input, false),
            Self::CountOrZero => count(input, true),
            Self::Time => time(input, false),
            Self::TimeOrZero => time(input, true),
            Self::TimeOrAuto => match (input, time(input, false)) {
                (Input::Text(it), _) if text::is_word(it, "auto") => Ok(Value::Learned),
                (_, Ok(time)) => Ok(time),
                _ => Err("this option is \"auto\", or a duration such as \"50ms\""),
            },
            Self::Window => window(input),
            Self::Rate => rate(input),
            Self::RateScope => match input {
                Input::Text(it) if text::is_word(it, "replica") => {
                    Ok(Value::Scope(RateScope::Replica))
                }
                Input::Text(it) if text::is_word(it, "fleet") => Ok(Value::Scope(RateScope::Fleet)),
                _ => Err("a rate's scope is \"replica\" or \"fleet\""),
            },
            Self::Control => control(input),
        }
    }
}

const fn number(input: Input<'_>) -> Option<f64> {
    match input {
        Input::Number(number) => Some(number),
        Input::Text(text) => text::number(text, ""),
        Input::Time(_) | Input::Switch(_) | Input::Rate(..) => None,
    }
}

const fn switch(input: Input<'_>) -> Checked {
    let on = match input {
        Input::Switch(on) => Some(on),
        Input::Text(text) => text::switch(text),
        _ => None,
    };
    match on {
        Some(on) => Ok(Value::Switch(on)),
        None => Err("this option is a switch: write true or false"),
    }
}

const fn percent(input: Input<'_>) -> Checked {
    let percent = match (number(input), input) {
        (None, Input::Text(text)) => text::number(text, "%"),
        (number, _) => number,
    };
    match percent {
        Some(percent @ 1.0..=100.0) => Ok(Value::Percent(percent)),
        Some(ratio) if ratio > 0.0 && ratio < 1.0 => {
            Err("a rate is a percentage from 1 to 100, not a ratio: write 50 for half")
        }
        _ => Err("a rate is a percentage from 1 to 100: write a number such as 50"),
    }
}

const fn count(input: Input<'_>, zero: bool) -> Checked {
    match number(input) {
        Some(0.0) if !zero => Err("this count cannot be 0: write 1 or more"),
        // The cast saturates and truncates, so only a whole number in range survives it.
        Some(number) if number as u32 as f64 == number => Ok(Value::Count(number as u32)),
        _ => Err("a count is a whole number, at most 4294967295: write one such as 10"),
    }
}

const fn time(input: Input<'_>, zero: bool) -> Checked {
    let time = match input {
        Input::Time(time) => Some(time),
        Input::Text(text) => text::duration(text),
        Input::Number(_) | Input::Switch(_) | Input::Rate(..) => None,
    };
    match time {
        Some(time) if time.is_zero() && !zero => {
            Err("this duration cannot be zero: write one such as \"500ms\" or \"30s\"")
        }
        Some(time) => Ok(Value::Time(nanos(time).unsigned_abs())),
        None if number(input).is_some() => {
            Err("a duration needs a unit: write a string such as \"500ms\", \"30s\" or \"2m\"")
        }
        None => {
            Err("a duration is a number and a unit (ms, s, m, h or d): write one such as \"1.5s\"")
        }
    }
}

const fn window(input: Input<'_>) -> Checked {
    match (count(input, false), time(input, false)) {
        (Ok(calls @ Value::Count(..=MAX_WINDOW_CALLS)), _) => Ok(calls),
        (_, Ok(time @ Value::Time(nanos @ ..=MAX_WINDOW_NANOS))) if nanos % SECOND == 0 => Ok(time),
        _ => Err(
            "a window is 1 to 100000 calls, or whole seconds from 1s to 1h: write 100 or \"60s\"",
        ),
    }
}

const fn rate(input: Input<'_>) -> Checked {
    let parts = match input {
        Input::Rate(calls, period) => Some((calls as f64, period)),
        Input::Text(text) => text::rate(text),
        _ => None,
    };
    let Some((calls, period)) = parts else {
        return Err(
            "a rate limit is calls for each period: write \"100/s\", \"600/m\" or \"5/250ms\"",
        );
    };
    match count(Input::Number(calls), false) {
        _ if period.is_zero() => {
            Err("the period of a rate limit cannot be zero: write one such as \"100/s\"")
        }
        Ok(Value::Count(calls)) => Ok(Value::Rate { calls, nanos: nanos(period).unsigned_abs() }),
        _ => Err(
            "a rate limit allows a whole number of calls, 1 or more: for half a call a second, write \"1/2s\"",
        ),
    }
}

const fn control(input: Input<'_>) -> Checked {
    let state = match input {
        Input::Text(it) if text::is_word(it, "forcedopen") || text::is_word(it, "forceopen") => {
            State::ForcedOpen
        }
        Input::Text(it) if text::is_word(it, "bypassed") || text::is_word(it, "bypass") => {
            State::Bypassed
        }
        Input::Text(it) if text::is_word(it, "observeonly") => State::ObserveOnly,
        _ => return Err("a control is \"forced_open\", \"bypassed\", \"observe_only\" or \"off\""),
    };
    Ok(Value::Control(state))
}
