//! What requests say in their query, and the state that their handlers share.

use std::sync::Arc;
#[cfg(any(feature = "fleet", feature = "inject"))]
use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::access::Access;
use super::answer::Problem;
use super::sampler::Sampler;
use crate::base::state::Control;
use crate::dependency::Breaker;
#[cfg(feature = "inject")]
use crate::dependency::inject::Fault;

pub(super) struct Admin {
    pub(super) access: Access,
    pub(super) sampler: Arc<Sampler>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Scope {
    Fleet,
    Replica,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    pub(super) name: String,
    pub(super) key: Option<String>,
    pub(super) scope: Option<Scope>,
    pub(super) reason: Option<String>,
    pub(super) expires: Option<String>,
    pub(super) percent: Option<f64>,
    pub(super) delay: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Control(Control),
    #[cfg(feature = "inject")]
    Inject(Fault, Duration),
    #[cfg(feature = "inject")]
    StopInjecting,
}

/// Reads the parameter of this name.
#[cfg(any(feature = "fleet", feature = "inject"))]
pub(super) fn time(name: &str, text: Option<&str>) -> Result<Option<Duration>, Problem> {
    let remedy =
        || Problem::bad_request(format!("`{name}` is a time with its unit, such as 500ms or 15m"));
    text.map(|text| crate::options::duration(text).ok_or_else(remedy)).transpose()
}

pub(super) fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    let query = Query::try_from_uri(uri).map_err(|error| Problem::bad_request(error.body_text()));
    Ok(query?.0)
}

pub(super) fn named(name: &str) -> Result<Breaker, Problem> {
    crate::registry::api::breaker(name)
        .ok_or(Problem::new(StatusCode::NOT_FOUND, "no breaker has this name"))
}
