//! Reads settings from their sources, collecting every problem on the way. It changes nothing.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::tree::Tree;
use super::{File, Section, Settings, names, source};
use crate::base::urls::safe_key;
use crate::dependency::keys::MOST_CONTROLLED_KEYS;
use crate::options::{ConfigError, Input, Opt, Origin, Problems, Setting, Value, shorten};
use crate::registry::site::annotated_names;

const PREFIX: &str = "CIRCUIT__";
pub(super) const TWO_UNDERSCORES: &str =
    "write CIRCUIT__NAME__OPTION, with two underscores each time";

/// What a section's options are for.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Target {
    /// Folded, or `None` for the defaults.
    breaker: Option<Arc<str>>,
    key: Option<Arc<str>>,
}

impl Target {
    fn breaker(name: &str) -> Self {
        Self { breaker: Some(names::fold_breaker(name).into()), key: None }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    settings: Settings,
    problems: Problems,
    /// Where the present source set each option.
    seen: HashMap<(Target, &'static str), String>,
    /// The application's own configuration may have merged several sources.
    pub(super) is_embedded: bool,
}

/// A name from a document, as it stands in an error.
fn shown(name: &str) -> String {
    shorten(&safe_key(name), 80).escape_debug().to_string()
}

impl Reader {
    pub(super) fn over(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub(super) fn file(&mut self, path: &Path, text: Result<&str, &String>) {
        let place = path.display().to_string();
        match text.map_err(String::clone).and_then(|text| source::parse(path, text)) {
            Ok(Some(document)) => {
                self.settings.file = File::Read;
                self.document(&place, document);
            }
            Ok(None) => self.settings.file = File::Empty(place),
            Err(remedy) => self.refuse(&place, &remedy),
        }
    }

    pub(super) fn document(&mut self, source: &str, document: Tree) {
        for (key, value) in self.entries(source, document) {
            let place = format!("{source}: {}", shown(&key));
            match names::fold_key(&key).as_str() {
                "default" => {
                    let options = self.entries(&place, value);
                    let defaults =
                        self.options(&Target::default(), &place, options, Origin::Default);
                    self.settings.defaults.extend(defaults);
                }
                "breakers" => {
                    for (name, value) in self.entries(&place, value) {
                        self.breaker(format!("{place}.{}", shown(&name)), name, value);
                    }
                }
                section if section == "spring" || section.starts_with("resilience4j") => self
                    .refuse(
                        &place,
                        &format!("this is Spring's configuration: {}", source::FROM_SPRING),
                    ),
                // A home for YAML anchors, as in Compose files.
                _ if key.starts_with("x-") => {}
                _ => self.refuse(
                    &place,
                    "unknown section: options go under `default` or `breakers.NAME`",
                ),
            }
        }
    }

    fn breaker(&mut self, place: String, name: String, section: Tree) {
        let (target, mut is_optional) = (Target::breaker(&name), false);
        let (mut settings, mut options) = (Vec::new(), BTreeMap::new());
        for (entry, value) in self.entries(&place, section) {
            match (names::fold_key(&entry).as_str(), value) {
                ("optional", value) => match input(&value).map(|it| Opt::Adaptive.check(it)) {
                    Some(Ok(switch)) => is_optional = switch == Value::Switch(true),
                    _ => self.refuse(&format!("{place}.{entry}"), "write true or false"),
                },
                ("keys", keys) => {
                    for (key, value) in self.entries(&format!("{place}.keys"), keys) {
                        let place = format!("{place}.keys.{}", shown(&key));
                        let (target, options) = (
                            Target { key: Some(key.into()), ..target.clone() },
                            self.entries(&place, value),
                        );
                        settings.extend(self.options(&target, &place, options, Origin::Settings));
                    }
                }
                (_, value) => drop(options.insert(entry, value)),
            }
        }
        if settings.iter().filter(|it: &&Setting| it.option == Opt::Control).count()
            > MOST_CONTROLLED_KEYS
        {
            self.refuse(
                &place,
                &format!(
                    "over {MOST_CONTROLLED_KEYS} keys have a control: control the whole breaker"
                ),
            );
        }
        settings.extend(self.options(&target, &place, options, Origin::Settings));
        self.settings.sections.push(Section { name, place, settings, is_optional });
    }

    pub(super) fn environment(&mut self) {
        (self.seen, self.is_embedded) = (HashMap::new(), false);
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables: BTreeMap<String, String> =
            std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
        for (variable, text) in variables {
            let (place, meant) = (shown(&variable), names::meant_for(&variable));
            match variable.split_at_checked(PREFIX.len()) {
                Some((prefix, rest)) if prefix.eq_ignore_ascii_case(PREFIX) => {
                    self.variable(place, rest, &Tree::Text(text))
                }
                _ if meant.is_empty() => {}
                _ if annotated_names()
                    .chain(["default"])
                    .any(|name| names::is_among(&meant, name)) =>
                {
                    self.refuse(&place, TWO_UNDERSCORES);
                }
                // Only `configure` knows the breakers that are registered.
                _ => self.settings.doubtful.push((place, meant)),
            }
        }
    }

    pub(super) fn finish(self) -> Result<Settings, ConfigError> {
        self.problems.check().map(|()| self.settings)
    }

    fn variable(&mut self, place: String, path: &str, value: &Tree) {
        match path.rsplit_once("__") {
            Some((name, option)) if name.eq_ignore_ascii_case("default") => {
                let setting =
                    self.setting(&Target::default(), option, value, Origin::Default(place));
                self.settings.defaults.extend(setting);
            }
            Some((name, option)) => {
                // As somebody who knows the file would write it.
                let name = name.strip_prefix("BREAKERS__").unwrap_or(name);
                let setting = self.setting(
                    &Target::breaker(name),
                    option,
                    value,
                    Origin::Environment(place.clone()),
                );
                let (name, settings) = (name.to_owned(), setting.into_iter().collect());
                self.settings.sections.push(Section { name, place, settings, is_optional: false });
            }
            None => self.refuse(&place, TWO_UNDERSCORES),
        }
    }

    fn options(
        &mut self,
        target: &Target,
        place: &str,
        options: BTreeMap<String, Tree>,
        origin: fn(String) -> Origin,
    ) -> Vec<Setting> {
        let setting = |(name, value): (String, Tree)| {
            self.setting(target, &name, &value, origin(format!("{place}.{}", shown(&name))))
        };
        options.into_iter().filter_map(setting).collect()
    }

    fn setting(
        &mut self,
        target: &Target,
        name: &str,
        value: &Tree,
        origin: Origin,
    ) -> Option<Setting> {
        let Some(option) = names::option(name) else {
            self.problems.add(|| match value {
                Tree::Section(_) => format!("{origin}: an option was expected here: if the name before it has a dot, quote it"),
                _ => format!("{origin}: unknown option: {}", names::advice(name)),
            });
            return None;
        };
        let place = origin.to_string();
        let checked = check(option, value, target).and_then(|value| {
            match self.seen.insert((target.clone(), option.name()), place.clone()) {
                Some(other) if self.is_embedded => Err(format!(
                    "this is also set at {other}: keep one, or if one comes from a variable, write it as \
                     CIRCUIT__NAME__OPTION and call with_env()"
                )),
                Some(other) => Err(format!("this is also set at {other}: keep one")),
                None => Ok(Setting { key: target.key.clone(), ..Setting::new(option, value, origin) }),
            }
        });
        checked.inspect_err(|remedy| self.refuse(&place, remedy)).ok()
    }

    fn entries(&mut self, place: &str, section: Tree) -> BTreeMap<String, Tree> {
        match section {
            Tree::Section(entries) => return entries,
            Tree::Nothing => {}
            other => {
                let found =
                    input(&other).map_or("a list".to_owned(), |it| shorten(&it.to_string(), 60));
                self.refuse(
                    place,
                    &format!("this is a section, not {found}: give it names and values"),
                );
            }
        }
        BTreeMap::new()
    }

    fn refuse(&mut self, place: &str, remedy: &str) {
        self.problems.add(|| format!("{place}: {remedy}"));
    }
}

fn input(value: &Tree) -> Option<Input<'_>> {
    match value {
        Tree::Switch(on) => Some(Input::Switch(*on)),
        Tree::Number(number) => Some(Input::Number(*number)),
        Tree::Text(text) => Some(Input::Text(text)),
        Tree::Nothing | Tree::List | Tree::Section(_) => None,
    }
}

fn check(option: Opt, value: &Tree, target: &Target) -> Result<Value, String> {
    if target.key.is_some() && !option.can_be_set_for_a_key() {
        return Err("this option cannot differ between keys: set it for the breaker".to_owned());
    }
    let input = input(value).ok_or("write one value, such as 50, \"30s\" or \"off\"")?;
    option.check(input).map_err(|remedy| match option.is_code() {
        true => remedy.to_owned(),
        false => format!("{} will not do: {remedy}", shorten(&input.to_string(), 80)),
    })
}
