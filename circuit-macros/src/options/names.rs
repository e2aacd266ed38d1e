//! Finds an option by its name, or what somebody who wrote another name may have meant.

use super::row::Row;
use super::table::{ADVICE, OPTIONS};

pub(super) fn find(name: &str) -> Option<&'static Row> {
    OPTIONS.iter().find(|option| option.name == name)
}

/// The error for an option that does not exist.
pub(super) fn unknown(name: &str) -> String {
    format!("unknown option `{name}`; {}", advice(&fold(name)))
}

fn advice(folded: &str) -> String {
    if let Some((_, advice)) = ADVICE.iter().find(|(other, _)| *other == folded) {
        return (*advice).to_owned();
    }
    if let Some(option) =
        OPTIONS.iter().find(|option| option.elsewhere.iter().any(|it| fold(it) == folded))
    {
        return format!("here it is `{0}`, as in `{0} = {1}`", option.name, option.example);
    }
    let likeness = |option: &Row| strsim::jaro_winkler(folded, &fold(option.name));
    match OPTIONS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{}`?", nearest.name),
        _ => {
            let names: Vec<&str> = OPTIONS.iter().map(|option| option.name).collect();
            format!("the options are {}", names.join(", "))
        }
    }
}

/// Makes `failureRate`, `failure-rate` and `failure_rate` equal.
fn fold(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}
