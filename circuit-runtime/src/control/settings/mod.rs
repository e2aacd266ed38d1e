//! Options from files and the environment. Needs the feature `settings`.

pub(crate) mod apply;
mod names;
#[cfg(feature = "fleet")]
mod published;
mod reader;
pub(crate) mod source;
mod tree;
mod watch;

use std::path::Path;

use serde::{Deserialize, Deserializer};

use crate::options::{ConfigError, Setting};
pub use apply::configure;
use reader::Reader;
use tree::Tree;
pub use watch::{Watcher, watch};

/// Options for listed breakers, to be put in force by [`configure`].
///
/// If several sources set an option, the later source in this list wins: the built-in default, `[default]`, the
/// attribute, `[breakers.NAME]`, the environment.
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
    file: File,
    /// Environment variables that may be misspelt settings, with single underscores where double ones are needed.
    /// Each comes with the names of the breakers that it could be meant for.
    doubtful: Vec<(String, Vec<String>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum File {
    #[default]
    None,
    /// The file was empty. Holds its path.
    Empty(String),
    Read,
}

/// What one source says about one breaker.
#[derive(Clone, Debug)]
struct Section {
    /// The breaker's name, as the source spells it.
    name: String,
    /// Where the section was written, for error messages.
    place: String,
    settings: Vec<Setting>,
    /// It is no error if the program has no such breaker.
    is_optional: bool,
}

impl Settings {
    /// Reads a `.toml`, `.yaml`, `.yml` or `.json` file, and lays the environment over it.
    ///
    /// # Errors
    ///
    /// The file is missing, over 1 MiB or malformed, or an option or value is wrong. The
    /// problems are named together, each with its file or variable, its key and the remedy.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::of_file(path.as_ref(), &source::read(path.as_ref()))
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

    fn of_file(path: &Path, text: &Result<String, String>) -> Result<Self, ConfigError> {
        let mut reader = Reader::default();
        reader.file(path, text.as_deref());
        reader.environment();
        reader.finish()
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut reader = Reader::default();
        reader.is_embedded = true;
        reader.document("settings", Tree::deserialize(deserializer)?);
        reader.finish().map_err(serde::de::Error::custom)
    }
}
