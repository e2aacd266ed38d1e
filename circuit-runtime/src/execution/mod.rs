//! How a call runs.

pub(crate) mod attempt;
mod plan;
mod timeout;
mod verdict;

pub use plan::Plan;
pub use verdict::Verdict;
