//! What an admitted attempt holds, and shows again when it ends.

use super::breaker::{Generation, Role, Ticket};
use super::concurrency::{Loan, Slot, Slots};
use super::nesting::Nested;
use super::priority::Rank;
use crate::base::time::Moment;

/// Proof of admission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    /// It never changes, although the breaker may stamp the ticket of a stream anew.
    pub(super) stamp: Moment,
    pub(super) ticket: Ticket,
}

impl Pass {
    /// When the attempt began. No other attempt on its circuit has the same stamp.
    #[inline]
    pub(crate) fn stamp(&self) -> Moment {
        self.stamp
    }

    #[inline]
    pub(crate) fn is_trial(&self) -> bool {
        self.ticket.is_trial
    }

    /// Whether the breaker only observes, and would have refused the attempt.
    #[inline]
    pub(crate) fn is_shadow(&self) -> bool {
        self.ticket.role == Role::Shadow
    }

    /// Whether the breaker watches the attempt for a hang.
    pub(crate) fn is_watched(&self) -> bool {
        self.ticket.is_watched
    }

    /// Says whether the attempt's duration shows how long the dependency takes.
    #[inline]
    pub(crate) fn set_timed(&mut self, is_timed: bool) {
        self.ticket.is_timed = is_timed;
    }
}

#[cfg(feature = "stream")]
impl Pass {
    /// The attempt goes on as the stream that it has answered with.
    pub(crate) fn become_a_stream(&mut self, nested: &mut Nested) {
        self.ticket.hides_a_failure = nested.failed;
        nested.pass_stream_on();
        self.ticket.is_timed = !nested.counted;
    }
}

/// What an attempt has taken from the policies, which the calls that are nested in it may share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holding {
    pub(super) generation: Generation,
    pub(super) slot: Slot,
    /// Identifies the loan of this attempt's slot to nested calls. `None` until a nested call has asked for the
    /// slot.
    pub(super) loan: Option<Loan>,
    /// A nested call has the slot now.
    pub(super) is_lent: bool,
    pub(super) rank: Rank,
    /// It is a retry that the budget has paid for.
    pub(super) is_paid_for: bool,
    pub(crate) nested: Nested,
}

impl Holding {
    pub(crate) const NONE: Self = Self {
        generation: 0,
        slot: Slot::Uncounted,
        loan: None,
        is_lent: false,
        rank: Rank::Untracked,
        is_paid_for: false,
        nested: Nested::NONE,
    };

    /// Takes the slot out, for it to be released later than the attempt ends.
    #[cfg(feature = "stream")]
    pub(crate) fn take_slot(&mut self) -> Self {
        let taken = *self;
        self.slot = Slot::Uncounted;
        self.is_lent = false;
        taken
    }

    pub(super) fn loan(&mut self, slots: &mut Slots) -> Loan {
        *self.loan.get_or_insert_with(|| slots.new_loan(self.slot))
    }

    /// Whether this attempt's slot is free for a nested call. If the last borrower was moved elsewhere and ended
    /// there, this takes the slot back first.
    pub(super) fn can_lend(&mut self, slots: &mut Slots) -> bool {
        self.is_lent = self.is_lent && !self.loan.is_some_and(|loan| slots.reclaim(loan));
        !self.is_lent
    }

    pub(super) fn lend(&mut self, slots: &mut Slots) -> Slot {
        self.is_lent = true;
        Slot::Borrowed(self.loan(slots))
    }
}
