//! What the attribute needs of a function's types, for looking up a name in a compiler's message.
//!
//! Only the attribute's own code calls these, and their methods may change with any release.

pub(super) mod fallback;
pub(super) mod refusal;
mod returns;
mod values;

#[cfg(feature = "http")]
pub use super::protocol::HasEvents;
#[cfg(feature = "http")]
pub use crate::integrations::reading::{AnyError, HttpResponse};
pub use fallback::{Answer, BlockingAnswer, Takes};
pub use refusal::CarriesRefusal;
pub use returns::{IsResult, Returns};
pub use values::{Constant, TimeLimit, WholeNumber};
