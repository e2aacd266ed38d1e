//! What the attribute's expansion calls. It is not public API, and changes with any release.
//!
//! The expansion only strings these steps together, in the order that [`Policy`](crate::Policy)
//! does. Every decision is made here.

mod bounds;
mod constant;
mod fallback;

pub use inventory::submit;

pub use crate::execution::attempt::Attempt;
pub use crate::execution::{Plan, Verdict};
pub use crate::options::{Input, Opt};
pub use crate::registry::site::{Listing, Site};
pub use bounds::{CarriesRefusal, IsResult, Moved, NeededAgain, returns};
pub use constant::{Constant, checked, name};
pub use fallback::{answered, apply};
