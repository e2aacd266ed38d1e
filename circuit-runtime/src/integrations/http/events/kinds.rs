//! The built-in judgement of an event, by the shapes in the providers' table.
//!
//! Any feed may call an event `ping`, or a field `error`. So a name alone decides nothing: an event is content
//! unless the whole of it has a shape that a provider documents.

use http::StatusCode;
use serde_json::Value;

use super::Event;
use crate::integrations::http::providers::{
    ANSWER_PLACES, ERROR_SHAPES, FILLER_EVENTS, LABELS, LAST_WORD, SERVERS_FAULTS,
};
use crate::integrations::http::{Reading, of_status};

/// What one event says, whatever comes before or after it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Meaning {
    Content,
    /// It holds no part of the answer.
    Nothing,
    /// An error that is not known to blame the server.
    Rejection,
    /// An error that blames the server, with what it means for the call.
    ServersFault(Reading),
}

/// Most events cannot be errors, and this tells so without parsing them.
pub(super) fn may_be_an_error(Event { name, data }: Event<'_>) -> bool {
    name == "error" || data.contains("error")
}

pub(super) fn of(Event { name, data }: Event<'_>) -> Meaning {
    // By the standard, an event with no name is called `message`.
    let name = if name == "message" { "" } else { name };
    if data == LAST_WORD || data.is_empty() && (name.is_empty() || FILLER_EVENTS.contains(&name)) {
        return Meaning::Nothing;
    }
    let json: Value = serde_json::from_str(data).unwrap_or_default();
    // Providers give an event's type as its name, in its data, or as both.
    let kind = json["type"].as_str().unwrap_or(name);
    if !name.is_empty() && name != kind {
        Meaning::Content
    } else if let Some(error) = error_in(kind, &json) {
        let fault = status_of(error, &json).map(of_status).filter(|it| it.is_failure());
        fault.map_or(Meaning::Rejection, Meaning::ServersFault)
    } else if is_filler(kind, &json) {
        Meaning::Nothing
    } else {
        Meaning::Content
    }
}

/// The error that an event of this `kind` reports, if it does nothing else.
fn error_in<'a>(kind: &str, json: &'a Value) -> Option<&'a Value> {
    let shape = ERROR_SHAPES.iter().find(|it| it.0 == kind && has_only(json, it.1));
    // OpenRouter puts its error in the chunk that ends a chat completion.
    let ends_a_chat = kind.is_empty() && json["choices"][0]["finish_reason"] == "error";
    let place = shape.map(|it| it.2).or(ends_a_chat.then_some("/error"))?;
    json.pointer(place).filter(|it| it.is_object() || it.is_string())
}

/// The HTTP status that an `error` gives or stands for. Providers give a number only inside a field `error` of the
/// event's `json`. Anywhere else, it is more likely the status of a request that a log line is about.
fn status_of(error: &Value, json: &Value) -> Option<StatusCode> {
    let code = &json["error"]["code"];
    let given = code.as_u64().or_else(|| code.as_str()?.parse().ok());
    let given = given.and_then(|it| u16::try_from(it).ok()).filter(|it| (400..600).contains(it));
    let words = [&error["type"], &error["code"], &json["error_type"]].map(Value::as_str);
    let says = |start: &str| words.iter().flatten().any(|word| word.starts_with(start));
    let status = given.or_else(|| SERVERS_FAULTS.iter().find(|it| says(it.0)).map(|it| it.1));
    StatusCode::from_u16(status?).ok()
}

fn is_filler(kind: &str, json: &Value) -> bool {
    let is_empty = |place: &&str| json.pointer(place).is_some_and(is_blank);
    if FILLER_EVENTS.contains(&kind) {
        has_only(json, &[]) || ANSWER_PLACES.iter().any(is_empty)
    } else {
        kind.is_empty() && is_an_empty_chat_chunk(json)
    }
}

/// OpenAI's chat completions open with a chunk that gives only the role. Some have a chunk with no choices, as
/// Azure's do for the results of its filters.
fn is_an_empty_chat_chunk(json: &Value) -> bool {
    let is_empty = |choice: &Value| {
        is_blank_but_for(choice, &["index", "delta"])
            && is_blank_but_for(&choice["delta"], &["role"])
    };
    match json["choices"].as_array().map(Vec::as_slice) {
        Some([]) => {
            json["object"] == "chat.completion.chunk" || json["prompt_filter_results"].is_array()
        }
        Some(choices) => choices.iter().all(is_empty),
        None => false,
    }
}

/// Whether `json` is an object with no fields other than these and the labels.
fn has_only(json: &Value, fields: &[&str]) -> bool {
    let is_known = |field: &String| fields.iter().chain(&LABELS).any(|it| it == field);
    json.as_object().is_some_and(|it| it.keys().all(is_known))
}

/// Whether `json` is an object in which only these fields say anything.
fn is_blank_but_for(json: &Value, fields: &[&str]) -> bool {
    let says_nothing =
        |(field, value): (&String, &Value)| fields.contains(&field.as_str()) || is_blank(value);
    json.as_object().is_some_and(|it| it.iter().all(says_nothing))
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
