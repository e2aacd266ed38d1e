//! What the attribute's expansion calls. It is not public API, and changes with any release.
//!
//! The expansion only drives a call through its steps. Every decision is made by the runtime.

mod bounds;
mod constant;
mod defaults;
mod describe;
mod fallback;
#[cfg(feature = "http")]
pub mod protocol;
mod retries;
#[cfg(feature = "stream")]
pub mod streams;

pub use inventory::submit;

#[cfg(feature = "stream")]
pub use super::stream::Watch;
pub use crate::execution::{Kept, NotKept};
pub use crate::options::{Input, Opt};
pub use crate::registry::site::{Listing, Site};
pub use bounds::{CarriesRefusal, IsResult, Moved, NeededAgain, cost, open, returns};
pub use constant::{Constant, at_least, checked, name};
pub use defaults::{no, no_hint, unknown};
pub use describe::{Describer, no_text};
pub use fallback::apply;
pub use retries::{KeepIfSend, KeepNothing, stated, stated_failure};

/// Writes `needs_FEATURE!`, which is a compile error if the feature is off.
macro_rules! feature_gate {
    ($feature:literal $exported:ident $name:ident $option:literal) => {
        #[cfg(feature = $feature)]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $exported {
            () => {};
        }

        #[cfg(not(feature = $feature))]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $exported {
            () => {
                compile_error!(concat!(
                    $option,
                    " needs a feature: `cargo add circuit-runtime --features ",
                    $feature,
                    "`"
                ));
            };
        }

        pub use $exported as $name;
    };
}

feature_gate!("stream" __circuit_needs_stream needs_stream "`stream`");
feature_gate!("http" __circuit_needs_http needs_http "`protocol = http`");
feature_gate!("tonic" __circuit_needs_grpc needs_grpc "`protocol = grpc`");
