//! What well-known APIs send beyond the standards, as their own documentation describes it.
//!
//! This file is the one table of them. The rules that use it are in `mod.rs` and `events/`.

/// How a header says when a quota is whole again.
#[derive(Clone, Copy)]
pub(super) enum Reset {
    /// Seconds since 1970. Some servers give the seconds that are left under the same name.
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

/// Events that report an error, named in the same way. The second is OpenAI's.
pub(super) const ERROR_EVENTS: [&str; 2] = ["error", "response.failed"];

/// Where an event's data holds its error, as JSON pointers: for Anthropic, Gemini and OpenAI's chat
/// completions; for `response.failed`; and for the `error` event of OpenAI's Responses API.
pub(super) const ERROR_PLACES: [&str; 3] = ["/error", "/response/error", ""];

/// How the `type` or `code` of an error begins if the caller was at fault. Gemini gives an HTTP status as its `code`.
#[rustfmt::skip]
pub(super) const CALLERS_FAULTS: [&str; 14] = [
    // Anthropic and OpenAI
    "invalid_",
    // Anthropic
    "authentication_error", "billing_error", "not_found_error", "permission_error", "request_too_large",
    // OpenAI
    "content_filter", "content_policy", "context_length_exceeded", "empty_image_file",
    "failed_to_download_image", "image_", "model_not_found", "unsupported_",
];

/// Codes that blame the server or its quota, even beside a `type` from the list above.
pub(super) const SERVERS_FAULTS: [&str; 3] =
    ["server_error", "rate_limit_exceeded", "insufficient_quota"];
