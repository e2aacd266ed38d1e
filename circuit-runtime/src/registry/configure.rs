//! Replaces the settings of every breaker, or of none.

use super::{Changed, Entries, Registry};
use crate::options::{ConfigError, Origin, Setting, SourceLocation, Sources};

/// Given the breakers' names: the settings of each, and what is wrong with the rest.
pub(crate) trait Assign: FnOnce(&[&str]) -> (Vec<Vec<Setting>>, Vec<String>) {}

impl<F: FnOnce(&[&str]) -> (Vec<Vec<Setting>>, Vec<String>)> Assign for F {}

impl Registry {
    pub(crate) fn configure(
        &self,
        defaults: &[Setting],
        assign: impl Assign,
    ) -> Result<(), ConfigError> {
        let mut entries = self.lock();
        let (sources, problems) = entries.propose(assign);
        ConfigError::check(problems)?;
        entries.defaults = defaults.to_vec();
        let changed: Vec<Changed> = (entries.by_name.values_mut().zip(sources))
            .filter(|(entry, sources)| entry.sources.settings != sources.settings)
            .filter_map(|(entry, sources)| entry.set(sources))
            .collect();
        drop(entries);
        changed.into_iter().for_each(Changed::announce);
        Ok(())
    }

    /// The problems that `configure` would find.
    pub(crate) fn dry_run(&self, assign: impl Assign) -> Vec<String> {
        self.lock().propose(assign).1
    }

    pub(crate) fn withheld(&self) -> Vec<(Origin, SourceLocation, String)> {
        self.lock().by_name.values().flat_map(|entry| entry.sources.withheld()).collect()
    }

    pub(crate) fn origins_in_force(&self) -> Vec<Origin> {
        let entries = self.lock();
        entries.by_name.values().flat_map(|it| it.sources.effective()).map(|it| it.origin).collect()
    }
}

impl Entries {
    fn propose(&self, assign: impl Assign) -> (Vec<Sources>, Vec<String>) {
        let names: Vec<&str> = self.by_name.keys().map(String::as_str).collect();
        let (assigned, mut problems) = assign(&names);
        let sources = self.by_name.iter().zip(assigned).map(|((name, entry), settings)| {
            let mut sources = Sources::clone(&entry.sources);
            sources.settings = settings;
            problems.extend(sources.problems_beyond(&entry.sources, name));
            sources
        });
        (sources.collect(), problems)
    }
}
