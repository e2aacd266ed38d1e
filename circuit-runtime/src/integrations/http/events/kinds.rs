//! The built-in judgement of an event, by the shapes in the providers' table.

use http::StatusCode;
use serde_json::Value;

use super::{Event, EventKind};
use crate::integrations::http::of_status;
use crate::integrations::http::providers::{
    CALLERS_FAULTS, ERROR_EVENTS, ERROR_PLACES, FILLER_EVENTS, SERVERS_FAULTS,
};

/// Once the answer `has_begun`, filler no longer matters, so most events need not be parsed.
pub(super) fn of(Event { name, data }: Event<'_>, has_begun: bool) -> EventKind {
    let may_be_an_error = ERROR_EVENTS.iter().any(|it| name == *it || data.contains(it));
    if has_begun && !may_be_an_error {
        return EventKind::Content;
    }
    let json: Value = serde_json::from_str(data).unwrap_or_default();
    let is_among = |names: &[&str]| names.iter().any(|it| name == *it || json["type"] == *it);
    let holds_an_error = match &json["error"] {
        Value::Object(fields) => !fields.is_empty(),
        Value::String(text) => !text.is_empty(),
        // An error that is too long to be kept whole is no valid JSON.
        _ => json.is_null() && data.starts_with(r#"{"error":"#),
    };
    if is_among(&ERROR_EVENTS) || holds_an_error {
        let error = ERROR_PLACES.iter().find_map(|it| json.pointer(it).filter(|it| it.is_object()));
        if error.is_some_and(blames_the_caller) { EventKind::Rejection } else { EventKind::Failure }
    } else if is_among(&FILLER_EVENTS) || data.is_empty() || is_an_empty_chat_chunk(&json) {
        EventKind::Filler
    } else {
        EventKind::Content
    }
}

fn blames_the_caller(error: &Value) -> bool {
    let status =
        error["code"].as_u64().and_then(|it| StatusCode::from_u16(it.try_into().ok()?).ok());
    let words = [error["type"].as_str(), error["code"].as_str()];
    let is_among = |starts: &[&str]| {
        words.iter().flatten().any(|word| starts.iter().any(|it| word.starts_with(it)))
    };
    status.map_or_else(
        || is_among(&CALLERS_FAULTS) && !is_among(&SERVERS_FAULTS),
        |status| of_status(status).is_rejection,
    )
}

/// OpenAI's chat completions open with a chunk that gives only the role.
fn is_an_empty_chat_chunk(json: &Value) -> bool {
    let is_blank =
        |(field, value): (&String, &Value)| field == "role" || value.is_null() || value == "";
    let is_empty = |choice: &Value| {
        choice["finish_reason"].is_null()
            && choice["delta"].as_object().is_some_and(|it| it.iter().all(is_blank))
    };
    json["choices"].as_array().is_some_and(|choices| choices.iter().all(is_empty))
}
