//! The calls that are running, by when they began, in a fixed amount of memory.
//!
//! Calls that began close together share a cohort. When there are too many cohorts, the two
//! neighbours that span the least time are merged.

use std::num::NonZeroU64;
use std::time::Duration;

use crate::base::time::{Moment, nanos};

const COHORTS: usize = 20;
/// Timers fire a millisecond at a time, so the order of calls this close means nothing.
const SAME_TIME: Duration = Duration::from_millis(1);

/// Numbers a circuit's running calls in the order in which they began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(NonZeroU64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Cohort {
    pub(super) first: Moment,
    pub(super) last: Moment,
    /// No call of the cohort with a lower number is still running.
    lowest: Serial,
    /// The calls that joined it.
    pub(super) size: u32,
    pub(super) running: u32,
}

impl Cohort {
    fn absorb(&mut self, newer: Self) {
        self.last = newer.last;
        self.size = self.size.saturating_add(newer.size);
        self.running += newer.running;
    }
}

/// Where a call stood among the others when it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rank {
    /// No older call is running.
    Oldest,
    /// In the oldest cohort, which cannot tell whether it was the oldest.
    AmongOldest,
    Younger,
    /// It was counted as overdue already.
    Overdue,
}

/// In this order, the counts lie beside the cohorts that are in use.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Running {
    len: usize,
    calls: u32,
    next: Serial,
    /// Oldest first. None of the first `len` is empty.
    cohorts: [Cohort; COHORTS],
}

impl Running {
    pub(super) fn new() -> Self {
        let next = Serial(NonZeroU64::MIN);
        let unused =
            Cohort { first: Moment(0), last: Moment(0), lowest: next, size: 0, running: 0 };
        Self { cohorts: [unused; COHORTS], len: 0, calls: 0, next }
    }

    pub(super) fn calls(&self) -> u32 {
        self.calls
    }

    pub(super) fn oldest(&self) -> Option<&Cohort> {
        self.cohorts[..self.len].first()
    }

    /// Whether a call that began before `moment` may still be running.
    pub(super) fn any_older_than(&self, moment: Moment) -> bool {
        self.oldest().is_some_and(|oldest| oldest.first < moment)
    }

    /// For a call that has not ended: whether it is not overdue either.
    #[inline]
    pub(super) fn has(&self, serial: Serial) -> bool {
        self.oldest().is_some_and(|oldest| oldest.lowest <= serial)
    }

    #[inline]
    pub(super) fn add(&mut self, began: Moment) -> Serial {
        let serial = self.next;
        self.next = Serial(serial.0.saturating_add(1));
        self.calls += 1;
        let newest = self.cohorts[..self.len].last();
        // Threads may report their times out of order.
        let began = newest.map_or(began, |newest| newest.last.max(began));
        let joins = newest.is_some_and(|newest| began <= newest.first.plus(SAME_TIME));
        let alone = Cohort { first: began, last: began, lowest: serial, size: 1, running: 1 };
        if joins {
            self.cohorts[self.len - 1].absorb(alone);
            return serial;
        }
        self.cohorts[self.len] = alone;
        self.len += 1;
        if self.len == COHORTS {
            self.merge_closest();
        }
        serial
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, serial: Serial) -> Rank {
        let Some(index) = self.cohorts[..self.len].iter().rposition(|it| it.lowest <= serial)
        else {
            return Rank::Overdue;
        };
        let cohort = &mut self.cohorts[index];
        let is_first = cohort.lowest == serial;
        if is_first {
            cohort.lowest = Serial(serial.0.saturating_add(1));
        }
        cohort.running -= 1;
        self.calls -= 1;
        let is_last = cohort.running == 0;
        if is_last {
            self.close_gap(index);
        }
        match index {
            0 if is_first || is_last => Rank::Oldest,
            0 => Rank::AmongOldest,
            _ => Rank::Younger,
        }
    }

    /// Takes out the oldest cohort if all of its calls began by `moment`.
    pub(super) fn take_begun_by(&mut self, moment: Moment) -> Option<Cohort> {
        let oldest = *self.oldest().filter(|oldest| oldest.last <= moment)?;
        self.calls -= oldest.running;
        self.close_gap(0);
        Some(oldest)
    }

    /// About how many running calls began from `from` to `to`.
    pub(super) fn begun_between(&self, from: Moment, to: Moment) -> u64 {
        let share = |cohort: &Cohort| {
            let (first, last) = (cohort.first.max(from), cohort.last.min(to));
            let length = |first: Moment, last: Moment| nanos(last.since(first)) as f64 + 1.0;
            if first > last { 0.0 } else { length(first, last) / length(cohort.first, cohort.last) }
        };
        let calls = self.cohorts[..self.len].iter().map(|it| f64::from(it.running) * share(it));
        calls.sum::<f64>().round() as u64
    }

    pub(super) fn clear(&mut self) {
        (self.len, self.calls) = (0, 0);
    }

    fn merge_closest(&mut self) {
        let span = |&index: &usize| self.cohorts[index + 1].last.0 - self.cohorts[index].first.0;
        let index = (0..COHORTS - 1).min_by_key(span).unwrap_or_default();
        let newer = self.cohorts[index + 1];
        self.cohorts[index].absorb(newer);
        self.close_gap(index + 1);
    }

    #[inline]
    fn close_gap(&mut self, index: usize) {
        self.len -= 1;
        if index < self.len {
            self.cohorts.copy_within(index + 1..=self.len, index);
        }
    }
}
