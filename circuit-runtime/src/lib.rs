//! A circuit breaker, with timeout, retries, a fallback and metrics, in one attribute.
//!
//! ```
//! use circuit_runtime::{CallError, circuit_breaker};
//! use std::io;
//!
//! #[circuit_breaker(name = "prices", failure_rate = 50, timeout = "800ms", fallback = list_price)]
//! async fn price(sku: &str) -> io::Result<u32> {
//!     Err(io::Error::other(format!("no price for {sku}")))
//! }
//!
//! async fn list_price(_sku: &str, _why: CallError<io::Error>) -> io::Result<u32> {
//!     Ok(499)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> io::Result<()> {
//! assert_eq!(price("tea").await?, 499);
//! # Ok(()) }
//! ```
//!
//! Start from [the guide](manual::guide), which has a program for each job. The [`manual`] has the rest.
//!
//! | To | Use |
//! |---|---|
//! | guard a function, or every method of a client | [`circuit_breaker`] |
//! | guard other code | [`register`], then [`Breaker::call`], [`Policy`] or [`Breaker::try_acquire`] |
//! | give a whole request one time limit | [`with_deadline`], [`time_left`] |
//! | make background work give way | [`low_priority`] |
//! | read or control a breaker | [`breaker()`], [`breakers`], [`subscribe`] |
//! | wait for a dependency, or pick a replica | [`Breaker::ready`], [`Breaker::choose`] |
//! | check declarations at start-up | [`init`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `settings` | `watch`, `Settings` and `configure`: options from files and the environment, applied live |
//! | `admin` | `admin`: a status page and JSON, as an axum router |
//! | `fleet`, `fleet-tls` | `fleet`: controls, settings and evidence that replicas share over Redis or Valkey |
//! | `reqwest` | `BreakerMiddleware`, and reqwest's responses and errors for `protocol = http` |
//! | `http`, `tonic` | `protocol = http`, `protocol = grpc`, and the same forms of the tower layer |
//! | `axum` | a refusal as a 503 from a handler |
//! | `stream` | `stream = true` and `Guarded`: streams that are watched to their end |
//! | `tower` | `BreakerLayer` |
//! | `inject` | `Breaker::inject`: failures and delays on purpose, for staging |
//! | `metrics-0-24` | metrics for exporters built on `metrics` 0.24, besides 0.25 |
//! | `test-util` | `testing::isolate` |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(all(target_family = "wasm", target_os = "unknown"))]
compile_error!(
    "circuit-runtime needs a clock and threads, which wasm32-unknown-unknown does not have"
);

mod base;
mod control;
mod dependency;
mod execution;
mod integrations;
// Its programs are tested in the repository, with the crates that they need.
#[cfg(all(doc, not(doctest)))]
pub mod manual;
mod options;
mod policies;
mod registry;
mod telemetry;

pub use circuit_macros::circuit_breaker;

pub use base::error::{CallError, CircuitError, CircuitErrorKind};
pub use base::state::State;
#[cfg(circuit_loom)]
pub use base::timer::alarm::model::Model as Alarm;
#[cfg(feature = "admin")]
pub use control::admin;
#[cfg(feature = "fleet")]
pub use control::fleet;
#[cfg(feature = "settings")]
pub use control::settings::{Settings, Watcher, configure, watch};
#[cfg(feature = "test-util")]
pub use control::testing;
#[cfg(feature = "inject")]
pub use dependency::inject::Fault;
pub use dependency::{Breaker, Snapshot};
pub use execution::{LowPriority, WithDeadline, low_priority, time_left, with_deadline};
#[doc(hidden)]
pub use integrations::attribute as __private;
pub use integrations::attribute::bounds;
pub use integrations::function_options::HedgeAfter;
#[cfg(feature = "http")]
pub use integrations::http;
#[cfg(feature = "tower")]
pub use integrations::layer::{self, BreakerLayer};
#[cfg(feature = "reqwest")]
pub use integrations::middleware::BreakerMiddleware;
pub use integrations::permit::Permit;
pub use integrations::policy::{Policy, PolicyBuilder};
#[cfg(feature = "stream")]
pub use integrations::stream::{self, Guarded};
pub use options::{
    Config, ConfigBuilder, ConfigError, EffectiveOption, Origin, RateScope, SourceLocation, Window,
};
pub use registry::api::{breaker, breakers, init, register, subscribe};
pub use telemetry::events::Transition;
