//! Replaces one source's settings for every breaker, or for none.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::{Changed, Entries, Registry};
use crate::options::{
    ConfigError, Origin, Problems, Scope, Setting, Source, SourceLocation, Sources,
};

/// What has become of one source's settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reloads {
    pub(crate) applied: u64,
    pub(crate) refused: u64,
    /// When the settings in force were applied, and what they changed.
    pub(crate) last_applied: Option<(SystemTime, Vec<String>)>,
    /// The problems of newer settings, if the latest were refused.
    pub(crate) last_refused: Option<(SystemTime, Vec<String>)>,
    /// The settings in force that no annotated function takes, in words.
    pub(crate) unused: Vec<String>,
    /// The settings in force come from a file with something in it.
    pub(crate) has_file: bool,
}

impl Entries {
    /// What each breaker's sources would become.
    fn propose(
        &self,
        source: Source,
        assign: impl FnOnce(&[&str], &mut Problems) -> Vec<Vec<Setting>>,
    ) -> Result<Vec<Sources>, ConfigError> {
        let mut problems = Problems::default();
        let names: Vec<&str> = self.by_name.keys().map(String::as_str).collect();
        let assigned = assign(&names, &mut problems);
        let proposed = self.by_name.iter().zip(assigned).map(|((name, entry), settings)| {
            let sources = entry.sources.replacing(source, settings);
            sources
                .problems_beyond(&entry.sources, name)
                .into_iter()
                .for_each(|it| problems.add(|| it));
            sources
        });
        let proposed: Vec<Sources> = proposed.collect();
        problems.check().map(|()| proposed)
    }
}

impl Registry {
    /// Fails as [`Self::configure`] would, and changes nothing.
    #[cfg(feature = "fleet")]
    pub(crate) fn would_configure(
        &self,
        source: Source,
        assign: impl FnOnce(&[&str], &mut Problems) -> Vec<Vec<Setting>>,
    ) -> Result<(), ConfigError> {
        self.lock().propose(source, assign).map(drop)
    }

    /// `assign` is given the breakers' names, and returns the settings of each. Returns the changes.
    pub(crate) fn configure(
        &self,
        source: Source,
        defaults: &[Setting],
        assign: impl FnOnce(&[&str], &mut Problems) -> Vec<Vec<Setting>>,
    ) -> Result<Vec<String>, ConfigError> {
        let mut entries = self.lock();
        let proposed = entries.propose(source, assign)?;
        entries.defaults.retain(|setting| setting.source != source);
        entries.defaults.extend_from_slice(defaults);
        let (mut changes, mut changed) = (Vec::new(), Vec::new());
        for ((name, entry), sources) in entries.by_name.iter_mut().zip(proposed) {
            if !entry.sources.all_settings().eq(sources.all_settings()) {
                changes.extend(differences(name, &entry.sources, &sources));
                changed.extend(entry.set(sources));
            }
        }
        drop(entries);
        changed.into_iter().for_each(Changed::announce);
        Ok(changes)
    }

    pub(crate) fn reloads<R>(&self, source: Source, action: impl FnOnce(&mut Reloads) -> R) -> R {
        action(self.lock().reloads.entry(source).or_default())
    }

    pub(crate) fn withheld(&self) -> Vec<(Origin, SourceLocation, String)> {
        self.lock().by_name.values().flat_map(|entry| entry.sources.withheld()).collect()
    }

    pub(crate) fn origins_in_force(&self) -> Vec<Origin> {
        let entries = self.lock();
        entries.by_name.values().flat_map(|it| it.sources.effective()).map(|it| it.origin).collect()
    }
}

/// Each value that differs, in words.
fn differences(name: &str, before: &Sources, after: &Sources) -> Vec<String> {
    let values = |sources: &Sources| -> BTreeMap<String, String> {
        let of_breaker = sources.effective().into_iter().filter(|it| it.function.is_none());
        let of_breaker = of_breaker.map(|it| (format!("{name:?} {}", it.name), it.value));
        let rest = sources
            .all_settings()
            .filter(|it| it.key.is_some() || it.option.scope() == Scope::Function);
        let rest = rest.map(|Setting { option, value, key, .. }| {
            let key = key.as_ref().map(|key| format!(" key {key:?}")).unwrap_or_default();
            (format!("{name:?}{key} {}", option.name()), value.to_string())
        });
        of_breaker.chain(rest).collect()
    };
    let (mut before, after) = (values(before), values(after));
    let mut changes = Vec::new();
    for (option, new) in after {
        let old = before.remove(&option).unwrap_or_else(|| "not set".to_owned());
        changes.extend((old != new).then(|| format!("{option}: {old} -> {new}")));
    }
    changes.extend(before.into_iter().map(|(option, old)| format!("{option}: {old} -> not set")));
    changes
}
