//! Injected faults, as requests and as JSON.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::answer::Problem;
use super::request::{Action, Request, named, time};
use crate::dependency::Breaker;
use crate::dependency::inject::Fault;

pub(super) fn injection(request: &Request) -> Result<Action, Problem> {
    let remedy = "a fault needs a share and an end, such as percent=30&expires=10m";
    let needed = request.percent.zip(time("expires", request.expires.as_deref())?);
    let (percent, lasts) = needed.ok_or(Problem::bad_request(remedy))?;
    let delay = time("delay", request.delay.as_deref())?;
    let fault = delay.map_or(Fault::Fail { percent }, |time| Fault::Delay { percent, time });
    fault.check(lasts).map_err(|why| Problem::bad_request(why.to_string()))?;
    Ok(Action::Inject(fault, lasts))
}

/// Fails, and changes nothing, for a key that would go on meeting its breaker's fault.
pub(super) fn stop(breaker: &Breaker) -> Result<(), String> {
    let has_own = breaker.faults().iter().any(|(key, ..)| key.as_deref() == breaker.key());
    if breaker.key().is_some() && !has_own && breaker.injected().is_some() {
        return Err("the fault is the whole breaker's: stop it there".to_owned());
    }
    breaker.stop_injecting();
    Ok(())
}

/// Whether a request to stop injecting has any fault to stop.
pub(super) fn has_any(request: &Request) -> bool {
    let (name, key) = (request.name.as_str(), request.key.as_deref());
    #[cfg(feature = "fleet")]
    if request.scope != Some(super::request::Scope::Replica) && super::fleet::has_a_fault(name, key)
    {
        return true;
    }
    named(name).is_ok_and(|it| !bearing_on(&it.for_optional_key(key)).is_empty())
}

/// Those of a name and all its keys, or those that bear on one key.
fn bearing_on(breaker: &Breaker) -> Vec<(Option<Arc<str>>, Fault, Duration)> {
    let mut faults = breaker.faults();
    faults.retain(|(key, ..)| {
        key.is_none() || breaker.key().is_none() || key.as_deref() == breaker.key()
    });
    faults
}

pub(super) fn list(breaker: &Breaker, details: bool) -> Value {
    (bearing_on(breaker).into_iter())
        .map(|(key, fault, left)| {
            json!({
                "name": breaker.name(),
                "keyed": key.is_some(),
                "key": key.as_deref().filter(|_| details),
                "fault": fault.to_string(),
                "seconds_left": left.as_secs_f64(),
            })
        })
        .collect()
}
