//! The limit on calls in flight.
//!
//! An attempt lends its slot to one nested call at a time. Usually the nested call ends first, and
//! gives the slot back. If it has been moved elsewhere, whichever of the two ends last frees it.

mod total;

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::task::Waker;

use crate::options::Config;
pub(crate) use total::Total;

/// What an attempt holds of the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    /// Nothing: there was no limit when it began.
    Uncounted,
    /// One of its key's slots, one of those that all keys share, or both.
    Own {
        of_key: bool,
        of_all: bool,
    },
    Borrowed(Loan),
}

/// Tells the loans of one attempt's slot from those of other attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Loan(NonZeroU32);

impl Loan {
    /// From an attempt that has no slot, so that there is nothing to free.
    const UNCOUNTED: Self = Self(NonZeroU32::MIN);
}

#[derive(Debug)]
pub(crate) struct Slots {
    taken: u32,
    pub(crate) total: Total,
    loans: u32,
    /// Loans whose lender or borrower has ended while the other goes on, each with the slot that the ended side
    /// left behind.
    half_ended: Vec<(Loan, Slot)>,
}

impl Slots {
    pub(crate) fn new(total: Total) -> Self {
        Self { taken: 0, total, loans: 0, half_ended: Vec::new() }
    }

    pub(crate) fn free(&self, limit: Option<u32>) -> u32 {
        limit.map_or(u32::MAX, |limit| limit.saturating_sub(self.taken))
    }

    /// Takes a slot, once the caller has checked that the key has one free. Returns `None` if
    /// `max_concurrent_total` leaves none. `ahead` is how many slots have been offered to waiters, and must be left
    /// for them.
    pub(crate) fn take(&mut self, config: &Config, ahead: u32) -> Option<Slot> {
        let total = config.max_concurrent_total();
        if total.is_some_and(|total| !self.total.take(total, ahead)) {
            return None;
        }
        let (of_key, of_all) = (config.max_concurrent().is_some(), total.is_some());
        self.taken += u32::from(of_key);
        Some(if of_key || of_all { Slot::Own { of_key, of_all } } else { Slot::Uncounted })
    }

    pub(crate) fn new_loan(&mut self, slot: Slot) -> Loan {
        if matches!(slot, Slot::Uncounted | Slot::Borrowed(Loan::UNCOUNTED)) {
            return Loan::UNCOUNTED;
        }
        self.loans = self.loans % (u32::MAX - 1) + 1;
        Loan(Loan::UNCOUNTED.0.saturating_add(self.loans))
    }

    /// Whether the borrower has ended elsewhere, in which case the lender has its slot again.
    pub(crate) fn reclaim(&mut self, loan: Loan) -> bool {
        self.other_side(loan).is_some()
    }

    /// Ends one side of a loan. Returns the slot to free, which is none for the first to end.
    pub(crate) fn end_loan(&mut self, loan: Loan, ours: Slot) -> Slot {
        if loan == Loan::UNCOUNTED {
            return ours;
        }
        match self.other_side(loan) {
            Some(Slot::Uncounted) => ours,
            Some(lenders) => lenders,
            None => {
                self.half_ended.push((loan, ours));
                Slot::Uncounted
            }
        }
    }

    pub(crate) fn release(
        &mut self,
        mut slot: Slot,
        config: &Config,
        to_wake: &mut VecDeque<Waker>,
    ) {
        while let Slot::Borrowed(loan) = slot {
            slot = self.end_loan(loan, Slot::Uncounted);
        }
        if let Slot::Own { of_key, of_all } = slot {
            self.taken -= u32::from(of_key);
            if of_all {
                self.total.release(config.max_concurrent_total(), to_wake);
            }
        }
    }

    fn other_side(&mut self, loan: Loan) -> Option<Slot> {
        let index = self.half_ended.iter().position(|(other, _)| *other == loan)?;
        Some(self.half_ended.swap_remove(index).1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lent_slot_is_freed_by_whichever_side_ends_last() {
        let config = Config::builder().max_concurrent(1).build().unwrap();
        for lender_ends_first in [false, true] {
            let mut slots = Slots::new(Total::default());
            let own = slots.take(&config, 0).unwrap();
            let loan = slots.new_loan(own);
            let free = [lender_ends_first, !lender_ends_first].map(|is_lender| {
                let slot = if is_lender { slots.end_loan(loan, own) } else { Slot::Borrowed(loan) };
                slots.release(slot, &config, &mut VecDeque::new());
                slots.free(Some(1))
            });
            assert_eq!(free, [0, 1]);
        }
    }

    #[test]
    fn a_shared_slot_goes_to_the_key_that_stands_in_line_for_it() {
        let config = Config::builder().max_concurrent_total(1).build().unwrap();
        let mut first = Slots::new(Total::default());
        let (mut second, mut to_wake) = (Slots::new(first.total.share()), VecDeque::new());
        let slot = first.take(&config, 0).unwrap();
        assert!(!second.total.hold(1, 0, Some(Waker::noop())));
        first.release(slot, &config, &mut to_wake);
        assert_eq!((to_wake.len(), first.take(&config, 0)), (1, None));
        assert_eq!(second.take(&config, 0), Some(slot));
    }
}
