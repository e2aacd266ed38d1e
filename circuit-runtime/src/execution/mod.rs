//! How a call runs, whichever way it came in.

mod admission;
mod attempt;
mod call;
mod context;
mod deadline;
mod drive;
mod judging;
mod nesting;
mod plan;
mod report;
mod retrying;
mod scope;
#[cfg(feature = "stream")]
mod streaming;
mod timer;
mod verdict;

pub use call::{Call, Interrupted, Step};
pub use deadline::{WithDeadline, time_left, with_deadline};
pub use plan::Plan;
#[cfg(feature = "stream")]
pub use streaming::StreamGuard;
#[cfg(feature = "tower")]
pub(crate) use timer::Timer;
pub use verdict::{Keep, Kept, NotKept, Verdict};
