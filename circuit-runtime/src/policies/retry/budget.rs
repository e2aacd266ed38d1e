//! Stops retries that do not help.
//!
//! There is a steady allowance, so that a service with few calls can always retry, and a share of the recent calls.
//! Those are the numbers of tower's default budget. A retry that succeeds has helped, so it earns back what it cost,
//! and as much again.

use std::time::Duration;

use crate::base::time::Moment;

/// The steady allowance, in retries a second.
const STEADY: f32 = 10.0;
/// How long the steady allowance is saved up, and about how long a call counts as recent.
const MEMORY: Duration = Duration::from_secs(10);
const MOST_STEADY: f32 = STEADY * MEMORY.as_secs() as f32;
/// A hedge takes this much of the steady allowance, since it is sent although nothing has failed.
const FOR_A_HEDGE: f32 = 10.0;
/// While nothing is spent, the passing of time is applied this often.
const STEP: Duration = Duration::from_secs(1);

/// What the budget is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expense {
    Retry,
    /// A retry of low priority beside other calls. It leaves them half of the steady allowance, and all the rest.
    LowRetry,
    Hedge,
}

#[derive(Debug)]
pub(crate) struct Budget {
    /// In retries.
    steady: f32,
    /// The recent calls that no retry has been set against.
    calls: f32,
    updated: Moment,
}

impl Budget {
    pub(crate) fn new(now: Moment) -> Self {
        Self { steady: MOST_STEADY, calls: 0.0, updated: now }
    }

    /// Follows the end of a call's first attempt.
    #[inline]
    pub(crate) fn note_call(&mut self, now: Moment) {
        if now >= self.updated.plus(STEP) {
            self.advance(now);
        }
        self.calls += 1.0;
    }

    /// Follows the success of a retry that it has paid for. `percent` is the option `retry_budget`.
    pub(crate) fn note_success(&mut self, percent: f64) {
        self.calls += 2.0 * calls_for_a_retry(percent);
    }

    pub(crate) fn can_afford(&mut self, expense: Expense, percent: f64, now: Moment) -> bool {
        self.advance(now);
        let has_a_share = self.calls >= calls_for_a_retry(percent);
        match expense {
            Expense::Retry => has_a_share || self.steady >= 1.0,
            Expense::LowRetry => self.steady > MOST_STEADY / 2.0,
            Expense::Hedge => has_a_share || self.steady >= FOR_A_HEDGE,
        }
    }

    /// Follows [`Self::can_afford`].
    pub(crate) fn spend(&mut self, expense: Expense, percent: f64) {
        if self.calls >= calls_for_a_retry(percent) {
            self.calls -= calls_for_a_retry(percent);
        } else {
            self.steady -= if expense == Expense::Hedge { FOR_A_HEDGE } else { 1.0 };
        }
    }

    #[inline(never)]
    fn advance(&mut self, now: Moment) {
        let passed = now.since(self.updated);
        self.steady = MOST_STEADY.min(self.steady + STEADY * passed.as_secs_f32());
        self.calls *= (-passed.div_duration_f32(MEMORY)).exp();
        self.updated = self.updated.max(now);
    }
}

fn calls_for_a_retry(percent: f64) -> f32 {
    (100.0 / percent) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    fn spend_all(budget: &mut Budget, expense: Expense, now: i64) -> usize {
        let spend =
            || budget.can_afford(expense, 20.0, at(now)).then(|| budget.spend(expense, 20.0));
        std::iter::from_fn(spend).count()
    }

    #[test]
    fn it_allows_ten_retries_a_second_and_a_fifth_of_the_recent_calls() {
        let mut budget = Budget::new(at(0));
        assert_eq!([0, 2_000].map(|now| spend_all(&mut budget, Expense::Retry, now)), [100, 20]);
        (0..500).for_each(|_| budget.note_call(at(2_000)));
        assert_eq!(spend_all(&mut budget, Expense::Retry, 2_000), 100);
        (0..500).for_each(|_| budget.note_call(at(2_000)));
        assert_eq!(spend_all(&mut budget, Expense::Retry, 100_000), 100);
    }

    #[test]
    fn a_retry_that_succeeds_pays_for_itself_and_one_more() {
        let mut budget = Budget::new(at(0));
        spend_all(&mut budget, Expense::Retry, 0);
        budget.note_success(20.0);
        assert_eq!(spend_all(&mut budget, Expense::Retry, 0), 2);
    }

    #[test]
    fn hedges_and_low_priority_retries_get_less_of_the_steady_allowance() {
        let alone = |expense| spend_all(&mut Budget::new(at(0)), expense, 0);
        assert_eq!([Expense::Hedge, Expense::LowRetry].map(alone), [10, 50]);
    }
}
