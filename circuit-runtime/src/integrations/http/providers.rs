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

/// Events that only keep a stream alive or open an answer. Each name is an event's own, or its data's `type`.
#[rustfmt::skip]
pub(super) const FILLER_EVENTS: [&str; 9] = [
    // Anthropic
    "ping", "message_start", "content_block_start",
    // OpenAI's Responses API
    "keepalive", "response.created", "response.queued", "response.in_progress",
    "response.output_item.added", "response.content_part.added",
];

/// The data with which OpenAI's chat completions close a stream, also after an error.
pub(super) const LAST_WORD: &str = "[DONE]";

/// Events that report an error, named in the same way. The second is OpenAI's.
pub(super) const ERROR_EVENTS: [&str; 2] = ["error", "response.failed"];

/// What may stand beside `error` in an event without such a name, unless it is a chat completion's chunk. With any
/// other field, it is data that mentions an error.
pub(super) const BESIDE_AN_ERROR: [&str; 2] = ["error_type", "request_id"];

/// How an error begins, but for white space, when it is sent as bare JSON and not as an event.
pub(super) const BARE_ERRORS: [&str; 2] = [r#"{"error":"#, r#"{"type":"error""#];

/// Where an event's data holds its error, as JSON pointers: for Anthropic, Gemini and OpenAI's chat
/// completions; for `response.failed`; and for the `error` event of OpenAI's Responses API.
pub(super) const ERROR_PLACES: [&str; 3] = ["/error", "/response/error", ""];

/// How the `type` or `code` of an error begins if it blames the server or its quota, and the status that it stands
/// for. Gemini gives a status as its `code`.
pub(super) const SERVERS_FAULTS: [(&str, u16); 6] = [
    ("rate_limit", 429),
    ("insufficient_quota", 429),
    ("overloaded", 503),
    ("server_", 500),
    ("api_error", 500),
    ("timeout_error", 504),
];

/// The same for the commonest faults of a caller, which are not worth a retry or the fallback. An error that is in
/// neither list cannot break an answer, so neither has to be complete.
#[rustfmt::skip]
pub(super) const CALLERS_FAULTS: [&str; 8] = [
    "invalid_", "authentication_", "permission_", "billing_", "not_found", "request_too_large",
    "content_", "context_length",
];
