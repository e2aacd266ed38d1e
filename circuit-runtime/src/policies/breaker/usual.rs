//! How long successes take, and so when a running call is overdue.

use std::time::Duration;

use super::running::Running;
use crate::base::time::{Moment, Span};

/// A slow success is remembered for at least this many more, and for at least this long.
const BLOCK_SUCCESSES: u32 = 100;
const BLOCK_TIME: Duration = Duration::from_secs(2);

const MEAN_WEIGHT: f32 = 1.0 / 256.0;
const STRETCH: f32 = 4.0;
/// In seconds. Quicker answers vary that much for no reason.
const SHORTEST_STRETCH: f32 = 0.1;

const ENOUGH_SUCCESSES: u32 = 20;
const OVERDUE_FACTOR: u32 = 3;
const SHORTEST_LIMIT: Duration = Duration::from_secs(1);
/// The limit until enough successes are known.
pub(super) const FIRST_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
enum Trust {
    Counting(u32),
    /// Quick answers come first, so the calls that began before this moment have to end too.
    AwaitingOlder(Moment),
    Full,
}

#[derive(Debug)]
pub(super) struct Usual {
    /// Of the present block of successes, and of the one before.
    slowest: [Option<Span>; 2],
    in_block: u32,
    block_began: Moment,
    /// A moving mean of many successes, and the latest of them, in seconds.
    mean: f32,
    latest: f32,
    trust: Trust,
    longest_timeout: Option<Span>,
    /// It follows from the fields above, and is read far more often than they change it.
    overdue_after: Span,
}

impl Usual {
    pub(super) fn new(now: Moment) -> Self {
        let trust = Trust::Counting(0);
        Self {
            slowest: [None; 2],
            in_block: 0,
            block_began: now,
            mean: 0.0,
            latest: 0.0,
            trust,
            longest_timeout: None,
            overdue_after: Span::new(FIRST_LIMIT),
        }
    }

    /// The slowest of the recent successes.
    #[inline]
    pub(super) fn time(&self) -> Option<Span> {
        self.slowest[0].max(self.slowest[1])
    }

    #[inline]
    pub(super) fn overdue_after(&self) -> Span {
        self.overdue_after
    }

    #[cold]
    fn revise_overdue_after(&mut self) {
        let first = Span::new(FIRST_LIMIT);
        let least = match self.trust {
            Trust::Full => Span::new(SHORTEST_LIMIT),
            _ => self.longest_timeout.map_or(first, |it| it.max(first)),
        };
        self.overdue_after =
            self.time().map_or(least, |time| least.max(time.times(OVERDUE_FACTOR)));
    }

    /// Whether the successes had just become far slower, as they do when a queue builds up.
    pub(super) fn has_stretched(&self) -> bool {
        self.latest > self.mean * STRETCH && self.latest >= SHORTEST_STRETCH
    }

    #[inline]
    pub(super) fn allow_for(&mut self, timeout: Option<Span>) {
        if timeout > self.longest_timeout {
            self.longest_timeout = timeout;
            self.revise_overdue_after();
        }
    }

    #[inline]
    pub(super) fn learn(&mut self, began: Moment, now: Moment, has_waited: bool) {
        let time = now.span_since(began);
        if !has_waited && Some(time) <= self.time() {
            return self.learn_immediate(1, now);
        }
        if self.in_block >= BLOCK_SUCCESSES && now >= self.block_began.plus(BLOCK_TIME) {
            (self.slowest, self.in_block, self.block_began) = ([None, self.slowest[0]], 0, now);
        }
        self.in_block = self.in_block.saturating_add(1);
        // The first success of a block always comes here.
        if Some(time) > self.slowest[0] {
            self.slowest[0] = Some(time);
            self.revise_overdue_after();
        }
        self.latest = time.seconds() as f32;
        let weight = if self.mean == 0.0 { 1.0 } else { MEAN_WEIGHT };
        self.mean += (self.latest - self.mean) * weight;
        self.count(1, began);
    }

    /// Successes that never waited, such as answers from a cache, displace none that did.
    pub(super) fn learn_immediate(&mut self, successes: u32, now: Moment) {
        self.slowest[0].get_or_insert(Span::new(Duration::ZERO));
        self.count(successes, now);
    }

    #[inline]
    pub(super) fn review(&mut self, running: &Running) {
        if matches!(self.trust, Trust::AwaitingOlder(moment) if !running.any_older_than(moment)) {
            self.trust = Trust::Full;
            self.revise_overdue_after();
        }
    }

    fn count(&mut self, successes: u32, began: Moment) {
        if let Trust::Counting(known) = &mut self.trust {
            *known += successes;
            if *known >= ENOUGH_SUCCESSES {
                self.trust = Trust::AwaitingOlder(began);
            }
        }
    }
}
