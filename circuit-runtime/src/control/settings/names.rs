//! Matches names as people spell them.

use std::collections::HashMap;

use crate::options::Opt;

/// Makes `failureRate`, `failure-rate` and `FAILURE_RATE` equal.
pub(super) fn fold_key(key: &str) -> String {
    key.trim().replace(['_', '-', ' '], "").to_lowercase()
}

/// Makes `Price-List` and `PRICE_LIST` equal. A variable's name can hold no `-`, `.` or space.
pub(super) fn fold_breaker(name: &str) -> String {
    name.trim().replace(['-', '.', ' '], "_").to_lowercase()
}

/// The option of this name, or the remedy.
pub(super) fn option(key: &str) -> Result<Opt, String> {
    let folded = fold_key(key);
    if let Some(option) = Opt::all().find(|option| fold_key(option.name()) == folded) {
        return Ok(option);
    }
    let options: Vec<&str> = Opt::all().filter(|it| !it.is_code()).map(Opt::name).collect();
    Err(format!("unknown option: {}", suggest(key, &options, "options")))
}

/// Whether a variable such as `CIRCUIT_PRICES_WINDOW` names a listed breaker and an option, and so
/// is a slip and not some other program's.
pub(super) fn lacks_underscores(variable: &str) -> bool {
    let folded = fold_breaker(variable);
    let Some(path) = folded.strip_prefix("circuit_") else { return false };
    let names =
        Opt::all().filter(|it| !it.is_code()).filter_map(|option| path.strip_suffix(option.name()));
    names.map(|name| name.trim_end_matches('_')).any(|name| {
        name == "default"
            || crate::registry::api::breakers().iter().any(|it| fold_breaker(it.name()) == name)
    })
}

/// The listed breakers, by their folded names.
pub(super) struct Directory<'a> {
    names: &'a [&'a str],
    folded: HashMap<String, Vec<usize>>,
}

impl<'a> Directory<'a> {
    pub(super) fn of(names: &'a [&'a str]) -> Self {
        let mut folded: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            folded.entry(fold_breaker(name)).or_default().push(index);
        }
        Self { names, folded }
    }

    /// The index of the one breaker that `name` stands for, or the remedy.
    pub(super) fn find(&self, name: &str) -> Result<usize, String> {
        match self.folded.get(&fold_breaker(name)).map_or(&[][..], Vec::as_slice) {
            [] if self.names.is_empty() => Err("unknown breaker: register it first".to_owned()),
            [] => Err(format!("unknown breaker: {}", suggest(name, self.names, "breakers"))),
            &[index] => Ok(index),
            &[first, second, ..] => Err(format!(
                "settings cannot tell the breakers {:?} and {:?} apart: rename one of them",
                self.names[first], self.names[second],
            )),
        }
    }
}

fn suggest(written: &str, known: &[&str], what: &str) -> String {
    const LISTED: usize = 20;
    let written: String = fold_key(written).chars().take(64).collect();
    let likeness = known.iter().map(|name| (strsim::jaro_winkler(&written, &fold_key(name)), name));
    match likeness.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness > 0.8 => format!("did you mean {nearest:?}?"),
        _ if known.len() > LISTED => format!("the {what} include {:?}", &known[..LISTED]),
        _ => format!("the {what} are {known:?}"),
    }
}
