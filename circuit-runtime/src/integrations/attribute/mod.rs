//! What the attribute's expansion calls. It is not public API, and changes with any release.
//!
//! The expansion only drives a call through its steps. Every decision is made by the runtime.

mod bounds;
mod constant;
mod fallback;

pub use inventory::submit;

pub use crate::execution::Step;
pub use crate::options::{Input, Opt};
pub use crate::registry::site::{Listing, Site};
pub use bounds::{CarriesRefusal, IsResult, Moved, NeededAgain, returns};
pub use constant::{Constant, checked, name};
pub use fallback::apply;

/// Stands where a function without `retries` would go round again.
#[cold]
pub fn never_retried() -> ! {
    unreachable!("only a function that declares `retries` is retried")
}
