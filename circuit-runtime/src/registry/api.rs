//! The public ways to make, find and watch breakers.

use std::panic::Location;
use std::sync::Arc;

use tokio::sync::broadcast;

use super::Registry;
use crate::base::shared::Shared;
use crate::dependency::Breaker;
use crate::options::{self, Config, ConfigError, Declaration, Sources};
use crate::telemetry::events::Transition;
use crate::telemetry::warn_unheard;

impl Breaker {
    /// Makes a standalone breaker. It is not listed by `breakers`, and settings do not apply to it.
    ///
    /// It reports metrics and transitions under `name`, so pick one that no other breaker has.
    #[track_caller]
    pub fn new(name: impl AsRef<str>, config: Config) -> Self {
        let mut sources = Sources::default();
        sources.declare(Declaration::of(&config, Location::caller()));
        let name = Shared::Counted(name.as_ref().into());
        let dependency = Registry::current().dependency(name, Arc::new(sources));
        Self { dependency: Shared::Counted(Arc::new(dependency)), key: None, cost: 1 }
    }
}

/// Adds a named breaker to the same list as those of annotated functions, and returns it. The breaker lasts for the
/// rest of the program.
///
/// If the name is in use, this returns that breaker, with the options of `config` merged in. For
/// names that come from data, such as hosts, use [`Breaker::for_key`], whose memory is bounded.
///
/// # Errors
///
/// The name is empty, or another declaration of this name gives an option a different value. Nothing is changed.
#[track_caller]
pub fn register(name: impl AsRef<str>, config: Config) -> Result<Breaker, ConfigError> {
    let name = name.as_ref();
    options::check_name(name).map_err(str::to_owned)?;
    let declaration = Declaration::of(&config, Location::caller());
    Registry::current().declare(name, declaration, ConfigError::check)
}

/// The breaker of this name, whether or not it has been called yet.
pub fn breaker(name: &str) -> Option<Breaker> {
    Registry::current().breaker(name)
}

/// Every annotated and registered breaker, in order of name.
pub fn breakers() -> Vec<Breaker> {
    Registry::current().breakers()
}

/// Receives the transitions of every breaker from now on, in order for each breaker and key.
///
/// A subscriber never holds up a call. A subscriber that falls 1,024 transitions behind gets
/// [`Lagged`](broadcast::error::RecvError::Lagged), and goes on from the oldest transition that is still kept.
pub fn subscribe() -> broadcast::Receiver<Transition> {
    Registry::current().subscribers.subscribe()
}

/// Checks every declaration and publishes every metric series. Optional, and safe to repeat.
///
/// Call it after installing the metrics recorder. It logs a warning if no recorder is listening.
///
/// # Errors
///
/// Names each conflict between declarations, with both source locations.
pub fn init() -> Result<(), ConfigError> {
    let breakers = breakers();
    if breakers.first().is_some_and(|breaker| !breaker.dependency.meter.is_heard()) {
        warn_unheard();
    }
    for breaker in &breakers {
        // Tells the breaker the time, so that the gauges are current.
        breaker.snapshot();
        breaker.dependency.report(|to| {
            to.publish_zeros(breaker.dependency.has_keys());
            breaker.dependency.publish_gauges(to);
        });
    }
    Registry::current().check()
}
