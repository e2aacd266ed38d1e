//! The behaviour of the runtime and the attribute, one module for each subject.

mod cancellation;
mod closed;
mod concurrency;
mod controls;
mod events;
mod fallbacks;
mod keys;
mod metrics;
mod nesting;
mod options;
mod policy;
mod recovery;
mod registry;
mod retries;
mod timeouts;
