//! What the attribute's expansion calls. It is not public API, and changes with any release.
//!
//! The expansion only strings these steps together, in the order that [`Policy`](crate::Policy)
//! does. Every decision is made here.

mod bounds;
mod constant;
mod ending;
mod fallback;
mod plan;
mod site;
mod timeout;

pub use inventory::submit;

pub use crate::attempt::Attempt;
pub use crate::config::{Input, Opt};
pub use bounds::{CarriesRefusal, IsResult, Moved, NeededAgain, returns};
pub use constant::{Constant, checked, name};
pub use ending::Ending;
pub use fallback::{answered, apply};
pub use plan::Plan;
pub use site::{Listing, Site};
