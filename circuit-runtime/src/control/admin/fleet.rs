//! The fleet as JSON, and controls that reach all of it.

use axum::http::StatusCode;
use serde_json::{Map, Value, json};

use super::answer::Problem;
use super::controls::Request;
use crate::base::state::Control;
use crate::control::fleet::{self, Command, Fleet, FleetError};

pub(super) fn overview(details: bool) -> Value {
    let Some(fleet) = fleet::current() else { return Value::Null };
    let view = json!(fleet.view());
    if details { view } else { counts(&view) }
}

/// Names what anyone may read, so that a new part of the view is a detail until it is added here.
fn counts(view: &Value) -> Value {
    let only = |value: &Value, fields: &[&str]| -> Value {
        fields.iter().map(|&field| (field, value[field].clone())).collect()
    };
    let each = |list: &str| view[list].as_array().into_iter().flatten();
    let control = |control: &Value| {
        let mut counts = only(control, &["name", "control", "at", "expires"]);
        counts["keyed"] = (!control["key"].is_null()).into();
        counts
    };
    let breakers = view["breakers"].as_object().into_iter().flatten();
    let breakers = breakers.map(|(name, it)| (name.clone(), only(it, &["states"])));

    let mut counts = only(view, &["connected", "replicas", "skipped_records"]);
    counts["breakers"] = breakers.collect::<Map<String, Value>>().into();
    counts["controls"] = each("controls").map(control).collect();
    counts["refused_settings"] = each("refused_settings").map(|_| json!({})).collect();
    counts
}

/// Returns the replicas that applied the control, and all that there are.
pub(super) async fn control(
    fleet: &Fleet,
    control: Control,
    request: &Request,
) -> Result<(usize, usize), Problem> {
    let mut command = Command::new(control, request.name.clone());
    if let Some(key) = &request.key {
        command = command.key(key);
    }
    if let Some(reason) = &request.reason {
        command = command.reason(reason);
    }
    if let Some(expires) = &request.expires {
        let remedy = "`expires` is a time from now with its unit, such as 15m or 2h";
        let time = humantime::parse_duration(expires).map_err(|_| Problem::bad_request(remedy))?;
        command = command.expires_in(time);
    }
    let receipt = fleet.control(command).await.map_err(|why| match why {
        FleetError::Store(_) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, why.to_string()),
        _ => Problem::bad_request(why.to_string()),
    })?;
    Ok((receipt.applied, receipt.replicas))
}
