//! How a call runs, whichever way it came in.

mod attempt;
mod body;
mod call;
mod choice;
mod chosen;
mod context;
mod deadline;
mod driver;
#[cfg(feature = "inject")]
mod faults;
#[cfg(any(feature = "stream", feature = "tower"))]
mod first_item;
mod hedge;
mod plan;
mod predicates;
mod priority;
mod readiness;
#[cfg(feature = "stream")]
mod relay;
mod report;
mod retrying;
mod schedule;
#[cfg(feature = "stream")]
mod streaming;
#[cfg(feature = "inject")]
mod strike;
#[cfg(feature = "reqwest")]
mod time_limit;
mod verdict;
mod waiting;

pub(crate) use attempt::Attempt;
pub use call::{Call, Owner};
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) use context::{Repeat, note_request};
pub use deadline::{WithDeadline, time_left, with_deadline};
#[cfg(feature = "tower")]
pub(crate) use driver::Bodies;
pub(crate) use driver::Driver;
#[cfg(feature = "tower")]
pub(crate) use first_item::Peek;
#[cfg(any(feature = "stream", feature = "tower"))]
pub use first_item::{FirstItem, Opening};
pub use plan::Plan;
pub use predicates::Predicates;
pub(crate) use predicates::{NoRules, Rules};
pub use priority::{LowPriority, low_priority};
#[cfg(feature = "stream")]
pub use streaming::StreamGuard;
#[cfg(feature = "reqwest")]
pub(crate) use time_limit::nearest_time_limit;
pub use verdict::{Describe, Hint, Interrupted, Keep, Kept, NotKept};
