//! Keeps retries to a share of the calls.

use crate::base::time::Moment;

/// The budget starts with this many retries, and refills to this level by one each second. So a service with few
/// calls can still retry.
const RESERVE: f64 = 10.0;
/// The most retries that the budget can save up while calls go well.
const MOST: f64 = 50.0;

#[derive(Debug)]
pub(crate) struct Budget {
    retries: f64,
    refilled: Moment,
}

impl Budget {
    pub(crate) fn new(now: Moment) -> Self {
        Self { retries: RESERVE, refilled: now }
    }

    #[inline]
    pub(crate) fn earn(&mut self, percent: impl FnOnce() -> Option<f64>) {
        if self.retries < MOST {
            self.retries = MOST.min(self.retries + percent().unwrap_or_default() / 100.0);
        }
    }

    pub(crate) fn has_one(&mut self, now: Moment) -> bool {
        let refill = now.since(self.refilled).as_secs_f64();
        self.retries = self.retries.max(RESERVE.min(self.retries + refill));
        self.refilled = self.refilled.max(now);
        self.retries >= 1.0
    }

    /// Whether a retry would leave half of the reserve for more important calls.
    pub(crate) fn has_some_to_spare(&mut self, now: Moment) -> bool {
        self.has_one(now) && self.retries > RESERVE / 2.0
    }

    /// Takes one retry, if there is one.
    pub(crate) fn spend(&mut self, now: Moment) -> bool {
        let has_one = self.has_one(now);
        self.retries -= f64::from(has_one);
        has_one
    }
}
