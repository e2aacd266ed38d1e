//! The behaviour of the runtime and the attribute, one module for each subject.

mod adaptive;
mod admin;
mod architecture;
mod cancellation;
mod closed;
mod concurrency;
mod controls;
mod docs;
mod events;
mod fallbacks;
mod front_doors;
mod keys;
mod layer;
mod metrics;
mod nesting;
mod options;
mod policy;
mod ramp;
mod recovery;
mod registry;
mod retries;
mod settings;
mod settings_files;
mod timeouts;
