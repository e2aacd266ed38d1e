//! The built-in judgement of an event, by the shapes in the providers' table.

use http::StatusCode;
use serde_json::Value;

use super::Event;
use crate::integrations::http::providers::{
    BARE_ERRORS, BESIDE_AN_ERROR, CALLERS_FAULTS, ERROR_EVENTS, ERROR_PLACES, FILLER_EVENTS,
    LAST_WORD, SERVERS_FAULTS,
};
use crate::integrations::http::{Reading, of_status};

/// What one event says, whatever comes before or after it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Meaning {
    Content,
    /// It holds no part of the answer. An error that blames nobody that we know of is such an event too.
    Nothing,
    /// An error that blames the request.
    Rejection,
    /// An error that blames the server, with what it means if the stream ends with it.
    ServersFault(Reading),
}

/// Most events cannot be errors, and this tells so without parsing them.
pub(super) fn may_be_an_error(Event { name, data }: Event<'_>) -> bool {
    ERROR_EVENTS.iter().any(|it| name == *it || data.contains(it))
}

pub(super) fn of(Event { name, data }: Event<'_>) -> Meaning {
    let json: Value = serde_json::from_str(data).unwrap_or_default();
    let is_among = |names: &[&str]| names.iter().any(|it| name == *it || json["type"] == *it);
    // An error that is too long to be kept whole is no valid JSON.
    let is_a_cut_error = json.is_null() && BARE_ERRORS.iter().any(|it| data.starts_with(it));
    if is_among(&ERROR_EVENTS) || is_only_an_error(&json) || is_a_cut_error {
        let error = ERROR_PLACES.iter().find_map(|it| json.pointer(it).filter(|it| it.is_object()));
        match error.and_then(status_of).map(of_status) {
            Some(reading) if reading.is_failure() => Meaning::ServersFault(reading),
            Some(reading) if reading.is_rejection => Meaning::Rejection,
            _ => Meaning::Nothing,
        }
    } else if is_among(&FILLER_EVENTS)
        || matches!(data, "" | LAST_WORD)
        || is_an_empty_chat_chunk(&json)
    {
        Meaning::Nothing
    } else {
        Meaning::Content
    }
}

/// A log line or a row can have a field `error` too, but it has fields of its own beside that.
fn is_only_an_error(json: &Value) -> bool {
    let is_usual = |field: &String| field == "error" || BESIDE_AN_ERROR.contains(&field.as_str());
    let has_an_error = json["error"].is_object() || json["error"].is_string();
    let is_alone = || json.as_object().is_some_and(|it| it.keys().all(is_usual));
    has_an_error && !is_blank(&json["error"]) && (json["choices"].is_array() || is_alone())
}

/// The HTTP status that an error gives or stands for.
fn status_of(error: &Value) -> Option<StatusCode> {
    let code = &error["code"];
    let given = code.as_u64().or_else(|| code.as_str()?.parse().ok());
    let given = given.and_then(|it| u16::try_from(it).ok()).filter(|it| (400..600).contains(it));
    let words = [error["type"].as_str(), code.as_str()];
    let says = |start: &str| words.iter().flatten().any(|word| word.starts_with(start));
    let status = given
        .or_else(|| SERVERS_FAULTS.iter().find(|it| says(it.0)).map(|it| it.1))
        .or_else(|| CALLERS_FAULTS.into_iter().any(says).then_some(400));
    StatusCode::from_u16(status?).ok()
}

/// OpenAI's chat completions open with a chunk that gives only the role, and some with one that has no choices.
fn is_an_empty_chat_chunk(json: &Value) -> bool {
    let says_nothing = |(field, value): (&String, &Value)| field == "role" || is_blank(value);
    let is_empty = |choice: &Value| {
        is_blank(&choice["finish_reason"])
            && choice["delta"].as_object().is_some_and(|it| it.iter().all(says_nothing))
    };
    match json["choices"].as_array().map(Vec::as_slice) {
        Some([]) => json["model"].is_string(),
        Some(choices) => choices.iter().all(is_empty),
        None => false,
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
