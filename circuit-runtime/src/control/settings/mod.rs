//! Options from files and the environment. Needs the feature `settings`.

mod names;
mod reader;
mod source;
mod tree;

use std::path::Path;

use serde::{Deserialize, Deserializer};

use crate::options::{ConfigError, Origin, Scope, Setting};
use crate::registry::Registry;
use reader::Reader;
use tree::Tree;

/// Options for listed breakers, to be put in force by [`configure`].
///
/// Later wins: built-in, `[default]`, the attribute, `[breakers.NAME]`, the environment.
///
/// ```toml
/// [default]
/// open_for = "30s"
///
/// [breakers.prices]    # CIRCUIT__PRICES__FAILURE_RATE=25 does the same
/// failure_rate = 25
/// ```
///
/// It is also `Deserialize`, to sit inside an application's own configuration.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    defaults: Vec<Setting>,
    sections: Vec<Section>,
}

/// What one source says about one breaker.
#[derive(Clone, Debug)]
struct Section {
    /// As it was written.
    name: String,
    /// For errors.
    place: String,
    settings: Vec<Setting>,
}

impl Settings {
    /// Reads a `.toml`, `.yaml`, `.yml` or `.json` file, and lays the environment over it.
    ///
    /// # Errors
    ///
    /// The file is missing, over 1 MiB or malformed, or an option or value is wrong. Every
    /// problem is named at once, with its file or variable, its key and the remedy.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let mut reader = Reader::default();
        reader.file(path.as_ref());
        reader.environment();
        reader.finish()
    }

    /// Reads the variables `CIRCUIT__NAME__OPTION` and `CIRCUIT__DEFAULT__OPTION`.
    ///
    /// # Errors
    ///
    /// Names every variable that is wrong, with the remedy.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::default().with_env()
    }

    /// Lays the environment over settings that were deserialized.
    ///
    /// # Errors
    ///
    /// As for [`Self::from_env`].
    pub fn with_env(self) -> Result<Self, ConfigError> {
        let mut reader = Reader::over(self);
        reader.environment();
        reader.finish()
    }

    /// The settings of each of these breakers, and the sections that fit none or several.
    fn assign(&self, breakers: &[&str]) -> (Vec<Vec<Setting>>, Vec<String>) {
        let mut assigned: Vec<Vec<Setting>> = vec![self.defaults.clone(); breakers.len()];
        let mut problems: Vec<String> = Vec::new();
        let directory = names::Directory::of(breakers);
        for section in &self.sections {
            match directory.find(&section.name) {
                Ok(index) => assigned[index].extend_from_slice(&section.settings),
                Err(remedy) => problems.push(format!("{}: {remedy}", section.place)),
            }
        }
        (assigned, problems)
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut reader = Reader::default();
        reader.document("settings", Tree::deserialize(deserializer)?.0);
        reader.finish().map_err(serde::de::Error::custom)
    }
}

/// Puts settings in force, in place of any that were applied before. Safe at any time.
///
/// Every breaker keeps its state, and keeps its window unless the kind or size changes. Timeout and
/// retry settings reach only the functions that use `timeout`, `deadline` or `retries`.
///
/// ```no_run
/// circuit_runtime::configure(circuit_runtime::Settings::load("circuit.toml")?)?;
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
///
/// # Errors
///
/// A breaker is unknown, or its options make no sense together. Nothing is applied.
pub fn configure(settings: Settings) -> Result<(), ConfigError> {
    Registry::with_current(|it| it.configure(&settings.defaults, |names| settings.assign(names)))?;
    warn_of_unused(&settings);
    Ok(())
}

/// A `Policy` may still take these up, so they are not errors.
fn warn_of_unused(settings: &Settings) {
    let of_functions = |it: &&Setting| it.option.scope() == Scope::Function;
    let all = settings.sections.iter().flat_map(|it| &it.settings).chain(&settings.defaults);
    let candidates: Vec<&Origin> = all.filter(of_functions).map(|it| &it.origin).collect();
    if candidates.is_empty() {
        return;
    }
    let mut used = Registry::with_current(Registry::origins_in_force);
    for (origin, function, why) in Registry::with_current(Registry::withheld) {
        let (setting, function) = (origin.to_string(), Origin::Code(function).to_string());
        tracing::warn!(setting, function, why, "a function does not take a setting as it stands");
        used.push(origin);
    }
    for origin in candidates.into_iter().filter(|origin| !used.contains(origin)) {
        tracing::warn!(
            setting = origin.to_string(),
            "a timeout or retry setting changes no annotated function: either none declares that \
             policy, or a later layer wins"
        );
    }
}
