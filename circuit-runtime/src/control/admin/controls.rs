//! A request for a control.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Problem, fresh};
use super::{Admin, named, query, view};
use crate::base::state::Control;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Fleet,
    Replica,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    pub(super) name: String,
    pub(super) key: Option<String>,
    scope: Option<Scope>,
    pub(super) reason: Option<String>,
    pub(super) expires: Option<String>,
}

pub(super) async fn apply(
    State(admin): State<Arc<Admin>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    // Axum's `Path` would also be given the parameters of the path that the router is nested under.
    let action = uri.path().rsplit('/').next().unwrap_or_default();
    let request: Request = query(&uri)?;
    let (name, key) = (request.name.as_str(), request.key.as_deref());
    if !admin.access.gives_controls(&headers) {
        tracing::warn!(
            name,
            key,
            action,
            "circuit breaker control refused: wrong or missing token"
        );
        return Err(admin.access.refusal());
    }
    let control = control(action)?;
    let mut answer = dispatch(control, &request).await?;
    let (reason, expires) = (request.reason.as_deref(), request.expires.as_deref());
    let scope = answer["scope"].as_str();
    tracing::warn!(name, key, action, scope, reason, expires, "circuit breaker control used");

    // In a fleet, the breaker may be one that only other replicas have.
    let detail = named(name).map(|it| view::detail(&it.for_optional_key(key), true));
    if let Ok(Value::Object(detail)) = detail {
        detail.into_iter().for_each(|(field, value)| answer[field] = value);
    }
    Ok(fresh(answer))
}

fn control(action: &str) -> Result<Control, Problem> {
    let all = [Control::ForceOpen, Control::Bypass, Control::ObserveOnly, Control::Reset];
    let remedy = "the controls are force_open, bypass, observe_only and reset";
    (all.into_iter().find(|control| control.as_str() == action))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, remedy))
}

/// Returns the receipt, with its scope.
async fn dispatch(control: Control, request: &Request) -> Result<Value, Problem> {
    #[cfg(feature = "fleet")]
    if let Some(fleet) =
        crate::control::fleet::current().filter(|_| request.scope != Some(Scope::Replica))
    {
        return super::fleet::control(&fleet, control, request).await;
    }
    let breaker = named(&request.name)?;
    if request.scope == Some(Scope::Fleet) {
        return Err(Problem::bad_request("this process has not joined a fleet: leave `scope` out"));
    }
    if request.expires.is_some() {
        return Err(Problem::bad_request("only a fleet's controls expire: leave `expires` out"));
    }
    breaker
        .for_optional_key(request.key.as_deref())
        .try_control(control)
        .map_err(|why| Problem::new(StatusCode::CONFLICT, why.to_string()))?;
    Ok(json!({ "scope": "replica", "applied": 1, "replicas": 1, "pending": 0, "problems": [] }))
}
