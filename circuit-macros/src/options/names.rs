//! Finds an option by its name, or what somebody who wrote another name may have meant.

use super::row::Row;
use super::table::OPTIONS;

/// resilience4j's options that have no plain counterpart.
#[rustfmt::skip]
const ADVICE: &[(&str, &str)] = &[
    ("slidingwindowtype", "the value says which kind it is: `window = 100` counts calls and `window = \"60s\"` counts time"),
    ("maxattempts", "write `retries`, which leaves out the first call: 3 attempts are `retries = 2`"),
    ("automatictransitionfromopentohalfopenenabled", "leave it out: an open breaker always becomes half-open when its wait is over"),
    ("maxwaitdurationinhalfopenstate", "leave it out: trials that hang count as failures once they are overdue"),
    ("enableexponentialbackoff", "leave it out: retry pauses always double, and the open wait doubles up to `max_open_for`"),
    ("exponentialbackoffmultiplier", "leave it out: retry pauses always double"),
    ("registerhealthindicator", "leave it out: an open breaker never fails a health check, and the feature `admin` shows its state"),
];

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
