//! How a call runs, whichever way it came in.

mod admission;
mod attempt;
mod body;
mod call;
mod context;
mod deadline;
mod driver;
mod nesting;
mod plan;
mod report;
mod schedule;
#[cfg(feature = "stream")]
mod streaming;
pub(crate) mod timer;
mod verdict;
mod waiting;

pub(crate) use attempt::Attempt;
pub use body::Interrupted;
pub use call::Call;
pub use deadline::{WithDeadline, time_left, with_deadline};
#[cfg(feature = "tower")]
pub(crate) use driver::Bodies;
pub(crate) use driver::{Driver, Predicates};
pub use plan::Plan;
#[cfg(feature = "stream")]
pub use streaming::StreamGuard;
#[cfg(feature = "tower")]
pub(crate) use timer::Timer;
pub use verdict::{Keep, Kept, NotKept};
