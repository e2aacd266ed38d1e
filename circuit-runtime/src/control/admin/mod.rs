//! A status page and JSON for every listed breaker, as an axum router. Needs the feature `admin`.
//!
//! ```
//! let status = circuit_runtime::admin::router();
//! let app: axum::Router = axum::Router::new().nest_service("/circuit", status);
//! ```
//!
//! | Request | Answer |
//! |---|---|
//! | `GET /` | the status page |
//! | `GET /breakers` | every breaker, and what has become of the settings and the fleet |
//! | `GET /breaker?name=N` | one breaker, its last five minutes and the history of its trouble; with details, its functions, options and keys |
//! | `GET /breaker?name=N&key=K` | with details: one key |
//! | `GET /keys?search=TEXT[&name=N]` | with details: the keys that match here, and those in trouble in the fleet |
//! | `GET /rate?name=N[&key=K]` | in a fleet: how a shared rate is divided; with details, among which replicas |
//! | `GET /transitions` | the last 200 transitions, newest first |
//! | `POST /controls/ACTION?name=N[&key=K]` | with a token: `force_open`, `bypass`, `observe_only` or `reset` |
//! | `POST /controls/inject?name=N&percent=30&expires=10m[&delay=2s]` | with a token and the feature `inject`: a fault, until `stop_injecting` |
//! | `GET /receipt?order=NUMBER` | with a token, in a fleet: what the replicas have done with a control by now |
//!
//! Anyone can read names, states and counts. The details are keys, source paths, options, error texts, and
//! the fleet's replicas and reasons. The status is 200 whatever state the breakers are in.
//!
//! `nest_service` answers at both `/circuit` and `/circuit/`, and `nest` only at the first.

mod access;
mod answer;
mod controls;
#[cfg(feature = "inject")]
mod faults;
#[cfg(feature = "fleet")]
mod fleet;
mod functions;
mod history;
#[cfg(feature = "settings")]
mod reloads;
mod request;
mod sampler;
mod trend;
mod troubles;
mod view;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;

use crate::dependency::Breaker;
use crate::options::ConfigError;
use access::{Access, Token};
use answer::{Problem, fresh};
use request::{Admin, named, query};
use sampler::Sampler;

/// The page, with the scripts of optional features.
macro_rules! page {
    ($($script:literal)*) => {
        concat!(
            include_str!("page/page.html"),
            "<style>\n",
            include_str!("page/page.css"),
            "</style>\n<script type=\"module\">\n",
            include_str!("page/dom.js"),
            include_str!("page/words.js"),
            include_str!("page/trouble.js"),
            include_str!("page/keys.js"),
            include_str!("page/overview.js"),
            include_str!("page/panel.js"),
            include_str!("page/controls.js"),
            $(include_str!($script),)*
            include_str!("page/main.js"),
            "</script>\n",
        )
    };
}

#[cfg(feature = "inject")]
const PAGE: &str = page!("page/inject.js");
#[cfg(not(feature = "inject"))]
const PAGE: &str = page!();

/// The page loads nothing, talks only to its own origin, and cannot be framed to steal a click.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// A read-only router that gives names, states and counts, and no details.
///
/// Each router keeps its history with a task on the current tokio runtime, which ends once the
/// router is dropped. One that is made outside a runtime starts the task at its first request.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    routes(Access::Counts)
}

/// A read-only router that also gives keys, source paths and the other details to anyone.
///
/// Serve it where only operators can reach it.
pub fn router_with_public_details<S: Clone + Send + Sync + 'static>() -> Router<S> {
    routes(Access::Details)
}

/// A router that gives details and controls to requests with `Authorization: Bearer TOKEN`, and
/// names, states and counts to the rest.
///
/// # Errors
///
/// The token is empty, or has characters that a header cannot carry.
pub fn router_with_controls<S: Clone + Send + Sync + 'static>(
    token: &str,
) -> Result<Router<S>, ConfigError> {
    Ok(routes(Access::Token(Token::new(token)?)))
}

