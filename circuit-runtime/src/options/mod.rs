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
#[cfg(feature = "settings")]
pub(crate) use error::{Problems, shorten};
pub use origin::{EffectiveOption, Origin, SourceLocation};
#[cfg(feature = "settings")]
pub(crate) use sources::Source;
pub(crate) use sources::{Declaration, Setting, Sources};
#[cfg(feature = "settings")]
pub(crate) use table::ADVICE;
pub use table::Opt;
pub(crate) use table::Scope;
#[cfg(all(feature = "admin", any(feature = "fleet", feature = "inject")))]
pub(crate) use text::duration;
pub use value::{Input, RateScope, Value};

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

/// A function's option as stated, or else its built-in value, raised to the option that it may not
/// be shorter than.
pub(crate) const fn function_value(stated: &Stated, option: Opt) -> Value {
    match (find(stated, option), option.at_least()) {
        (Some(value), _) => value,
        (None, Some(floor)) if option.built_in().is_shorter_than(function_value(stated, floor)) => {
            function_value(stated, floor)
        }
        (None, _) => option.built_in(),
    }
}

/// The options of a function that lack one that they need, or are shorter than they may be.
pub(crate) fn function_problems(stated: &Stated, given: impl Iterator<Item = Opt>) -> Vec<String> {
    let problem = |option: Opt| {
        if let Some(needed) = option.needs().filter(|needed| find(stated, *needed).is_none()) {
            return Some(option.useless_without(needed));
        }
        too_short(stated, option)
    };
    given.filter_map(problem).collect()
}

/// The remedy, if a function states `option` shorter than the option that it has to reach.
pub(crate) fn too_short(stated: &Stated, option: Opt) -> Option<String> {
    let floor = option.at_least()?;
    find(stated, option)?.is_shorter_than(find(stated, floor)?).then(|| option.shorter_than(floor))
}

/// The rule for a breaker's name.
pub(crate) const fn check_name(name: &str) -> Result<(), &'static str> {
    if name.trim_ascii().is_empty() {
        return Err("a breaker's name cannot be empty: name the dependency, such as \"payments\"");
    }
    Ok(())
}
