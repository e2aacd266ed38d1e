//! What the attribute's expansion calls. It is not public API, and changes with any release.
//!
//! The expansion only drives a call through its steps. Every decision is made by the runtime.
//! Whatever a compiler's message about the user's types may name belongs in [`bounds`].

mod arguments;
pub mod bounds;
mod constant;
mod defaults;
mod describe;
mod per_call;
#[cfg(feature = "http")]
pub mod protocol;
mod retries;
#[cfg(feature = "stream")]
pub mod streams;

pub use inventory::submit;

pub use crate::execution::{Kept, NotKept};
pub use crate::options::{Input, Opt, Value};
pub use crate::registry::site::{Listing, Site};
pub use arguments::{Argument, Lend, Moved};
pub use bounds::fallback::{Answered, NoPreference};
pub use bounds::refusal::Converts;
pub use constant::{at_least, checked, name};
pub use defaults::{no, no_hint, unknown};
pub use describe::{Describer, no_text};
pub use per_call::{cost, count, time};
pub use retries::{KeepIfSend, KeepNothing};
