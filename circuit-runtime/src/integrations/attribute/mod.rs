//! What the attribute's expansion calls. It is not public API, and changes with any release.
//!
//! The expansion only drives a call through its steps. Every decision is made by the runtime.

mod bounds;
mod constant;
mod fallback;
mod retries;

pub use inventory::submit;

pub use crate::execution::{Kept, NotKept, Step};
pub use crate::options::{Input, Opt};
pub use crate::registry::site::{Listing, Site};
pub use bounds::{CarriesRefusal, IsResult, Moved, NeededAgain, returns};
pub use constant::{Constant, at_least, checked, name};
pub use fallback::apply;
pub use retries::{KeepIfSend, KeepNothing, never_retried, stated};
