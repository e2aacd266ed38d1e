//! A request for a control.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use serde_json::{Value, json};

use super::answer::{Problem, fresh};
use super::request::{Action, Admin, Request, Scope, named, query};
use super::view;
use crate::base::state::Control;
use crate::base::urls::safe_key;

pub(super) async fn apply(
    State(admin): State<Arc<Admin>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    // Axum's `Path` would also be given the parameters of the path that the router is nested under.
    let action = uri.path().rsplit('/').next().unwrap_or_default();
    let request: Request = query(&uri)?;
    let key = request.key.as_deref().map(safe_key);
    let (name, key) = (request.name.as_str(), key.as_deref());
    if !admin.access.gives_controls(&headers) {
        tracing::warn!(
            name,
            key,
            action,
            "circuit breaker control refused: wrong or missing token"
        );
        return Err(admin.access.refusal());
    }
    let wanted = Action::of(action, &request)?;
    // A stop is sent even so, since a replica may have a fault that it has not reported.
    let had_fault: Option<bool> = match wanted {
        #[cfg(feature = "inject")]
        Action::StopInjecting => Some(super::faults::has_any(&request)),
        _ => None,
    };
    let mut answer = dispatch(wanted, &request).await?;
    if let Some(had_fault) = had_fault {
        answer["had_fault"] = had_fault.into();
    }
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

impl Action {
    fn of(name: &str, request: &Request) -> Result<Self, Problem> {
        let all = [Control::ForceOpen, Control::Bypass, Control::ObserveOnly, Control::Reset];
        let action = match name {
            #[cfg(feature = "inject")]
            "inject" => return super::faults::injection(request),
            #[cfg(feature = "inject")]
            "stop_injecting" => Some(Self::StopInjecting),
            _ => all.into_iter().find(|control| control.as_str() == name).map(Self::Control),
        };
        let remedy = "the controls are force_open, bypass, observe_only and reset, and with the \
                      feature `inject` also inject and stop_injecting";
        let action = action.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, remedy))?;
        if request.percent.is_some() || request.delay.is_some() {
            return Err(Problem::bad_request("only inject takes `percent` and `delay`"));
        }
        Ok(action)
    }
}

/// Returns the receipt, with its scope.
async fn dispatch(action: Action, request: &Request) -> Result<Value, Problem> {
    #[cfg(feature = "fleet")]
    if let Some(fleet) =
        crate::control::fleet::current().filter(|_| request.scope != Some(Scope::Replica))
    {
        return super::fleet::control(&fleet, action, request).await;
    }
    let breaker = named(&request.name)?;
    if request.scope == Some(Scope::Fleet) {
        return Err(Problem::bad_request("this process has not joined a fleet: leave `scope` out"));
    }
    let breaker = || breaker.for_optional_key(request.key.as_deref());
    let result = match action {
        #[cfg(feature = "inject")]
        Action::Inject(fault, time) => breaker().inject(fault, time).map_err(|it| it.to_string()),
        _ if request.expires.is_some() => {
            return Err(Problem::bad_request(
                "only a fleet's controls expire: leave `expires` out",
            ));
        }
        Action::Control(control) => breaker().try_control(control).map_err(|it| it.to_string()),
        #[cfg(feature = "inject")]
        Action::StopInjecting => super::faults::stop(&breaker()),
    };
    result.map_err(|why| Problem::new(StatusCode::CONFLICT, why))?;
    #[cfg_attr(not(feature = "inject"), expect(unused_mut))]
    let mut problems: Vec<Value> = Vec::new();
    #[cfg(feature = "inject")]
    if matches!(action, Action::StopInjecting) && breaker().injected().is_some() {
        problems.push(json!({ "replica": "this replica", "problem": "it still meets the whole breaker's fault: stop that" }));
    }
    Ok(
        json!({ "scope": "replica", "applied": 1 - problems.len(), "replicas": 1, "pending": 0, "problems": problems }),
    )
}
