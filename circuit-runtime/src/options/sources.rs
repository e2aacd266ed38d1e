//! Everything said about one breaker, and which of it wins.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Config, EffectiveOption, Opt, Origin, Scope, SourceLocation, Stated, Value, find,
    function_value,
};

/// The options of one attribute, or of one call of `register`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declaration {
    pub(crate) location: SourceLocation,
    pub(crate) stated: Cow<'static, Stated>,
}

impl Declaration {
    pub(crate) fn of(config: &Config, location: SourceLocation) -> Self {
        Self { location, stated: config.stated().collect() }
    }

    fn setting(&self, option: Opt) -> Option<Setting> {
        let value = find(&self.stated, option)?;
        Some(Setting::new(option, value, Origin::Code(self.location)))
    }
}

/// Who put a set of settings in force. Each replaces only its own, and later ones win.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// This process's file and environment.
    Local,
    #[cfg_attr(not(feature = "fleet"), allow(dead_code))]
    Fleet,
}

#[cfg(feature = "settings")]
impl Source {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Fleet => "fleet",
        }
    }
}

/// One option from one source.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    pub(crate) option: Opt,
    pub(crate) value: Value,
    pub(crate) origin: Origin,
    pub(crate) source: Source,
    /// The key that it is for, if it is not for the whole breaker.
    pub(crate) key: Option<Arc<str>>,
}

impl Setting {
    pub(crate) fn new(option: Opt, value: Value, origin: Origin) -> Self {
        Self { option, value, origin, source: Source::Local, key: None }
    }

    fn strength(&self) -> (bool, u8, Source) {
        (self.key.is_some(), self.origin.rank(), self.source)
    }
}

/// All the sources of one breaker's options.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    /// In order of file and line, so that the order of calls never matters.
    declarations: Vec<Declaration>,
    /// Of two with the same kind of origin, the later wins.
    pub(crate) settings: Vec<Setting>,
    by_key: BTreeMap<Arc<str>, Vec<Setting>>,
}

impl Sources {
    pub(crate) fn with_settings(settings: Vec<Setting>) -> Self {
        Self { settings, ..Self::default() }
    }

    /// These sources, with `settings` in place of what `source` said before.
    #[cfg(feature = "settings")]
    pub(crate) fn replacing(&self, source: Source, settings: Vec<Setting>) -> Self {
        let mut new = Self { declarations: self.declarations.clone(), ..Self::default() };
        let kept = self.all_settings().filter(|setting| setting.source != source).cloned();
        for setting in kept.chain(settings) {
            match &setting.key {
                Some(key) => new.by_key.entry(Arc::clone(key)).or_default().push(setting),
                None => new.settings.push(setting),
            }
        }
        new
    }

    #[cfg(feature = "settings")]
    pub(crate) fn all_settings(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().chain(self.by_key.values().flatten())
    }

