//! Settings that are published to a fleet, whose replicas need not all have the same breakers.

use std::path::Path;

use super::reader::Reader;
use super::{File, Settings, names, source};
use crate::options::{ConfigError, Origin, Problems, Source};
use crate::registry::Registry;

impl Settings {
    /// The file's name gives the format. No environment is laid over them.
    pub(crate) fn of_fleet(file: &str, text: &str) -> Result<Self, ConfigError> {
        let mut reader = Reader::default();
        reader.file(Path::new(file), source::check_length(text.len()).as_ref().map(|()| text));
        let mut settings = reader.finish()?;
        if settings.file != File::Read {
            return Err(
                format!("{file}: is empty: to clear the settings, publish `[default]`").into()
            );
        }
        let of_sections = settings.sections.iter_mut().flat_map(|it| &mut it.settings);
        for setting in of_sections.chain(&mut settings.defaults) {
            setting.source = Source::Fleet;
            if let Origin::Settings(place) = &setting.origin {
                setting.origin = Origin::Fleet(place.clone());
            }
        }
        Ok(settings)
    }

    /// Drops the sections of breakers that this replica lacks, and says which they were.
    pub(crate) fn skip_unknown(&mut self, registry: &Registry) -> Vec<String> {
        let breakers = registry.breakers();
        let breakers: Vec<&str> = breakers.iter().map(|breaker| breaker.name()).collect();
        let directory = names::Directory::of(&breakers);
        let unknown = self.sections.extract_if(.., |it| directory.find(&it.name).is_empty());
        unknown
            .map(|it| format!("{}: skipped, as there is no such breaker here", it.place))
            .collect()
    }

    /// Checks that each section is for one of `everywhere`, and that this replica would take them.
    pub(crate) fn check_for_fleet(
        mut self,
        registry: &Registry,
        everywhere: &[String],
    ) -> Result<(), ConfigError> {
        let mut problems = Problems::default();
        self.assign(&everywhere.iter().map(String::as_str).collect::<Vec<_>>(), &mut problems);
        problems.check()?;
        self.skip_unknown(registry);
        registry.would_configure(Source::Fleet, |names, problems| self.assign(names, problems))
    }
}
