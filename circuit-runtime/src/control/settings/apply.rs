//! Puts settings in force, and reports what became of them.

use std::time::SystemTime;

use super::reader::TWO_UNDERSCORES;
use super::{File, Settings, names};
use crate::base::sync::shielded;
use crate::options::{ConfigError, Origin, Problems, Scope, Setting, Source, shorten};
use crate::registry::Registry;
use crate::telemetry::count_reload;

/// The changes that are logged and kept for one reload.
const CHANGES_SHOWN: usize = 50;

/// Puts settings in force, in place of any that were applied before. Safe at any time.
///
/// Every breaker keeps its state, and keeps its window unless the kind or size changes. A function's
/// options reach only the code that uses `timeout`, `deadline` or `retries`. To follow a file as it
/// changes, use [`watch`](crate::watch).
///
/// ```no_run
/// circuit_runtime::configure(circuit_runtime::Settings::load("circuit.toml")?)?;
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
///
/// # Errors
///
/// A breaker is unknown, its options make no sense together, or an empty file would drop the
/// settings in force. Nothing is applied.
pub fn configure(settings: Settings) -> Result<(), ConfigError> {
    reload(&Registry::current(), Source::Local, Ok(settings))
}

/// Applies settings, unless they could not even be read.
pub(crate) fn reload(
    registry: &Registry,
    source: Source,
    read: Result<Settings, ConfigError>,
) -> Result<(), ConfigError> {
    let applied = read.and_then(|settings| Ok((apply(registry, source, &settings)?, settings)));
    let (name, now) = (source.name(), SystemTime::now());
    count_reload(name, applied.is_ok());
    let (mut changes, settings) = applied.inspect_err(|error| {
        registry.reloads(source, |reloads| {
            reloads.refused += 1;
            reloads.last_refused = Some((now, error.problems().to_vec()));
        });
        let problems = error.to_string();
        shielded(|| {
            tracing::error!(
                source = name,
                problems,
                "circuit breaker settings were refused; the last good ones stay"
            )
        });
    })?;
    if let Some(more) = changes.len().checked_sub(CHANGES_SHOWN).filter(|more| *more > 0) {
        changes.splice(CHANGES_SHOWN.., [format!("and {more} more")]);
    }
    changes.iter_mut().for_each(|change| *change = shorten(change, 300));
    shielded(|| {
        tracing::info!(
            source = name,
            changes = changes.join("; "),
            "circuit breaker settings were applied"
        );
    });
    let unused = shielded(|| warn_of_unused(registry, &settings)).unwrap_or_default();
    registry.reloads(source, |reloads| {
        (reloads.applied, reloads.unused) = (reloads.applied + 1, unused);
        (reloads.last_applied, reloads.last_refused) = (Some((now, changes)), None);
        reloads.has_file = settings.file == File::Read
            && settings.all().any(|it| !matches!(it.origin, Origin::Environment(_)));
    });
    Ok(())
}

fn apply(
    registry: &Registry,
    source: Source,
    settings: &Settings,
) -> Result<Vec<String>, ConfigError> {
    if let (File::Empty(path), true) = (&settings.file, registry.reloads(source, |it| it.has_file))
    {
        let remedy =
            "to clear the settings on purpose, leave an empty section in it, such as `[default]`";
        return Err(format!("{path}: is empty, as it is while an editor saves it: {remedy}").into());
    }
    registry.configure(source, &settings.defaults, |breakers, problems| {
        settings.assign(breakers, problems)
    })
}

impl Settings {
    fn all(&self) -> impl Iterator<Item = &Setting> {
        self.sections.iter().flat_map(|section| &section.settings).chain(&self.defaults)
    }

    /// The settings of each of these breakers.
    pub(super) fn assign(&self, breakers: &[&str], problems: &mut Problems) -> Vec<Vec<Setting>> {
        let (mut assigned, directory) =
            (vec![self.defaults.clone(); breakers.len()], names::Directory::of(breakers));
        for (variable, meant) in &self.doubtful {
            if breakers.iter().any(|name| names::is_among(meant, name)) {
                problems.add(|| format!("{variable}: {TWO_UNDERSCORES}"));
            }
        }
        for section in &self.sections {
            match directory.find(&section.name) {
                &[index] => assigned[index].extend_from_slice(&section.settings),
                [] if section.is_optional => {}
                _ => problems
                    .add(|| format!("{}: {}", section.place, directory.remedy(&section.name))),
            }
        }
        assigned
    }
}

/// Returns the settings that have no effect on annotated functions, in words.
fn warn_of_unused(registry: &Registry, settings: &Settings) -> Vec<String> {
    let mut of_functions =
        settings.all().filter(|it| it.option.scope() == Scope::Function).peekable();
    if of_functions.peek().is_none() {
        return Vec::new();
    }
    let (mut used, mut unused) = (registry.origins_in_force(), Vec::new());
    let in_force = used.len();
    for (origin, function, why) in registry.withheld() {
        let (setting, function) = (origin.to_string(), Origin::Code(function).to_string());
        tracing::warn!(setting, function, why, "a function does not take a setting as it stands");
        if !used[..in_force].contains(&origin) && settings.all().any(|it| it.origin == origin) {
            unused.push(format!("{setting} has no effect on the function at {function}: {why}"));
        }
        used.push(origin);
    }
    for setting in of_functions.filter(|it| !used.contains(&it.origin)).take(CHANGES_SHOWN) {
        tracing::warn!(
            setting = setting.origin.to_string(),
            "no annotated function takes this setting, so it reaches only a Policy, layer or middleware that states the option"
        );
        unused.push(format!(
            "{} has no effect, unless a Policy, layer or middleware states that option",
            setting.origin
        ));
    }
    unused.iter().take(CHANGES_SHOWN).map(|it| shorten(it, 300)).collect()
}
