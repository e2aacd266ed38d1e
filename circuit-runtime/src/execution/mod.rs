//! How a call runs, whichever way it came in.

mod admission;
mod attempt;
mod call;
mod context;
mod drive;
mod nesting;
mod plan;
mod timer;
mod verdict;

pub use call::{Call, Step, TimedOut};
pub use plan::Plan;
#[cfg(feature = "tower")]
pub(crate) use timer::Timer;
pub use verdict::Verdict;
