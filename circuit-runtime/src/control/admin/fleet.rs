//! The fleet as JSON, and controls that reach all of it.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::answer::{Problem, fresh};
use super::request::{Action, Admin, Request, query, time};
use super::troubles::censor;
use crate::control::fleet::{self, Command, Fleet, FleetError, Receipt};

pub(super) fn overview(details: bool) -> Value {
    let Some(fleet) = fleet::current() else { return Value::Null };
    let mut view = json!(fleet.view());
    let own = view["replica"].clone();
    let breakers = view["breakers"].as_object_mut().into_iter().flat_map(Map::values_mut);
    breakers.for_each(|it| prepare(it.get_mut("troubles"), &own, details));
    prepare(view.get_mut("silent"), &own, details);
    if details { view } else { counts(&view) }
}

/// Fits a list of troubles to its reader, and marks those of the replica `own`, which has newer word of them.
fn prepare(troubles: Option<&mut Value>, own: &Value, details: bool) {
    for trouble in troubles.and_then(Value::as_array_mut).into_iter().flatten() {
        trouble["is_here"] = (trouble["replica"] == *own).into();
        censor(trouble, details);
    }
}

/// Names what anyone may read, so that a new part of the view is a detail until it is added here.
fn counts(view: &Value) -> Value {
    let only = |value: &Value, fields: &[&str]| -> Value {
        fields.iter().filter_map(|&field| Some((field, value.get(field)?.clone()))).collect()
    };
    let each = |list: &str| view[list].as_array().into_iter().flatten();
    let control = |control: &Value| {
        let mut counts = only(control, &["name", "control", "fault", "at", "expires"]);
        counts["keyed"] = (!control["key"].is_null()).into();
        counts
    };
    let breakers = view["breakers"].as_object().into_iter().flatten();
    let breakers = breakers.map(|(name, it)| {
        (
            name.clone(),
            only(it, &["states", "keys", "most_keys", "injecting", "in_trouble", "troubles"]),
        )
    });

    let mut counts =
        only(view, &["connected", "replicas", "silent_replicas", "silent", "skipped_records"]);
    counts["breakers"] = breakers.collect::<Map<String, Value>>().into();
    counts["controls"] = each("controls").map(control).collect();
    counts["refused_settings"] = each("refused_settings").map(|_| json!({})).collect();
    counts
}

/// The keys in trouble on any replica, or an `error`.
pub(super) async fn keys(name: Option<&str>, text: &str) -> Value {
    let Some(fleet) = fleet::current() else { return Value::Null };
    let mut found = match fleet.find_keys(name, text).await {
        Ok(found) => json!(found),
        Err(why) => return json!({ "error": why.to_string() }),
    };
    let (own, keys) = (fleet.view().replica.into(), found["keys"].as_array_mut());
    keys.into_iter().flatten().for_each(|it| prepare(it.get_mut("troubles"), &own, true));
    found
}

/// Whether the fleet knows of a fault that a stop for this breaker or key could be meant for.
#[cfg(feature = "inject")]
pub(super) fn has_a_fault(name: &str, key: Option<&str>) -> bool {
    let Some(view) = fleet::current().map(|it| it.view()) else { return false };
    let ordered = view.controls.iter().filter(|it| it.name == name && it.fault.is_some());
    let keys: Vec<Option<&str>> = ordered.map(|it| it.key.as_deref()).collect();
    // A replica does not say which of its keys has a fault of its own.
    let has_own = keys.is_empty() && view.breakers.get(name).is_some_and(|it| it.injecting > 0);
    has_own || keys.iter().any(|it| it.is_none() || key.is_none() || *it == key)
}

pub(super) async fn control(
    fleet: &Fleet,
    action: Action,
    request: &Request,
) -> Result<Value, Problem> {
    let name = request.name.clone();
    let mut command = match action {
        Action::Control(control) => Command::new(control, name),
        #[cfg(feature = "inject")]
        Action::Inject(fault, time) => Command::inject(name, fault, time),
        #[cfg(feature = "inject")]
        Action::StopInjecting => Command::stop_injecting(name),
    };
    if let Some(key) = &request.key {
        command = command.key(key);
    }
    if let Some(reason) = &request.reason {
        command = command.reason(reason);
    }
    if let Some(time) = time("expires", request.expires.as_deref())? {
        command = command.expires_in(time);
    }
    let is_unknown = fleet.view().connected && !fleet.knows(&request.name);
    if is_unknown {
        return Err(Problem::new(StatusCode::NOT_FOUND, "no replica has a breaker of this name"));
    }
    outcome(fleet.control(command).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    order: u64,
}

pub(super) async fn receipt(
    State(admin): State<Arc<Admin>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if !admin.access.gives_controls(&headers) {
        return Err(admin.access.refusal());
    }
    let Order { order } = query(&uri)?;
    let fleet =
        fleet::current().ok_or(Problem::bad_request("this process has not joined a fleet"))?;
    outcome(fleet.receipt(order).await).map(fresh)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rate {
    name: String,
    key: Option<String>,
}

/// Apart from the breaker's own answer, since it waits for the store.
pub(super) async fn rate(
    State(admin): State<Arc<Admin>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (Rate { name, key }, details) = (query(&uri)?, admin.access.gives_details(&headers));
    if key.is_some() && !details {
        return Err(admin.access.refusal());
    }
    let fleet =
        fleet::current().ok_or(Problem::bad_request("this process has not joined a fleet"))?;
    let found = fleet.rate(&name, key.as_deref()).await;
    let found = found.map_err(|why| {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            if details { why.to_string() } else { "the fleet's store is not available".to_owned() },
        )
    })?;
    let mut view =
        found.ok_or(Problem::new(StatusCode::NOT_FOUND, "no replica has used this rate lately"))?;
    view.shares.retain(|_| details);
    Ok(fresh(json!(view)))
}

fn outcome(result: Result<Receipt, FleetError>) -> Result<Value, Problem> {
    let mut receipt = json!(result.map_err(|why| match why {
        FleetError::Store(_) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, why.to_string()),
        FleetError::Unconfirmed(_) => Problem::new(StatusCode::GATEWAY_TIMEOUT, why.to_string()),
        _ => Problem::bad_request(why.to_string()),
    })?);
    receipt["scope"] = "fleet".into();
    Ok(receipt)
}