fn routes<S: Clone + Send + Sync + 'static>(access: Access) -> Router<S> {
    let mut router = Router::new()
        .route("/", get(async || ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(PAGE))))
        .route("/breakers", get(overview))
        .route("/breaker", get(detail))
        .route("/keys", get(keys))
        .route("/transitions", get(transitions));
    if access.has_controls() {
        router = router.route("/controls/{action}", post(controls::apply));
    }
    #[cfg(feature = "fleet")]
    if access.has_controls() {
        router = router.route("/receipt", get(fleet::receipt));
    }
    #[cfg(feature = "fleet")]
    let router = router.route("/rate", get(fleet::rate));
    router.with_state(Arc::new(Admin { access, sampler: Sampler::new() }))
}

async fn overview(State(admin): State<Arc<Admin>>, headers: HeaderMap) -> Response {
    admin.sampler.start();
    let details = admin.access.gives_details(&headers);
    let breakers = crate::registry::api::breakers();
    fresh(json!({
        "controls": admin.access.has_controls(),
        "details": details,
        "breakers": breakers.iter().map(|it| view::summary(it, details)).collect::<Vec<_>>(),
        "settings": settings(details),
        "fleet": fleet(details),
    }))
}

#[cfg(feature = "fleet")]
use fleet::overview as fleet;
#[cfg(feature = "settings")]
use reloads::overview as settings;

#[cfg(not(feature = "settings"))]
fn settings(_details: bool) {}

#[cfg(not(feature = "fleet"))]
fn fleet(_details: bool) {}

/// The breaker and key that a request is about. They are given in the query, because a URL's path cannot carry a
/// name such as `..`, or an empty key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    name: String,
    key: Option<String>,
}

async fn detail(
    State(admin): State<Arc<Admin>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    admin.sampler.start();
    let Target { name, key } = query(&uri)?;
    let (breaker, details) = (named(&name)?, admin.access.gives_details(&headers));
    let Some(key) = key else {
        let mut detail = view::detail(&breaker, details);
        detail["trend"] = admin.sampler.trends.of(&breaker);
        detail["is_rate_shared"] = is_rate_shared(&breaker).into();
        return Ok(fresh(detail));
    };
    // Refused before the search, so that the answer does not tell which keys exist.
    if !details {
        return Err(admin.access.refusal());
    }
    // Look the key up without making it. Otherwise a reader could evict real keys by asking for made-up keys.
    let key = breaker.known_key(&key);
    let key = key.ok_or(Problem::new(StatusCode::NOT_FOUND, "the breaker has no such key"))?;
    let mut detail = view::detail(&key, details);
    detail["is_rate_shared"] = is_rate_shared(&key).into();
    Ok(fresh(detail))
}

fn is_rate_shared(breaker: &Breaker) -> bool {
    breaker.circuit().read(|it| it.is_rate_shared())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    name: Option<String>,
    #[serde(default)]
    search: String,
}

async fn keys(
    State(admin): State<Arc<Admin>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if !admin.access.gives_details(&headers) {
        return Err(admin.access.refusal());
    }
    let Search { name, search } = query(&uri)?;
    let mut breakers = crate::registry::api::breakers();
    breakers.retain(|it| name.as_ref().is_none_or(|name| name == it.name()));
    // With no search text, this replica's keys are left out, because `GET /breaker` already lists them.
    let here = (!search.is_empty()).then(|| view::search(&breakers, &search));
    #[cfg(feature = "fleet")]
    let fleet = fleet::keys(name.as_deref(), &search).await;
    #[cfg(not(feature = "fleet"))]
    let fleet = serde_json::Value::Null;
    Ok(fresh(json!({ "here": here, "fleet": fleet })))
}

async fn transitions(State(admin): State<Arc<Admin>>, headers: HeaderMap) -> Response {
    admin.sampler.start();
    fresh(admin.sampler.history.recent(admin.access.gives_details(&headers)))
}
