//! What well-known APIs send beyond the standards, as their own documentation describes it.
//!
//! This file is the one table of them. The rules that use it are in `mod.rs` and `events/`.

/// How a header says when a quota is whole again.
#[derive(Clone, Copy)]
pub(super) enum Reset {
    /// Seconds or milliseconds since 1970. Some servers give the seconds that are left under the same name.
    Epoch,
    /// The time that is left, such as `6m0s`.
    Duration,
    /// A date, such as `2026-01-02T03:04:05Z`.
    Rfc3339,
}

/// For each quota: the header that says how much is left, and the header that says when it resets.
#[rustfmt::skip]
pub(super) const QUOTAS: [(&str, &str, Reset); 7] = [
    // GitHub
    ("x-ratelimit-remaining", "x-ratelimit-reset", Reset::Epoch),
    // OpenAI
    ("x-ratelimit-remaining-requests", "x-ratelimit-reset-requests", Reset::Duration),
    ("x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens", Reset::Duration),
    // Anthropic
    ("anthropic-ratelimit-requests-remaining", "anthropic-ratelimit-requests-reset", Reset::Rfc3339),
    ("anthropic-ratelimit-tokens-remaining", "anthropic-ratelimit-tokens-reset", Reset::Rfc3339),
    ("anthropic-ratelimit-input-tokens-remaining", "anthropic-ratelimit-input-tokens-reset", Reset::Rfc3339),
    ("anthropic-ratelimit-output-tokens-remaining", "anthropic-ratelimit-output-tokens-reset", Reset::Rfc3339),
];

/// With the value `false`, these say that a retry would get the same answer. The first is Stripe's, and
/// OpenAI and Anthropic send the second.
pub(super) const SHOULD_RETRY: [&str; 2] = ["stripe-should-retry", "x-should-retry"];

/// The types of the events that only keep a stream alive, or open or close an answer.
#[rustfmt::skip]
pub(super) const FILLER_EVENTS: [&str; 10] = [
    // Anthropic
    "ping", "message_start", "content_block_start", "message_stop",
    // OpenAI's Responses API
    "keepalive", "response.created", "response.queued", "response.in_progress",
    "response.output_item.added", "response.content_part.added",
];

/// Where an event that opens an answer has the room for it, which is still empty. They are JSON pointers.
#[rustfmt::skip]
pub(super) const ANSWER_PLACES: [&str; 9] = [
    // Anthropic
    "/message/content", "/content_block/text", "/content_block/thinking", "/content_block/input",
    // OpenAI's Responses API
    "/response/output", "/item/content", "/item/summary", "/item/arguments", "/part/text",
];

/// The fields that any event may have, and that are no part of an answer.
pub(super) const LABELS: [&str; 2] = ["type", "sequence_number"];

/// The data with which OpenAI's chat completions close a stream, also after an error.
pub(super) const LAST_WORD: &str = "[DONE]";

/// For each shape of error: the event's type, the only fields that its data has beside the [`LABELS`], and a JSON
/// pointer to the error. An event with any other field is data that mentions an error.
pub(super) const ERROR_SHAPES: [(&str, &[&str], &str); 4] = [
    // Gemini and OpenAI's chat completions. Hugging Face adds `error_type`.
    ("", &["error", "error_type"], "/error"),
    // Anthropic
    ("error", &["error", "request_id"], "/error"),
    // OpenAI's Responses API
    ("error", &["code", "message", "param"], ""),
    ("response.failed", &["response"], "/response/error"),
];

/// How an error begins, but for white space, when it is sent as bare JSON and not as an event.
pub(super) const BARE_ERRORS: [&str; 2] = [r#"{"error":"#, r#"{"type":"error""#];

/// How the `type` or `code` of an error begins if it blames the server or its quota, and the status that it stands
/// for. Gemini gives a status as its `code`. Any other error is a healthy answer, so the list need not be complete.
pub(super) const SERVERS_FAULTS: [(&str, u16); 6] = [
    ("rate_limit", 429),
    ("insufficient_quota", 429),
    ("overloaded", 503),
    ("server_", 500),
    ("api_error", 500),
    ("timeout_error", 504),
];
