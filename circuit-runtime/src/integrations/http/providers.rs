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
