//! The limit on calls in flight.
//!
//! An attempt lends its place to one nested call at a time. Usually the nested call ends first, and
//! gives the place back. If it has been moved elsewhere, whichever of the two ends last frees it.

use std::num::NonZeroU32;

/// What an attempt holds of the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Nothing: there was no limit when it began.
    Uncounted,
    Own,
    Borrowed(Loan),
}

/// Tells one loan of a place from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loan(NonZeroU32);

impl Loan {
    /// From an attempt that has no place, so that there is nothing to free.
    const UNCOUNTED: Self = Self(NonZeroU32::MIN);
}

#[derive(Debug, Default)]
pub(crate) struct Places {
    taken: u32,
    loans: u32,
    /// Loans of which one side has ended, each with the place that side left.
    half_ended: Vec<(Loan, Place)>,
}

impl Places {
    pub(crate) fn free(&self, limit: Option<u32>) -> u32 {
        limit.map_or(u32::MAX, |limit| limit.saturating_sub(self.taken))
    }

    pub(crate) fn take(&mut self, limit: Option<u32>) -> Place {
        if limit.is_none() {
            return Place::Uncounted;
        }
        self.taken += 1;
        Place::Own
    }

    pub(crate) fn lend(&mut self, place: Place) -> Loan {
        if matches!(place, Place::Uncounted | Place::Borrowed(Loan::UNCOUNTED)) {
            return Loan::UNCOUNTED;
        }
        self.loans = self.loans % (u32::MAX - 1) + 1;
        Loan(Loan::UNCOUNTED.0.saturating_add(self.loans))
    }

    /// Whether the borrower has ended elsewhere, in which case the lender has its place again.
    pub(crate) fn reclaim(&mut self, loan: Loan) -> bool {
        self.other_side(loan).is_some()
    }

    /// Ends one side of a loan. Returns the place to free, which is none for the first to end.
    pub(crate) fn end_loan(&mut self, loan: Loan, ours: Place) -> Place {
        if loan == Loan::UNCOUNTED {
            return ours;
        }
        match self.other_side(loan) {
            Some(Place::Uncounted) => ours,
            Some(lenders) => lenders,
            None => {
                self.half_ended.push((loan, ours));
                Place::Uncounted
            }
        }
    }

    pub(crate) fn release(&mut self, mut place: Place) {
        while let Place::Borrowed(loan) = place {
            place = self.end_loan(loan, Place::Uncounted);
        }
        self.taken -= u32::from(place == Place::Own);
    }

    fn other_side(&mut self, loan: Loan) -> Option<Place> {
        let index = self.half_ended.iter().position(|(other, _)| *other == loan)?;
        Some(self.half_ended.swap_remove(index).1)
    }
}
