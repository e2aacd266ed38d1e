//! Names to breakers.

pub(crate) mod api;
#[cfg(feature = "settings")]
pub(crate) mod configure;
#[cfg(feature = "test-util")]
pub(crate) mod isolation;
#[cfg_attr(not(feature = "fleet"), allow(dead_code))]
pub(crate) mod member;
pub(crate) mod site;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use once_cell::sync::Lazy;

use crate::base::shared::Shared;
use crate::base::sync::unpoisoned;
use crate::dependency::keys::Key;
use crate::dependency::{Breaker, Dependency};
use crate::options::{ConfigError, Declaration, Setting, Sources};
use crate::telemetry::events::Subscribers;

static GLOBAL: Lazy<Registry> = Lazy::new(|| Registry::new(Lifetime::Program));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Program,
    #[cfg(feature = "test-util")]
    Test,
}

struct Entry {
    sources: Arc<Sources>,
    /// Made on first use, on the clock of the code that uses it.
    breaker: Option<Breaker>,
}

#[derive(Default)]
struct Entries {
    by_name: BTreeMap<String, Entry>,
    /// The `[default]` settings, for breakers that are yet to be registered.
    defaults: Vec<Setting>,
    #[cfg(feature = "settings")]
    reloads: BTreeMap<crate::options::Source, configure::Reloads>,
    membership: member::Membership,
}

pub(crate) struct Registry {
    entries: Mutex<Entries>,
    pub(crate) subscribers: Arc<Subscribers>,
    lifetime: Lifetime,
}

/// A registry, which another thread can go on using.
#[derive(Clone)]
pub(crate) enum Current {
    Global,
    #[cfg(feature = "test-util")]
    Isolated(Arc<isolation::Isolated>),
}

impl std::ops::Deref for Current {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        match self {
            Self::Global => &GLOBAL,
            #[cfg(feature = "test-util")]
            Self::Isolated(isolated) => &isolated.registry,
        }
    }
}

/// A breaker that was given new options under the registry's lock, and has yet to say so.
#[must_use]
struct Changed(Breaker, Vec<Arc<Key>>);

impl Changed {
    fn announce(self) {
        self.0.announce_with(self.1);
    }
}

impl Entry {
    fn set(&mut self, sources: Sources) -> Option<Changed> {
        self.sources = Arc::new(sources);
        let breaker = self.breaker.clone()?;
        let keys = breaker.dependency.reconfigure(Arc::clone(&self.sources));
        Some(Changed(breaker, keys))
    }
}

impl Entries {
    fn entry(&mut self, name: &str) -> &mut Entry {
        self.by_name.entry(name.to_owned()).or_insert_with(|| Entry {
            sources: Arc::new(Sources::with_settings(self.defaults.clone())),
            breaker: None,
        })
    }
}

impl Registry {
    /// A registry that knows of every annotated function in the program.
    pub(crate) fn new(lifetime: Lifetime) -> Self {
        let mut entries = Entries::default();
        for site in site::all_sites() {
            Arc::make_mut(&mut entries.entry(site.name).sources).declare(site.declaration());
        }
        Self { entries: Mutex::new(entries), subscribers: Arc::default(), lifetime }
    }

    /// The program's registry, or the one of a test that has isolated itself.
    pub(crate) fn current() -> Current {
        #[cfg(feature = "test-util")]
        if let Some(isolated) = isolation::current() {
            return Current::Isolated(isolated);
        }
        Current::Global
    }

    /// Adds a declaration, unless it is known or `accept` objects to the problems that it brings.
    pub(crate) fn declare<E>(
        &self,
        name: &str,
        declaration: Declaration,
        accept: impl FnOnce(Vec<String>) -> Result<(), E>,
    ) -> Result<Breaker, E> {
        let mut entries = self.lock();
        let before = match entries.by_name.get(name) {
            Some(entry) => Arc::clone(&entry.sources),
            None => Arc::new(Sources::with_settings(entries.defaults.clone())),
        };
        let is_new = !entries.by_name.contains_key(name);
        let mut changed: Option<Changed> = None;
        if !before.declares(&declaration) {
            let mut sources = Sources::clone(&before);
            sources.declare(declaration);
            accept(sources.problems_beyond(&before, name))?;
            changed = entries.entry(name).set(sources);
        }
        let breaker = self.breaker_of(name, entries.entry(name));
        let member = entries.membership.adopting(name, is_new);
        drop(entries);
        changed.into_iter().for_each(Changed::announce);
        if let Some(member) = member {
            self.adopt(name, &*member);
        }
        Ok(breaker)
    }

    pub(crate) fn breaker(&self, name: &str) -> Option<Breaker> {
        Some(self.breaker_of(name, self.lock().by_name.get_mut(name)?))
    }

    pub(crate) fn breakers(&self) -> Vec<Breaker> {
        self.lock().by_name.iter_mut().map(|(name, entry)| self.breaker_of(name, entry)).collect()
    }

    fn check(&self) -> Result<(), ConfigError> {
        let entries = self.lock();
        let problems = entries.by_name.iter().flat_map(|(name, it)| it.sources.problems(name));
        ConfigError::check(problems.collect())
    }

    fn breaker_of(&self, name: &str, entry: &mut Entry) -> Breaker {
        let dependency = |name| self.dependency(name, Arc::clone(&entry.sources));
        let create = || Breaker {
            cost: 1,
            dependency: if self.lifetime == Lifetime::Program {
                let name = Shared::Forever(&*Box::leak(Box::<str>::from(name)));
                Shared::Forever(Box::leak(Box::new(dependency(name))))
            } else {
                Shared::Counted(Arc::new(dependency(Shared::Counted(name.into()))))
            },
            key: None,
        };
        entry.breaker.get_or_insert_with(create).clone()
    }

    fn dependency(&self, name: Shared<str>, sources: Arc<Sources>) -> Dependency {
        let is_isolated = self.lifetime != Lifetime::Program;
        Dependency::new(name, sources, Arc::clone(&self.subscribers), is_isolated)
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        unpoisoned(self.entries.lock())
    }
}
