//! The handle through which a breaker is read and controlled.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::{Dependency, Snapshot};
use crate::base::error::{CircuitError, CircuitErrorKind};
use crate::base::shared::Shared;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::dependency::circuit::Circuit;
use crate::dependency::keys::{self, Found, Key};
use crate::options::{Config, EffectiveOption, SourceLocation};
use crate::policies::Policies;
use crate::telemetry::{self, Count};

/// A circuit breaker, or one key of it. Clones are cheap and share everything.
///
/// Get one from [`breaker`](crate::breaker()), [`register`](crate::register) or [`Breaker::new`].
///
/// ```
/// use circuit_runtime::{Breaker, Config, State};
///
/// let breaker = Breaker::new("mail", Config::builder().consecutive_failures(2).build()?);
/// for _ in 0..2 {
///     breaker.try_acquire()?.failure();
/// }
/// assert_eq!(breaker.state(), State::Open);
/// assert!(breaker.try_acquire().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Breaker {
    pub(crate) dependency: Shared<Dependency>,
    pub(crate) key: Option<Arc<Key>>,
    /// What each attempt through this handle takes from the rate limit.
    pub(crate) cost: u64,
}

impl Breaker {
    /// The breaker's name.
    pub fn name(&self) -> &str {
        &self.dependency.name
    }

    /// The key, if this handle came from [`Self::for_key`]. A key longer than 256 bytes is shortened.
    pub fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.label)
    }

    /// The state. An open breaker whose wait is over reads as half-open, without using up a trial.
    pub fn state(&self) -> State {
        let state = self.circuit().state();
        self.announce();
        state
    }

    /// Whether the breaker is under [`Self::observe_only`], and would be open or half-open without that control.
    pub fn would_open(&self) -> bool {
        self.update(Moment::now(), |it| it.breaker().would_open())
    }

    /// The state, its reason and the window's counts, all at one moment.
    pub fn snapshot(&self) -> Snapshot {
        let now = Moment::now();
        self.update(now, |it| Snapshot::of(it, now))
    }

    /// The options in force.
    pub fn config(&self) -> Config {
        Config::clone(&self.circuit().config())
    }

    /// The value of every option and where that value came from, followed by the timeout and retry options of each
    /// function that uses the breaker.
    pub fn options(&self) -> Vec<EffectiveOption> {
        let sources = self.dependency.sources();
        let own =
            self.key().and_then(|label| sources.keys().find(|key| keys::has_label(key, label)));
        own.map_or_else(|| sources.effective(), |key| sources.of_key(key).effective())
    }

    /// Where the breaker is declared, in order of file and line.
    pub fn locations(&self) -> Vec<SourceLocation> {
        self.dependency.sources().locations()
    }

    /// The breaker for one key, such as a host or a tenant. Each key takes its options from this breaker, but has
    /// its own state, window and concurrency limit.
    ///
    /// The key is not forgotten while the handle lives.
    #[must_use]
    pub fn for_key(&self, key: impl Display) -> Self {
        let breaker = self.hold_key(&key);
        if let Some(key) = &breaker.key {
            key.touch(Moment::now());
        }
        breaker
    }

    /// A handle on the same breaker or key, for calls that use more of a quota than others.
    ///
    /// Each attempt through the new handle takes `cost` from `rate_limit`, instead of 1. An attempt that costs more
    /// than the whole limit could never fit, so it is refused at once.
    #[must_use]
    pub fn with_cost(&self, cost: u64) -> Self {
        Self { dependency: self.dependency.clone(), key: self.key.clone(), cost }
    }

    /// Like [`Self::for_key`], but does not update the key's time of last use. The caller has to do that.
    pub(crate) fn hold_key(&self, key: &dyn Display) -> Self {
        let dependency = &self.dependency;
        match dependency.keys.get(key, &dependency.circuit) {
            Found::Known(key) => self.with_key(Some(key)),
            Found::New(key) => {
                dependency.report(|to| dependency.publish_gauges(to));
                self.with_key(Some(key))
            }
        }
    }

    /// The keys that the breaker remembers, in alphabetical order.
    pub fn keys(&self) -> Vec<Self> {
        let mut keys = self.dependency.keys.all();
        keys.sort_unstable_by(|a, b| a.label.cmp(&b.label));
        keys.into_iter().map(|key| self.with_key(Some(key))).collect()
    }

    #[inline]
    pub(crate) fn circuit(&self) -> &Circuit {
        match &self.key {
            Some(key) => &key.circuit,
            None => &self.dependency.circuit,
        }
    }

    /// [`Self::key`] as an owned value, which can outlive this handle.
    #[inline]
    pub(super) fn label(&self) -> Option<Arc<str>> {
        self.key.as_ref().map(|key| Arc::clone(&key.label))
    }

    #[inline]
    pub(crate) fn error(&self, kind: CircuitErrorKind, retry_after: Option<Span>) -> CircuitError {
        CircuitError { kind, name: self.dependency.name.clone(), key: self.label(), retry_after }
    }

    /// Tells the recorder and the caller's span of something that has happened to a call.
    #[inline]
    pub(crate) fn count(&self, count: Count, retry: u32) {
        self.dependency.report(|to| to.count(count));
        self.trace(count, retry);
    }

    #[inline]
    pub(crate) fn trace(&self, count: Count, retry: u32) {
        telemetry::trace(count, self.name(), self.key(), retry);
    }

    /// Runs `action` on this breaker's or key's policies, and then announces what that caused.
    #[inline]
    pub(crate) fn update<R>(&self, now: Moment, action: impl FnOnce(&mut Policies) -> R) -> R {
        let result = self.circuit().update(now, action);
        self.announce();
        result
    }

    pub(super) fn with_key(&self, key: Option<Arc<Key>>) -> Self {
        Self { dependency: self.dependency.clone(), key, cost: self.cost }
    }
}

impl Drop for Breaker {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key.take_if(|key| key.is_held()) {
            self.dependency.keys.release(key, &self.dependency.circuit);
            self.dependency.report(|to| self.dependency.publish_gauges(to));
        }
    }
}

impl fmt::Debug for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Breaker")
            .field("name", &self.name())
            .field("key", &self.key())
            .field("state", &self.circuit().status().state())
            .finish()
    }
}
