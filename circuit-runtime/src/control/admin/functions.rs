//! A breaker's functions and options as JSON.

use std::time::Duration;

use serde_json::{Value, json};

use crate::dependency::Breaker;
use crate::options::{EffectiveOption, Origin};
use crate::registry::site::{Site, sites_of};

/// The options that all the breaker's functions share.
pub(super) fn shared_options(breaker: &Breaker) -> Value {
    let shared = breaker.options().into_iter().filter(|it| it.function.is_none());
    let with_present_value = |it: EffectiveOption| {
        let now = (it.value == "learned").then(|| learned(breaker, it.name));
        let mut option = option(it);
        if let Some(now) = now {
            option["now"] = now.into();
        }
        option
    };
    shared.map(with_present_value).collect()
}

/// What an option that is left to the breaker comes to at present.
fn learned(breaker: &Breaker, option: &str) -> Option<String> {
    let ([wait, longest], learned) = breaker.circuit().peek(|it| (it.waits(), it.learned()));
    let time = match option {
        "open_for" => wait,
        "max_open_for" => longest,
        "abandoned_after" => learned.overdue_after?.duration(),
        "failure_rate" => {
            let rate = breaker.config().failure_rate();
            return Some(format!("{rate}%, and for quick errors only once successes have stopped"));
        }
        _ => return None,
    };
    Some(format!("{:?}", Duration::from_millis(time.as_millis() as u64)))
}

pub(super) fn functions(breaker: &Breaker) -> Value {
    let sources = breaker.dependency.sources();
    let function = |site: &Site| {
        let declaration = site.declaration();
        json!({
            "name": function_name((site.inner_path)()),
            "location": Origin::Code(declaration.location).to_string(),
            "fallback": site.has_fallback,
            "options": sources.effective_for(&declaration).map(option).collect::<Value>(),
        })
    };
    sites_of(breaker.name()).into_iter().map(function).collect()
}

fn option(option: EffectiveOption) -> Value {
    json!({ "name": option.name, "value": option.value, "origin": option.origin.to_string() })
}

/// `Orders::quote`, from `shop::Orders<_>::quote::{{closure}}::Inner` and the like.
///
/// The compiler does not promise the form of a path, so an odd one only gives an odd name.
fn function_name(inner_path: &str) -> String {
    let path = inner_path.replace("::{{closure}}", "");
    match segments(&path)[..] {
        [.., owner, function, _inner] => format!("{}::{function}", owner_name(owner)),
        _ => path,
    }
}

/// `Type`, from `Type<_>`, `<a::Type as Trait>`, `<impl a::Type>` or `<impl Trait for a::Type>`.
fn owner_name(owner: &str) -> &str {
    let owner = owner.strip_prefix('<').and_then(|it| it.strip_suffix('>')).unwrap_or(owner);
    let owner = owner.split_once(" as ").map_or(owner, |(own_type, _)| own_type);
    let owner = owner.split_once(" for ").map_or(owner, |(_, own_type)| own_type);
    let owner = owner.split_once('<').map_or(owner, |(plain, _)| plain);
    owner.rsplit([':', ' ']).next().unwrap_or(owner)
}

/// Splits a path at each `::` that is not between angle brackets.
fn segments(path: &str) -> Vec<&str> {
    let (mut depth, mut previous) = (0, ' ');
    let is_separator = |letter: char| {
        depth += i32::from(letter == '<') - i32::from(letter == '>' && previous != '-');
        previous = letter;
        letter == ':' && depth == 0
    };
    path.split(is_separator).filter(|segment| !segment.is_empty()).collect()
}
