//! What a breaker is told: options, their rules, and how their sources are merged.

mod builder;
mod config;
mod error;
mod origin;
mod rules;
mod sources;
mod table;
mod text;
mod value;

pub use builder::ConfigBuilder;
pub(crate) use builder::Unchecked;
pub use config::{Config, Window};
pub use error::ConfigError;
pub use origin::{EffectiveOption, Origin, SourceLocation};
pub(crate) use sources::{Declaration, Setting, Sources};
pub use table::Opt;
pub(crate) use table::Scope;
pub use value::{Input, Value};

/// Checked options, as one piece of code wrote them.
pub(crate) type Stated = [(Opt, Value)];

pub(crate) const fn find(mut stated: &Stated, option: Opt) -> Option<Value> {
    while let [(other, value), rest @ ..] = stated {
        if *other as usize == option as usize {
            return Some(*value);
        }
        stated = rest;
    }
    None
}

/// The rule for a breaker's name.
pub(crate) const fn check_name(name: &str) -> Result<(), &'static str> {
    if name.trim_ascii().is_empty() {
        return Err("a breaker's name cannot be empty: name the dependency, such as \"payments\"");
    }
    Ok(())
}
