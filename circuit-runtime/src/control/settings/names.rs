//! Matches names as people spell them.

use std::collections::HashMap;

use crate::options::{ADVICE, Opt};

/// Makes `failureRate`, `failure-rate` and `FAILURE_RATE` equal.
pub(super) fn fold_key(key: &str) -> String {
    key.trim().replace(['_', '-', ' '], "").to_lowercase()
}

/// Makes `Price-List` and `PRICE_LIST` equal. A variable's name can hold no `-`, `.` or space.
pub(super) fn fold_breaker(name: &str) -> String {
    name.trim().replace(['-', '.', ' '], "_").to_lowercase()
}

/// The option of this name.
pub(super) fn option(key: &str) -> Option<Opt> {
    let folded = fold_key(key);
    Opt::all().find(|option| option.name().bytes().filter(|byte| *byte != b'_').eq(folded.bytes()))
}

/// What to write instead of an option that does not exist.
pub(super) fn advice(key: &str) -> String {
    let folded = fold_key(key);
    if let Some((_, advice)) = ADVICE.iter().find(|(other, _)| *other == folded) {
        return (*advice).to_owned();
    }
    match Opt::all()
        .find(|option| option.elsewhere().0.iter().any(|it| it.eq_ignore_ascii_case(&folded)))
    {
        Some(option) if option.is_code() => {
            format!("here it is `{}`, which only the attribute takes", option.name())
        }
        Some(option) => {
            format!("here it is `{0}`, as in `{0} = {1}`", option.name(), option.elsewhere().1)
        }
        None => suggest(
            key,
            &Opt::all().filter(|it| !it.is_code()).map(Opt::name).collect::<Vec<_>>(),
            "options",
        ),
    }
}

/// For a variable such as `CIRCUIT_PRICES_WINDOW`, the breakers that it would name if it had its
/// underscores doubled, with all separators left out. It may as well be some other program's.
pub(super) fn meant_for(variable: &str) -> Vec<String> {
    let Some(path) = fold_breaker(variable).strip_prefix("circuit_").map(fold_key) else {
        return Vec::new();
    };
    let options = Opt::all().filter(|option| !option.is_code());
    options
        .filter_map(|option| path.strip_suffix(&fold_key(option.name())).map(str::to_owned))
        .collect()
}

pub(super) fn is_among(meant: &[String], name: &str) -> bool {
    meant.contains(&fold_key(&fold_breaker(name)))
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

    /// The indices of the breakers that `name` may stand for.
    pub(super) fn find(&self, name: &str) -> &[usize] {
        self.folded.get(&fold_breaker(name)).map_or(&[], Vec::as_slice)
    }

    /// The remedy for a name that does not stand for exactly one.
    pub(super) fn remedy(&self, name: &str) -> String {
        match *self.find(name) {
            [first, second, ..] => format!(
                "settings cannot tell the breakers {:?} and {:?} apart: rename one of them",
                self.names[first], self.names[second],
            ),
            _ if self.names.is_empty() => "unknown breaker: register it first".to_owned(),
            _ => format!("unknown breaker: {}", suggest(name, self.names, "breakers")),
        }
    }
}

fn suggest(written: &str, known: &[&str], what: &str) -> String {
    const LISTED: usize = 25;
    let written: String = fold_key(written).chars().take(64).collect();
    let likeness = known.iter().map(|name| (strsim::jaro_winkler(&written, &fold_key(name)), name));
    match likeness.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness > 0.8 => format!("did you mean {nearest:?}?"),
        _ if known.len() > LISTED => format!("the {what} include {:?}", &known[..LISTED]),
        _ => format!("the {what} are {known:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_finds_its_own_breaker_and_gets_short_advice() {
        let mut random = fastrand::Rng::with_seed(14);
        let pieces = ["CIRCUIT", "_", "__", "-", ".", " ", "window", "Rate", "é", "İ", "ß", "\0"];
        for _ in 0..2_000 {
            let name: String =
                (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(Directory::of(&[&name]).find(&name), [0], "{name:?}");
            assert!(advice(&name).len() < 600 && meant_for(&name).len() <= name.len(), "{name:?}");
        }
    }
}
