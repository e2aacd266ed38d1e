//! Trouble and its history as JSON. This replica's has the same fields as that of the others.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::answer::ago;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use crate::dependency::Breaker;
use crate::dependency::trouble::Past;

/// The most troubles of one kind that are listed for a breaker and its keys.
const LISTED_OF_A_KIND: usize = 3;

/// Milliseconds since 1970.
pub(super) fn millis(moment: Moment) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    now.saturating_sub(age(moment)).as_millis() as u64
}

fn age(moment: Moment) -> Duration {
    Moment::now().since(moment)
}

/// Takes the place and the error's text out of a trouble, unless the reader may have the `details`.
pub(super) fn censor(trouble: &mut Value, details: bool) {
    trouble["keyed"] = trouble["key"].is_string().into();
    trouble["has_error"] = trouble["error"].is_string().into();
    if !details {
        for field in ["replica", "key", "error"] {
            trouble[field] = Value::Null;
        }
    }
}

fn one(trouble: &Trouble, until: Option<Moment>, details: bool) -> Value {
    let Trouble { kind, key, cause, began, error, calls } = trouble;
    let mut trouble = json!({
        "kind": kind.as_str(),
        "key": key.as_deref(),
        "cause": cause,
        "since_millis": millis(*began),
        "seconds": until.unwrap_or_else(Moment::now).since(*began).as_secs_f64(),
        "error": error.as_ref().map(|it| &*it.text),
        "error_millis": error.as_ref().map(|it| millis(it.at)),
        "calls": calls,
    });
    censor(&mut trouble, details);
    trouble
}

/// The oldest few of each kind, worst first. Trouble without a key comes before that of the keys.
pub(super) fn worst(mut troubles: Vec<Trouble>, details: bool) -> Value {
    troubles.sort_by_key(|it| (it.kind, it.key.is_some(), it.began));
    let kinds = troubles.chunk_by(|a, b| a.kind == b.kind);
    kinds.flat_map(|it| it.iter().take(LISTED_OF_A_KIND)).map(|it| one(it, None, details)).collect()
}

/// Adds the `history` of a key, or of a name and its keys, and the `outages` among it.
pub(super) fn add_history(detail: &mut Value, breaker: &Breaker, details: bool) {
    let (mut history, mut outages) = (Vec::new(), Vec::new());
    for Past { trouble, ended, ending } in breaker.history() {
        let mut entry = one(&trouble, ended, details);
        entry["has_ended"] = ended.is_some().into();
        entry["ending"] = ending.into();
        if trouble.kind == Kind::Open {
            let mut outage = entry.clone();
            outage["began"] = ago(age(trouble.began)).into();
            outage["reason"] = trouble.cause.into();
            outage["refused"] = trouble.calls.into();
            outages.push(outage);
        }
        history.push(entry);
    }
    detail["history"] = history.into();
    detail["outages"] = outages.into();
    detail["are_outages_complete"] = breaker.is_history_complete().into();
}
