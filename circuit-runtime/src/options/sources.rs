//! Everything said about one breaker, and which of it wins.

use std::borrow::Cow;

use super::{Config, EffectiveOption, Opt, Origin, Scope, SourceLocation, Stated, Value, find};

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
        Some(Setting { option, value, origin: Origin::Code(self.location) })
    }
}

/// One option from one source.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    pub(crate) option: Opt,
    pub(crate) value: Value,
    pub(crate) origin: Origin,
}

/// All the sources of one breaker's options.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    /// In order of file and line, so that the order of calls never matters.
    declarations: Vec<Declaration>,
    /// Of two with the same kind of origin, the later wins.
    pub(crate) settings: Vec<Setting>,
}

impl Sources {
    pub(crate) fn with_settings(settings: Vec<Setting>) -> Self {
        Self { declarations: Vec::new(), settings }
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
        self.declarations.iter().map(|declaration| declaration.location).collect()
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        for option in Opt::of(Scope::Breaker) {
            let winner = self.winner(option, &self.declarations);
            config.values[option.slot()] =
                (winner.origin != Origin::BuiltIn).then_some(winner.value);
        }
        config
    }

    /// The value of a function's option, or `None` if the function has not declared that policy.
    pub(crate) fn of_function(&self, option: Opt, stated: &Stated) -> Option<Value> {
        find(stated, option.needs().unwrap_or(option))?;
        let own = find(stated, option);
        Some(match (self.strongest_setting(option), own) {
            (Some(Setting { origin: Origin::Default(_), .. }) | None, Some(own)) => own,
            (Some(setting), _) => setting.value,
            (None, None) => option.built_in(),
        })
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
            let [own, other] = [option, other].map(|it| self.winner(it, &self.declarations));
            // A default applies to breakers that it does not suit. A stronger source may also switch
            // an option off and leave the options that depend on it as they are.
            let excused = matches!(own.origin, Origin::Default(_))
                || (other.value == Value::Off && other.origin.rank() > own.origin.rank());
            if !excused {
                let (own, other) = (own.origin, other.origin);
                problems.push(format!("breaker {name:?} ({own}; {other}): {remedy}"));
            }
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
            origin: self.winner(option, &self.declarations).origin,
            function: None,
        });
        let of_functions = self.declarations.iter().flat_map(|function| {
            Opt::of(Scope::Function).filter_map(move |option| {
                Some(EffectiveOption {
                    name: option.name(),
                    value: self.of_function(option, &function.stated)?.to_string(),
                    origin: self.winner(option, std::slice::from_ref(function)).origin,
                    function: Some(function.location),
                })
            })
        });
        of_breaker.chain(of_functions).collect()
    }

    fn strongest_setting(&self, option: Opt) -> Option<&Setting> {
        let settings = self.settings.iter().filter(|setting| setting.option == option);
        settings.max_by_key(|setting| setting.origin.rank())
    }

    fn winner(&self, option: Opt, code: &[Declaration]) -> Setting {
        let in_code = code.iter().find_map(|it| it.setting(option));
        let candidates = in_code.into_iter().chain(self.strongest_setting(option).cloned());
        candidates.max_by_key(|setting| setting.origin.rank()).unwrap_or(Setting {
            option,
            value: option.built_in(),
            origin: Origin::BuiltIn,
        })
    }
}
