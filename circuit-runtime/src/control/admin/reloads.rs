//! What has become of the settings, as JSON.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::answer::timestamp;
use crate::options::Source;
use crate::registry::Registry;

/// Changes and problems name keys and files, so they are details.
pub(super) fn overview(details: bool) -> Value {
    let reloads = Registry::current().reloads(Source::Local, |it| it.clone());
    let last = |last: Option<(SystemTime, Vec<String>)>, what: &str| {
        let (at, lines) = last?;
        Some(json!({ "at": timestamp(at), "count": lines.len(), what: details.then_some(&lines) }))
    };
    let unused =
        [reloads.unused, Registry::current().reloads(Source::Fleet, |it| it.unused.clone())]
            .concat();
    json!({
        "unused": { "count": unused.len(), "settings": details.then_some(&unused) },
        "applied": reloads.applied,
        "refused": reloads.refused,
        "last_applied": last(reloads.last_applied, "changes"),
        "last_refused": last(reloads.last_refused, "problems"),
    })
}
