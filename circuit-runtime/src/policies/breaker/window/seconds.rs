//! The last N seconds, as a bucket for each second that had a call.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Counts, Sample};
use crate::base::time::Moment;

/// Longer windows grow on demand, so that thousands of quiet keys do not each pay for an hour.
const BUCKETS_RESERVED: u64 = 64;

#[derive(Debug)]
struct Bucket {
    second: u64,
    counts: Counts,
}

#[derive(Debug)]
pub(crate) struct LastSeconds {
    /// Oldest first.
    buckets: VecDeque<Bucket>,
    length: u64,
    origin: Moment,
    /// The present second. It never goes back, even if threads report their times out of order.
    second: u64,
    pub(super) counts: Counts,
}

impl LastSeconds {
    pub(super) fn new(length: Duration, origin: Moment, now: Moment) -> Self {
        Self {
            buckets: VecDeque::with_capacity(length.as_secs().min(BUCKETS_RESERVED) as usize),
            length: length.as_secs(),
            origin,
            second: now.since(origin).as_secs(),
            counts: Counts::default(),
        }
    }

    pub(super) fn advance(&mut self, now: Moment) {
        self.second = self.second.max(now.since(self.origin).as_secs());
        while let Some(oldest) = self.buckets.front()
            && self.second - oldest.second >= self.length
        {
            self.counts.remove(oldest.counts);
            self.buckets.pop_front();
        }
    }

    pub(super) fn add(&mut self, sample: Sample) {
        if self.buckets.back().is_none_or(|newest| newest.second != self.second) {
            self.buckets.push_back(Bucket { second: self.second, counts: Counts::default() });
        }
        if let Some(newest) = self.buckets.back_mut() {
            newest.counts.add(sample);
        }
        self.counts.add(sample);
    }

    pub(super) fn clear(&mut self) {
        self.buckets.clear();
        self.counts = Counts::default();
    }
}
