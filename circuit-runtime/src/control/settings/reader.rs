//! Reads settings from their sources, collecting every problem on the way.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use config::{Value, ValueKind};

use super::{Section, Settings, names, source};
use crate::options::{ConfigError, Input, Opt, Origin, Setting};
use crate::registry::Registry;

const PREFIX: &str = "CIRCUIT__";
const TWO_UNDERSCORES: &str = "write CIRCUIT__NAME__OPTION, with two underscores each time";

#[derive(Default)]
pub(super) struct Reader {
    settings: Settings,
    problems: Vec<String>,
    /// Where the present source set each option, by the folded name of its breaker.
    seen: HashMap<(Option<String>, &'static str), String>,
}

impl Reader {
    pub(super) fn over(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub(super) fn file(&mut self, path: &Path) {
        match source::parse(path) {
            Ok(document) => self.document(&path.display().to_string(), document),
            Err(remedy) => self.problems.push(format!("{}: {remedy}", path.display())),
        }
    }

    pub(super) fn document(&mut self, source: &str, document: Value) {
        for (key, value) in self.entries(source, document) {
            let place = format!("{source}: {}", key.escape_debug());
            match names::fold_key(&key).as_str() {
                "default" => {
                    let defaults = self.section(None, &place, value, Origin::Default);
                    self.settings.defaults.extend(defaults);
                }
                "breakers" => {
                    for (name, value) in self.entries(&place, value) {
                        let place = format!("{place}.{}", name.escape_debug());
                        let settings = self.section(Some(&name), &place, value, Origin::Settings);
                        self.settings.sections.push(Section { name, place, settings });
                    }
                }
                _ => self.refuse(
                    &place,
                    "unknown section: options go under `default` or `breakers.NAME`",
                ),
            }
        }
    }

    pub(super) fn environment(&mut self) {
        self.seen.clear();
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables: BTreeMap<String, String> =
            std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
        for (variable, text) in variables {
            match variable.split_at_checked(PREFIX.len()) {
                Some((prefix, rest)) if prefix.eq_ignore_ascii_case(PREFIX) => {
                    self.variable(variable.escape_debug().to_string(), rest, &text.into());
                }
                _ if names::lacks_underscores(&variable) => {
                    self.refuse(&variable.escape_debug().to_string(), TWO_UNDERSCORES)
                }
                _ => {}
            }
        }
    }

    /// Reading cannot know of breakers that are registered later, so unknown ones are left to
    /// `configure`. When reading fails anyway they are named too, to save a second round.
    pub(super) fn finish(mut self) -> Result<Settings, ConfigError> {
        if !self.problems.is_empty() {
            let assign = |names: &[&str]| self.settings.assign(names);
            self.problems.extend(Registry::with_current(|registry| registry.dry_run(assign)));
        }
        ConfigError::check(self.problems).map(|()| self.settings)
    }

    fn variable(&mut self, place: String, path: &str, value: &Value) {
        match path.rsplit_once("__") {
            Some((name, key)) if name.eq_ignore_ascii_case("default") => {
                let setting = self.setting(None, key, value, Origin::Default(place));
                self.settings.defaults.extend(setting);
            }
            Some((name, key)) => {
                // As somebody who knows the file would write it.
                let name = name.strip_prefix("BREAKERS__").unwrap_or(name);
                let setting =
                    self.setting(Some(name), key, value, Origin::Environment(place.clone()));
                let (name, settings) = (name.to_owned(), setting.into_iter().collect());
                self.settings.sections.push(Section { name, place, settings });
            }
            None => self.refuse(&place, TWO_UNDERSCORES),
        }
    }

    fn section(
        &mut self,
        breaker: Option<&str>,
        place: &str,
        section: Value,
        origin: fn(String) -> Origin,
    ) -> Vec<Setting> {
        let entries = self.entries(place, section).into_iter();
        let setting = |(key, value): (String, Value)| {
            self.setting(breaker, &key, &value, origin(format!("{place}.{}", key.escape_debug())))
        };
        entries.filter_map(setting).collect()
    }

    fn setting(
        &mut self,
        breaker: Option<&str>,
        key: &str,
        value: &Value,
        origin: Origin,
    ) -> Option<Setting> {
        let place = origin.to_string();
        let checked = check(key, value).and_then(|(option, value)| {
            let slot = (breaker.map(names::fold_breaker), option.name());
            match self.seen.insert(slot, place.clone()) {
                Some(other) => Err(format!("this is also set at {other}: keep one")),
                None => Ok(Setting { option, value, origin }),
            }
        });
        checked.inspect_err(|remedy| self.refuse(&place, remedy)).ok()
    }

    /// The entries of a section, in an order that does not change from run to run.
    fn entries(&mut self, place: &str, section: Value) -> BTreeMap<String, Value> {
        match section.kind {
            ValueKind::Table(table) => return table.into_iter().collect(),
            ValueKind::Nil => {}
            other => {
                let found: String = other.to_string().chars().take(60).collect();
                self.refuse(
                    place,
                    &format!("this is a section, not {found:?}: give it names and values"),
                );
            }
        }
        BTreeMap::new()
    }

    fn refuse(&mut self, place: &str, remedy: &str) {
        self.problems.push(format!("{place}: {remedy}"));
    }
}

fn check(key: &str, value: &Value) -> Result<(Opt, crate::options::Value), String> {
    let option = names::option(key);
    let input: Input<'_> = match &value.kind {
        ValueKind::Table(_) if option.is_err() => {
            return Err(
                "an option was expected here: if the breaker's name has a dot, quote it".into()
            );
        }
        ValueKind::String(text) => Input::Text(text),
        ValueKind::Boolean(on) => Input::Switch(*on),
        ValueKind::Nil | ValueKind::Table(_) | ValueKind::Array(_) => {
            return option.and(Err("write one value, such as 50, \"30s\" or \"off\"".into()));
        }
        _ => Input::Number(value.clone().into_float().map_err(|error| error.to_string())?),
    };
    let option = option?;
    let value = option.check(input).map_err(|remedy| {
        if option.is_code() { remedy.to_owned() } else { format!("{input} will not do: {remedy}") }
    })?;
    Ok((option, value))
}
