//! A status page and JSON for every listed breaker, as an axum router. Needs the feature `admin`.
//!
//! ```
//! let app: axum::Router = axum::Router::new().nest("/circuit", circuit_runtime::admin::router());
//! ```
//!
//! | Request | Answer |
//! |---|---|
//! | `GET /` | the status page |
//! | `GET /breakers` | every breaker |
//! | `GET /breaker?name=N` | one breaker, with its options, source locations and keys |
//! | `GET /breaker?name=N&key=K` | one key |
//! | `GET /transitions` | the last 200 transitions, newest first |
//! | `POST /controls/ACTION?name=N[&key=K]` | with a token: `force_open`, `bypass`, `observe_only` or `reset` |
//!
//! Reading needs no token and shows keys and source paths, so serve it where only operators can
//! reach it. The status is 200 whatever state the breakers are in.

mod history;
mod token;
mod view;

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;

use crate::base::state::Control;
use crate::dependency::Breaker;
use crate::options::ConfigError;
use history::History;
use token::Token;

const PAGE: &str = concat!(
    include_str!("page.html"),
    "<style>\n",
    include_str!("page.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("page.js"),
    "</script>\n",
);

/// The page loads nothing, talks only to its own origin, and cannot be framed to steal a click.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// A read-only router. It lists the transitions from now on.
pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    readings(false)
}

/// A router that also has the controls, for requests with `Authorization: Bearer TOKEN`.
///
/// # Errors
///
/// The token is empty, or has characters that a header cannot carry.
pub fn router_with_controls<S: Clone + Send + Sync + 'static>(
    token: &str,
) -> Result<Router<S>, ConfigError> {
    let token = Arc::new(Token::new(token)?);
    let handler = move |Path(action): Path<String>,
                        Query(target): Query<Target>,
                        headers: HeaderMap| async move {
        control(&token, &headers, &action, &target)
    };
    Ok(readings(true).route("/controls/{action}", post(handler)))
}

fn readings<S: Clone + Send + Sync + 'static>(controls: bool) -> Router<S> {
    let history = Arc::new(History::new());
    let one = async |Query(target): Query<Target>| target.find().map(|it| fresh(view::detail(&it)));
    Router::new()
        .route("/", get(async || ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(PAGE))))
        .route("/breakers", get(move || async move { fresh(view::overview(controls)) }))
        .route("/breaker", get(one))
        .route("/transitions", get(move || async move { fresh(history.recent()) }))
}

/// Named in the query, since a path cannot carry a name such as `..`, or an empty key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    name: String,
    key: Option<String>,
}

impl Target {
    fn named(&self) -> Result<Breaker, Problem> {
        crate::registry::api::breaker(&self.name)
            .ok_or(Problem(StatusCode::NOT_FOUND, "no breaker has this name"))
    }

    /// Never makes a key: a reader must not be able to push others out.
    fn find(&self) -> Result<Breaker, Problem> {
        let breaker = self.named()?;
        match &self.key {
            Some(key) => breaker
                .known_key(key)
                .ok_or(Problem(StatusCode::NOT_FOUND, "the breaker has no such key")),
            None => Ok(breaker),
        }
    }
}

fn control(
    token: &Token,
    headers: &HeaderMap,
    action: &str,
    target: &Target,
) -> Result<Response, Problem> {
    let (name, key) = (target.name.as_str(), target.key.as_deref());
    if !token.is_in(headers) {
        tracing::warn!(
            name,
            key,
            action,
            "circuit breaker control refused: wrong or missing token"
        );
        return Err(Problem(
            StatusCode::UNAUTHORIZED,
            "send `Authorization: Bearer TOKEN` with the right token",
        ));
    }
    let control = match action {
        "force_open" => Control::ForceOpen,
        "bypass" => Control::Bypass,
        "observe_only" => Control::ObserveOnly,
        "reset" => Control::Reset,
        _ => {
            let remedy = "the controls are force_open, bypass, observe_only and reset";
            return Err(Problem(StatusCode::NOT_FOUND, remedy));
        }
    };
    let named = target.named()?;
    let breaker = key.map_or_else(|| named.clone(), |key| named.for_key(key));
    let too_many =
        |_| Problem(StatusCode::CONFLICT, "too many keys have a control of their own: lift some");
    breaker.try_control(control).map_err(too_many)?;
    tracing::warn!(name, key, action, "circuit breaker control used");
    Ok(fresh(view::detail(&breaker)))
}

fn fresh(body: serde_json::Value) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(body)).into_response()
}

struct Problem(StatusCode, &'static str);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, fresh(serde_json::json!({ "error": self.1 }))).into_response()
    }
}
