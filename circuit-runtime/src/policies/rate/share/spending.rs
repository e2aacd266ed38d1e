//! What one replica has spent of a shared rate in the last period.
//!
//! The limiter's own ring groups calls by their number. A replica that uses a small part of a rate would take many
//! periods to fill one group, so calls are grouped by time here.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::time::Moment;

/// The period is divided into this many steps. All the calls of a step count as having begun with the last.
const STEPS: u32 = 128;

#[derive(Debug)]
struct Step {
    ends: Moment,
    last: Moment,
    amount: u64,
}

/// Oldest first.
#[derive(Debug, Default)]
pub(super) struct Spending(VecDeque<Step>);

impl Spending {
    #[inline]
    pub(super) fn add(&mut self, amount: u64, period: Duration, now: Moment) {
        if let Some(step) = self.0.back_mut().filter(|it| now < it.ends) {
            step.last = step.last.max(now);
            step.amount += amount;
            return;
        }
        self.0.drain(..self.0.partition_point(|it| it.last.plus(period) <= now));
        self.0.push_back(Step { ends: now.plus(period / STEPS), last: now, amount });
    }

    pub(super) fn give_back(&mut self, amount: u64) {
        if let Some(step) = self.0.back_mut() {
            step.amount = step.amount.saturating_sub(amount);
        }
    }

    /// From when a period holds no more than `room` of what has been spent.
    pub(super) fn falls_to(&self, room: u64, period: Duration) -> Moment {
        let mut sum = 0;
        let too_much = self.0.iter().rev().find(|step| {
            sum += step.amount;
            sum > room
        });
        too_much.map_or(Moment::LONG_AGO, |step| step.last.plus(period))
    }

    /// Pairs of an age in milliseconds and an amount, newest first. Steps of about the same age are merged, so there
    /// are at most about twenty.
    pub(super) fn by_age(&self, period: Duration, now: Moment) -> Vec<(u64, u64)> {
        let mut all: Vec<(u64, u64)> = Vec::new();
        for step in self.0.iter().rev().take_while(|it| now < it.last.plus(period)) {
            let age = now.since(step.last).as_millis() as u64;
            match all.last_mut().filter(|(newer, _)| age <= newer + newer / 4) {
                Some((_, amount)) => *amount += step.amount,
                None => all.push((age, step.amount)),
            }
        }
        all
    }
}
