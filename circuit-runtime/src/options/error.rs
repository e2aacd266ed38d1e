//! The error for options that cannot be used.

use std::fmt;

const MOST_PROBLEMS: usize = 20;
/// In characters.
const LONGEST_PROBLEM: usize = 600;

/// One or more options were refused, and nothing was changed.
///
/// It prints up to 20 problems, each on a line of its own, with where the option was written and the remedy.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    problems: Vec<String>,
}

impl ConfigError {
    /// Each problem, in words.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// Fails if there is any problem.
    pub(crate) fn check(problems: Vec<String>) -> Result<(), Self> {
        let mut bounded = Problems::default();
        problems.into_iter().for_each(|problem| bounded.add(|| problem));
        bounded.check()
    }
}

/// Collects problems, in bounded time and memory however many there are.
#[derive(Debug, Default)]
pub(crate) struct Problems {
    listed: Vec<String>,
    unlisted: usize,
}

impl Problems {
    pub(crate) fn add(&mut self, describe: impl FnOnce() -> String) {
        if self.listed.len() < MOST_PROBLEMS {
            self.listed.push(shorten(&describe(), LONGEST_PROBLEM));
        } else {
            self.unlisted += 1;
        }
    }

    pub(crate) fn check(mut self) -> Result<(), ConfigError> {
        self.listed.extend((self.unlisted > 0).then(|| format!("and {} more", self.unlisted)));
        if self.listed.is_empty() { Ok(()) } else { Err(ConfigError { problems: self.listed }) }
    }
}

/// Shortens a text of over `most` characters by leaving out its middle. The end is kept because the text of a
/// problem ends with its remedy.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    let start = text.char_indices().nth(most / 2).map(|(index, _)| index);
    let end = text.char_indices().nth_back(most / 2).map(|(index, _)| index);
    match start.zip(end).filter(|(start, end)| start < end) {
        Some((start, end)) => format!("{}…{}", &text[..start], &text[end..]),
        None => text.to_owned(),
    }
}

impl From<String> for ConfigError {
    fn from(problem: String) -> Self {
        Self { problems: vec![shorten(&problem, LONGEST_PROBLEM)] }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problems.join("\n"))
    }
}

// `main` and `unwrap` print `Debug`, and that is where people read this error.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}
