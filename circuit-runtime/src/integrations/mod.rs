//! The ways to make a guarded call.

pub mod attribute;
#[cfg(feature = "tower")]
pub mod layer;
pub(crate) mod permit;
pub(crate) mod policy;
mod predicates;