    /// The keys that have settings of their own.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_key.keys()
    }

    /// The sources of one key's options.
    pub(crate) fn of_key(&self, key: &str) -> Self {
        let own = self.by_key.get(key).into_iter().flatten();
        let settings = self.settings.iter().chain(own).cloned().collect();
        Self { declarations: self.declarations.clone(), settings, by_key: BTreeMap::new() }
    }

    pub(crate) fn sets_control_of(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|own| own.iter().any(|it| it.option == Opt::Control))
    }

    pub(crate) fn declares(&self, declaration: &Declaration) -> bool {
        self.declarations.contains(declaration)
    }

    pub(crate) fn declare(&mut self, declaration: Declaration) {
        if !self.declares(&declaration) {
            let all = &mut self.declarations;
            let place = all.partition_point(|other| other.location <= declaration.location);
            // Most breakers have one declaration, and `insert` alone would make room for four.
            all.reserve_exact(1);
            all.insert(place, declaration);
        }
    }

    pub(crate) fn locations(&self) -> Vec<SourceLocation> {
        let mut locations: Vec<_> = self.declarations.iter().map(|it| it.location).collect();
        locations.dedup();
        locations
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        for option in Opt::of(Scope::Breaker) {
            let winner = self.winner(option);
            config.values[option.slot()] =
                (winner.origin != Origin::BuiltIn).then_some(winner.value);
        }
        config
    }

    /// Runs `action` on what a function states, with the settings that reach it laid over that.
    pub(crate) fn with_function<R>(&self, stated: &Stated, action: impl FnOnce(&Stated) -> R) -> R {
        let (mut merged, mut count) = ([(Opt::Name, Value::Off); Opt::COUNT], 0);
        for option in Opt::of(Scope::Function) {
            let setting = self.setting_for(stated, option).map(|setting| setting.value);
            if let Some(value) = setting.or(find(stated, option)) {
                merged[count] = (option, value);
                count += 1;
            }
        }
        action(&merged[..count])
    }

    /// The setting that is in force for a function's option. Only a function that uses the option's
    /// policy takes any.
    fn setting_for(&self, stated: &Stated, option: Opt) -> Option<&Setting> {
        declared(stated, option).filter(|value| !value.means_never())?;
        let loses = |it: &Setting| {
            matches!(it.origin, Origin::Default(_)) && find(stated, option).is_some()
        };
        self.strongest_setting(option).filter(|setting| !loses(setting))
    }

    /// The settings that a function does not take as they stand, and why.
    #[cfg(feature = "settings")]
    pub(crate) fn withheld(&self) -> Vec<(Origin, SourceLocation, String)> {
        let mut withheld = Vec::new();
        for Declaration { location, stated } in &self.declarations {
            let options = || Opt::of(Scope::Function);
            for option in
                options().filter(|it| declared(stated, *it).is_some_and(Value::means_never))
            {
                let own = self
                    .strongest_setting(option)
                    .filter(|it| !matches!(it.origin, Origin::Default(_)));
                let why = format!(
                    "the function switches {} off for good",
                    option.needs().unwrap_or(option).name()
                );
                withheld.extend(own.map(|setting| (setting.origin.clone(), *location, why)));
            }
            for (option, floor) in options().filter_map(|it| Some((it, it.at_least()?))) {
                let is_capped = |all: &Stated| {
                    function_value(all, option).is_shorter_than(function_value(all, floor))
                };
                let setting = self.setting_for(stated, floor).or(self.setting_for(stated, option));
                let setting = setting.filter(|_| self.with_function(stated, is_capped));
                withheld.extend(
                    setting.map(|it| (it.origin.clone(), *location, option.shorter_than(floor))),
                );
            }
        }
        withheld
    }

    /// Conflicts between declarations, and options that make no sense together.
    pub(crate) fn problems(&self, name: &str) -> Vec<String> {
        let mut problems: Vec<String> = Vec::new();
        for option in Opt::of(Scope::Breaker) {
            let mut stated = self.declarations.iter().filter_map(|it| it.setting(option));
            let Some(first) = stated.next() else { continue };
            problems.extend(stated.filter(|other| other.value != first.value).map(|other| {
                format!(
                    "breaker {name:?}: {} is {} at {} but {} at {}: state it once, or make them agree",
                    option.name(),
                    first.value,
                    first.origin,
                    other.value,
                    other.origin,
                )
            }));
        }
        for (option, other, remedy) in self.config().mismatches() {
            let [own, other] = [option, other].map(|it| self.winner(it));
            // A default applies to breakers that it does not suit. A stronger source may also switch
            // an option off and leave the options that depend on it as they are.
            let excused = matches!(own.origin, Origin::Default(_))
                || (other.value == Value::Off && other.strength() > own.strength());
            if !excused {
                let (own, other) = (own.origin, other.origin);
                problems.push(format!("breaker {name:?} ({own}; {other}): {remedy}"));
            }
        }
        for key in self.keys() {
            let of_key = self.of_key(key).problems(name);
            problems
                .extend(of_key.into_iter().filter(|it| !problems.contains(it)).collect::<Vec<_>>());
        }
        problems
    }

    /// The problems that a change brings. Older ones must not stand in its way.
    pub(crate) fn problems_beyond(&self, before: &Self, name: &str) -> Vec<String> {
        let known = before.problems(name);
        self.problems(name).into_iter().filter(|problem| !known.contains(problem)).collect()
    }

    pub(crate) fn effective(&self) -> Vec<EffectiveOption> {
        let config = self.config();
        let of_breaker = Opt::of(Scope::Breaker).map(|option| EffectiveOption {
            name: option.name(),
            value: config.effective(option).to_string(),
            origin: self.winner(option).origin,
            function: None,
        });
        of_breaker.chain(self.declarations.iter().flat_map(|it| self.effective_for(it))).collect()
    }

    /// The timeout and retry options of one function.
    pub(crate) fn effective_for(
        &self,
        function: &Declaration,
    ) -> impl Iterator<Item = EffectiveOption> {
        let Declaration { location, stated } = function;
        Opt::of(Scope::Function).filter_map(move |option| {
            declared(stated, option)?;
            let own = find(stated, option).map_or(Origin::BuiltIn, |_| Origin::Code(location));
            Some(EffectiveOption {
                name: option.name(),
                value: self.with_function(stated, |all| function_value(all, option)).to_string(),
                origin: self.setting_for(stated, option).map_or(own, |it| it.origin.clone()),
                function: Some(location),
            })
        })
    }

    fn strongest_setting(&self, option: Opt) -> Option<&Setting> {
        let settings = self.settings.iter().filter(|setting| setting.option == option);
        settings.max_by_key(|setting| setting.strength())
    }

    fn winner(&self, option: Opt) -> Setting {
        let in_code = self.declarations.iter().find_map(|it| it.setting(option));
        let candidates = in_code.into_iter().chain(self.strongest_setting(option).cloned());
        candidates.max_by_key(Setting::strength).unwrap_or(Setting::new(
            option,
            option.built_in(),
            Origin::BuiltIn,
        ))
    }
}

/// What a function states for the policy that `option` belongs to.
fn declared(stated: &Stated, option: Opt) -> Option<Value> {
    find(stated, option.needs().unwrap_or(option))
}
