//! The table of options and the one rule for each.
//!
//! The rules are `const`, so the compiler applies to the attribute the same code that the builder
//! and settings run.

use std::fmt;
use std::time::Duration;

use super::text;

const MAX_WINDOW_CALLS: u32 = 100_000;
const MAX_WINDOW_SECONDS: u64 = 3_600;

/// Declares [`Opt`] from one row for each option: variant, name, rule and built-in value.
macro_rules! options {
    ($($variant:ident $name:literal $rule:expr, $built_in:expr;)*) => {
        /// An option that takes a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Opt {
            $(#[doc = $name] $variant,)*
        }

        impl Opt {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) const fn built_in(self) -> Value {
                match self { $(Self::$variant => $built_in,)* }
            }

            const fn rule(self) -> Rule {
                match self { $(Self::$variant => $rule,)* }
            }
        }
    };
}

options! {
    FailureRate         "failure_rate"         Rule::Rate,                 Value::Rate(50.0);
    Window              "window"               Rule::Window,               Value::Count(100);
    MinCalls            "min_calls"            Rule::COUNT,                Value::Count(20);
    ConsecutiveFailures "consecutive_failures" Rule::OrOff(&Rule::COUNT),  Value::Off;
    SlowCall            "slow_call"            Rule::OrOff(&Rule::TIME),   Value::Off;
    SlowCallRate        "slow_call_rate"       Rule::Rate,                 Value::Rate(50.0);
    AbandonedAfter      "abandoned_after"      Rule::OrOff(&Rule::PAUSE),  Value::millis(500);
    OpenFor             "open_for"             Rule::TIME,                 Value::millis(60_000);
    MaxOpenFor          "max_open_for"         Rule::OrOff(&Rule::TIME),   Value::Off;
    HalfOpenCalls       "half_open_calls"      Rule::COUNT,                Value::Count(3);
    MaxConcurrent       "max_concurrent"       Rule::OrOff(&Rule::COUNT),  Value::Off;
    MaxKeys             "max_keys"             Rule::COUNT,                Value::Count(10_000);
    Timeout             "timeout"              Rule::OrOff(&Rule::TIME),   Value::Off;
    Retries             "retries"              Rule::Count { zero: true }, Value::Count(0);
    Backoff             "backoff"              Rule::PAUSE,                Value::millis(100);
    MaxBackoff          "max_backoff"          Rule::PAUSE,                Value::millis(10_000);
}

impl Opt {
    /// The options that all functions of one name share. They come first in the table.
    pub(crate) const OF_BREAKER: &[Self] = Self::ALL.split_at(Self::Timeout as usize).0;
    /// The options that each function has for itself.
    pub(crate) const OF_FUNCTION: &[Self] = Self::ALL.split_at(Self::Timeout as usize).1;

    /// Turns what was written into a value, or says what to write instead.
    pub(crate) const fn check(self, input: Input<'_>) -> Checked {
        self.rule().check(input)
    }
}

/// A value as it was written.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// An integer or a decimal.
    Number(f64),
    /// A string, such as `"1.5s"`, `"25%"` or `"off"`.
    Text(&'a str),
    /// A `Duration`.
    Time(Duration),
}

impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Time(time) => write!(f, "{time:?}"),
        }
    }
}

/// A value that passed its option's rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// The option does not apply.
    Off,
    /// A percentage.
    Rate(f64),
    /// A whole number.
    Count(u32),
    /// A duration.
    Time(Duration),
}

impl Value {
    const fn millis(millis: u64) -> Self {
        Self::Time(Duration::from_millis(millis))
    }

    pub(crate) fn rate(self) -> Option<f64> {
        match self {
            Self::Rate(rate) => Some(rate),
            _ => None,
        }
    }

    pub(crate) fn count(self) -> Option<u32> {
        match self {
            Self::Count(count) => Some(count),
            _ => None,
        }
    }

    pub(crate) fn time(self) -> Option<Duration> {
        match self {
            Self::Time(time) => Some(time),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Rate(rate) => write!(f, "{rate}"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Time(time) => write!(f, "{time:?}"),
        }
    }
}

/// A value, or the remedy for a bad one.
type Checked = Result<Value, &'static str>;

#[derive(Clone, Copy)]
enum Rule {
    Rate,
    Count { zero: bool },
    Time { zero: bool },
    Window,
    OrOff(&'static Rule),
}

impl Rule {
    const COUNT: Self = Self::Count { zero: false };
    const TIME: Self = Self::Time { zero: false };
    const PAUSE: Self = Self::Time { zero: true };

    const fn check(self, input: Input<'_>) -> Checked {
        let off = matches!(input, Input::Text(text) if text::is_off(text));
        match self {
            Self::OrOff(_) if off => Ok(Value::Off),
            Self::OrOff(_) if matches!(number(input), Some(0.0)) => {
                Err("0 does not switch this option off: write \"off\"")
            }
            Self::OrOff(rule) => rule.check(input),
            Self::Count { zero: true } if off => Ok(Value::Count(0)),
            _ if off => Err("this option cannot be off: give it a value, or leave it out"),
            Self::Rate => rate(input),
            Self::Count { zero } => count(input, zero),
            Self::Time { zero } => time(input, zero),
            Self::Window => window(input),
        }
    }
}

const fn number(input: Input<'_>) -> Option<f64> {
    match input {
        Input::Number(number) => Some(number),
        Input::Text(text) => text::number(text, ""),
        Input::Time(_) => None,
    }
}

const fn rate(input: Input<'_>) -> Checked {
    let percent = match (number(input), input) {
        (None, Input::Text(text)) => text::number(text, "%"),
        (number, _) => number,
    };
    match percent {
        Some(percent @ 1.0..=100.0) => Ok(Value::Rate(percent)),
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
        Input::Number(_) => None,
    };
    match time {
        Some(time) if time.is_zero() && !zero => {
            Err("this duration cannot be zero: write one such as \"500ms\" or \"30s\"")
        }
        Some(time) => Ok(Value::Time(time)),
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
        (_, Ok(Value::Time(time)))
            if time.subsec_nanos() == 0 && time.as_secs() <= MAX_WINDOW_SECONDS =>
        {
            Ok(Value::Time(time))
        }
        _ => Err(
            "a window is 1 to 100000 calls, or whole seconds from 1s to 1h: write 100 or \"60s\"",
        ),
    }
}
