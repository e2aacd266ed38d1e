//! Compiles and runs the Rust of the page on OpenTelemetry, as a doctest.

#[cfg(doctest)]
#[doc = include_str!("../../docs/opentelemetry.md")]
mod page {}
