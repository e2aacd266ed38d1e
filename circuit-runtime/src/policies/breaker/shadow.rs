//! `observe_only`: the rules run as they always do, and the calls that they refuse go ahead.
//!
//! The phase is the one that the breaker would be in. A call that it would have refused belongs to
//! no generation, so the rules see only the outcomes that they would have seen.

use super::{Generation, Machine, Role, Ticket};

impl Machine {
    /// Whether it observes, and would otherwise be open or half-open.
    pub(crate) fn would_open(&self) -> bool {
        self.is_observing && self.phase.is_tripped()
    }

    /// The admission of a call that would have been refused.
    pub(super) fn spare(&self) -> Ticket {
        let generation: Generation = self.generation.wrapping_sub(1);
        Ticket { generation, role: Role::Spared, ..Ticket::NONE }
    }
}
