//! The last five minutes of each breaker's calls, failures and refusals.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::sync::unpoisoned;
use crate::base::time::Moment;
use crate::dependency::Breaker;

pub(super) const STEP: Duration = Duration::from_secs(5);
const KEPT: usize = 60;

/// The running totals of calls, failures and refusals at one moment.
#[derive(Clone, Copy)]
struct Sample(Moment, [u64; 3]);

impl Sample {
    fn of(breaker: &Breaker) -> Self {
        let totals = breaker.totals();
        Self(Moment::now(), [totals.calls, totals.failed, totals.refused])
    }
}

/// Samples by name, oldest first.
#[derive(Default)]
pub(super) struct Trends(Mutex<HashMap<String, VecDeque<Sample>>>);

impl Trends {
    pub(super) fn record(&self, breakers: &[Breaker]) {
        for breaker in breakers {
            let (sample, mut all) = (Sample::of(breaker), unpoisoned(self.0.lock()));
            let samples = all.entry(breaker.name().to_owned()).or_default();
            if samples.len() == KEPT {
                samples.pop_front();
            }
            samples.push_back(sample);
        }
    }

    /// What happened in each step, oldest first. The last step ends now.
    pub(super) fn of(&self, breaker: &Breaker) -> Value {
        let kept = unpoisoned(self.0.lock()).get(breaker.name()).cloned();
        let mut samples = Vec::from(kept.unwrap_or_default());
        samples.push(Sample::of(breaker));
        let step = |(Sample(start, before), Sample(end, after)): (&Sample, &Sample)| {
            let [calls, failed, refused] = [0, 1, 2].map(|it| after[it].saturating_sub(before[it]));
            let seconds = end.since(*start).as_secs_f64();
            json!({ "seconds": seconds, "calls": calls, "failed": failed, "refused": refused })
        };
        samples.iter().zip(&samples[1..]).map(step).collect()
    }
}
