//! Where a value came from.

use std::fmt;

/// A place in the program's source.
pub type SourceLocation = &'static std::panic::Location<'static>;

/// The source of an option's value. Later variants win over earlier ones.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Nobody stated it.
    BuiltIn,
    /// The `[default]` section of the settings. Holds the file and key, or the environment variable.
    Default(String),
    /// An attribute, or a call of `register` or `Breaker::new`.
    Code(SourceLocation),
    /// The breaker's own section of the settings. Holds the file and key.
    Settings(String),
    /// The environment variable of this name.
    Environment(String),
    /// The breaker's own section of the settings that were published to the fleet. Holds the key.
    Fleet(String),
}

impl Origin {
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::BuiltIn => 0,
            Self::Default(_) => 1,
            Self::Code(_) => 2,
            Self::Settings(_) => 3,
            Self::Environment(_) => 4,
            Self::Fleet(_) => 5,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::Code(location) => write!(f, "{}:{}", location.file(), location.line()),
            Self::Default(place)
            | Self::Settings(place)
            | Self::Environment(place)
            | Self::Fleet(place) => f.write_str(place),
        }
    }
}

/// The value that an option has now, from [`Breaker::options`](crate::Breaker::options).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EffectiveOption {
    /// The option, spelt as in the attribute.
    pub name: &'static str,
    /// Its value, spelt as in a settings file: `50`, `1.5s` or `off`.
    pub value: String,
    /// Where the value came from.
    pub origin: Origin,
    /// For timeout and retry options, the function that has this value.
    pub function: Option<SourceLocation>,
}
