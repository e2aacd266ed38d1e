//! The calls that are running, by when they began, in a fixed amount of memory.
//!
//! Calls that began close together share a cohort. When there are too many cohorts, the two
//! neighbours that span the least time for their age are merged.

use std::time::Duration;

use arrayvec::ArrayVec;

use crate::base::time::{Moment, Span, nanos};

const COHORTS: usize = 16;
/// Timers fire a millisecond at a time, so the order of calls this close means nothing.
pub(crate) const SAME_TIME: Duration = Duration::from_millis(1);
/// When choosing which cohorts to merge, this is added to each cohort's age. No rule tells younger calls apart, so
/// the newest cohorts need not be kept finer.
const LEAST_AGE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
struct Cohort {
    first: Moment,
    last: Moment,
    /// How many calls were added before its first. It wraps.
    preceded_by: u32,
    running: u32,
}

/// The order of the fields keeps the counts next to the cohorts that are in use, so that a call touches few cache
/// lines.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Running {
    calls: u32,
    /// How many of them are streams that nobody is waiting for.
    unread: u32,
    added: u32,
    /// The latest stamp.
    latest: Moment,
    /// Oldest first. None is empty.
    cohorts: ArrayVec<Cohort, COHORTS>,
}

impl Running {
    #[inline]
    pub(crate) fn calls(&self) -> u32 {
        self.calls
    }

    /// When the latest call began, whether or not it is still running.
    pub(crate) fn latest(&self) -> Moment {
        self.latest
    }

    pub(crate) fn unread(&self) -> u32 {
        self.unread
    }

    pub(crate) fn note_unread(&mut self, change: i32) {
        self.unread = self.unread.saturating_add_signed(change);
    }

    pub(crate) fn is_consistent(&self) -> bool {
        self.cohorts.iter().map(|it| it.running).sum::<u32>() == self.calls
            && self.cohorts.iter().all(|it| it.running > 0 && it.first <= it.last)
            && self.cohorts.is_sorted_by(|older, newer| older.last < newer.first)
    }

    /// `now`, moved on by nanoseconds so that it is later than every stamp before it.
    #[inline]
    pub(crate) fn stamp(&mut self, now: Moment) -> Moment {
        self.latest = now.max(Moment(self.latest.0 + 1));
        self.latest
    }

    /// No call that is running began before this.
    #[inline]
    pub(crate) fn oldest(&self) -> Moment {
        self.cohorts.first().map_or(Moment::NEVER, |it| it.first)
    }

    /// The calls that began after [`Self::oldest`] and have ended.
    pub(crate) fn ended(&self) -> u32 {
        let begun = self.cohorts.first().map_or(0, |it| self.added.wrapping_sub(it.preceded_by));
        begun.saturating_sub(self.calls)
    }

    /// Each call must have begun later than the one before. Returns how many came before it.
    #[inline]
    pub(crate) fn add(&mut self, began: Moment) -> u32 {
        let preceded_by = self.added;
        match self.cohorts.last_mut() {
            Some(newest) if began <= newest.first.plus(SAME_TIME) => {
                newest.last = began;
                newest.running += 1;
            }
            _ => {
                if self.cohorts.is_full() {
                    self.merge_closest(began);
                }
                self.cohorts.push(Cohort { first: began, last: began, preceded_by, running: 1 });
            }
        }
        self.calls += 1;
        self.added = preceded_by.wrapping_add(1);
        preceded_by
    }

    /// Counts the end of a call that was never added.
    pub(crate) fn note_ended(&mut self) {
        self.added = self.added.wrapping_add(1);
    }

    /// Does nothing for a call that has been forgotten.
    #[inline]
    pub(crate) fn remove(&mut self, began: Moment) {
        let Some(index) = self.cohorts.iter().rposition(|it| it.first <= began) else { return };
        self.calls -= 1;
        self.cohorts[index].running -= 1;
        if self.cohorts[index].running == 0 {
            if index + 1 < self.cohorts.len() {
                self.cohorts.copy_within(index + 1.., index);
            }
            self.cohorts.pop();
        }
    }

    /// About how many of them began after `from`, and by `to`.
    pub(crate) fn between(&self, from: Moment, to: Moment) -> u32 {
        if to < self.oldest() {
            return 0;
        } else if from < self.oldest() && to == Moment::NEVER {
            return self.calls;
        }
        let part = |it: &Cohort| {
            let overlap = it.last.min(to).0.saturating_sub(it.first.0.max(from.0 + 1) - 1).max(0);
            f64::from(it.running) * overlap as f64 / (it.last.0 - it.first.0 + 1) as f64
        };
        self.cohorts.iter().map(part).sum::<f64>().round() as u32
    }

    /// About how many of them have run for this long.
    pub(crate) fn older_than(&self, age: Span, now: Moment) -> u32 {
        self.between(Moment::LONG_AGO, now.minus(age.duration()))
    }

    /// Forgets the cohorts that had begun by `moment`, and returns how many calls they held.
    pub(crate) fn forget(&mut self, moment: Moment) -> u32 {
        let cohorts = self.cohorts.partition_point(|it| it.last <= moment);
        let calls = self.cohorts.drain(..cohorts).map(|it| it.running).sum();
        self.calls -= calls;
        self.unread = self.unread.min(self.calls);
        calls
    }

    #[inline(never)]
    fn merge_closest(&mut self, now: Moment) {
        let cost = |&index: &usize| {
            let (first, last) = (self.cohorts[index].first.0, self.cohorts[index + 1].last.0);
            ((last - first) as f32 / (now.0 - first + nanos(LEAST_AGE)) as f32).to_bits()
        };
        let index = (0..COHORTS - 1).min_by_key(cost).unwrap_or_default();
        let newer = self.cohorts.remove(index + 1);
        let older = &mut self.cohorts[index];
        older.last = newer.last;
        older.running += newer.running;
    }
}

#[cfg(test)]
impl FromIterator<i64> for Running {
    /// Calls that began at these milliseconds.
    fn from_iter<T: IntoIterator<Item = i64>>(millis: T) -> Self {
        let mut running = Self::default();
        millis.into_iter().for_each(|it| _ = running.add(crate::base::time::at(it)));
        running
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn it_counts_by_age_nearly_as_a_list_of_every_call_does() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut running, mut all, mut now) = (Running::default(), Vec::new(), 0);
            for _ in 0..5_000 {
                now += random.i64(1..10);
                running.add(at(now));
                all.push(now);
                if random.bool() {
                    running.remove(at(
                        all.remove(random.usize(all.len().saturating_sub(9)..all.len()))
                    ));
                }
            }
            assert_eq!(running.calls as usize, all.len());
            for age in [100, 1_000, 10_000] {
                let exact = all.iter().filter(|&&it| it > now - age).count() as u32;
                let counted = running.between(at(now - age), at(now));
                assert!(counted.abs_diff(exact) <= 5 + exact / 10, "{counted} for {exact}");
            }
            all.into_iter().for_each(|it| running.remove(at(it)));
            assert_eq!((running.calls, running.oldest()), (0, Moment::NEVER));
        }
    }

    #[test]
    fn a_forgotten_call_takes_no_other_with_it_when_it_ends() {
        let mut running = Running::from_iter([0, 10, 20]);
        assert_eq!(running.forget(at(10)), 2);
        running.remove(at(10));
        assert_eq!((running.calls, running.oldest()), (1, at(20)));
    }
}
