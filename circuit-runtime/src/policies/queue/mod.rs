//! The calls that wait, in order, to be admitted.
//!
//! A waiter is given nothing until it asks again, so one that leaves has nothing to give back. It is
//! admitted once there is enough for it and for all those ahead of it.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::base::time::Moment;

/// Nothing may be polling a waiter. Each time this passes with room left unused, one more may pass it.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// Of the breaker's line, this many are woken at once. Each wakes more as it goes.
const MOST_WOKEN: u32 = 64;
/// An empty line keeps room for this many.
const KEPT_CAPACITY: usize = 64;

/// The lines are apart so that a backlog for the breaker holds up no call that would not wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    /// For the rate limit or a slot. It always has a place for one who comes from the breaker's.
    Limits,
    Breaker,
    /// For the news that a call would be admitted. These are not calls.
    Watchers,
}

impl Line {
    pub(crate) const ALL: [Self; 3] = [Self::Limits, Self::Breaker, Self::Watchers];

    fn capacity(self) -> usize {
        match self {
            Self::Limits => 4_096,
            Self::Breaker => 100_000,
            Self::Watchers => usize::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaiterId(NonZeroU64);

#[derive(Debug)]
struct Waiter {
    id: WaiterId,
    cost: u64,
    /// The costs of its line summed up to its own, from wherever the first one's sum starts. It wraps.
    sum: u64,
    /// It has come from the breaker's line.
    is_promised: bool,
    /// Otherwise a free slot is no reason to wake it.
    lacks_slot: bool,
    is_notified: bool,
    waker: Option<Waker>,
}

#[derive(Debug, Default)]
struct Lines {
    waiters: [VecDeque<Waiter>; Line::ALL.len()],
    promised: u32,
    joined: u64,
    /// Since when the breaker has had room that nobody in its line has come for.
    offered: Option<Moment>,
    /// The latest time for which a watcher has set its timer.
    watched_until: Option<Moment>,
}

impl Lines {
    fn find(&self, id: WaiterId) -> Option<(Line, usize)> {
        Line::ALL.into_iter().find_map(|line| {
            Some((line, self.waiters[line as usize].binary_search_by_key(&id, |it| it.id).ok()?))
        })
    }
}

/// The lines are made for the first waiter, since most breakers have none.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Queue {
    lines: Option<Box<Lines>>,
    /// To be woken once the lock is released. No waker is dropped under it either.
    pub(crate) to_wake: VecDeque<Waker>,
}

impl Queue {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.lines.as_ref().is_none_or(|it| it.waiters.iter().all(VecDeque::is_empty))
    }

    pub(crate) fn len(&self, line: Line) -> u32 {
        self.lines.as_ref().map_or(0, |it| it.waiters[line as usize].len() as u32)
    }

    pub(crate) fn calls(&self) -> u32 {
        self.len(Line::Limits) + self.len(Line::Breaker)
    }

    /// The waiter's position, if it is in this line.
    pub(crate) fn position(&self, line: Line, waiter: Option<WaiterId>) -> Option<u32> {
        let (own, index) = self.lines.as_ref()?.find(waiter?)?;
        (own == line).then_some(index as u32)
    }

    /// How many wait for the limits after their turn in the breaker's line.
    pub(crate) fn promised(&self) -> u32 {
        self.lines.as_ref().map_or(0, |it| it.promised)
    }

    /// Whether the waiter is in the breaker's line, or has come from it.
    pub(crate) fn is_of_backlog(&self, waiter: Option<WaiterId>) -> bool {
        let found = self.lines.as_ref().and_then(|lines| Some((lines, lines.find(waiter?)?)));
        found.is_some_and(|(lines, (line, index))| {
            line == Line::Breaker || lines.waiters[line as usize][index].is_promised
        })
    }

    /// What those who wait for the limits cost together: those before `position`, or all.
    pub(crate) fn cost_ahead(&self, position: Option<u32>) -> u64 {
        let sum = |waiters: &VecDeque<Waiter>| {
            let last = position.map_or(waiters.len(), |it| it as usize).checked_sub(1)?;
            Some(waiters[last].sum.wrapping_sub(waiters[0].sum).wrapping_add(waiters[0].cost))
        };
        self.lines.as_ref().and_then(|it| sum(&it.waiters[Line::Limits as usize])).unwrap_or(0)
    }

    /// Keeps a waiter where it is in this line, or puts it at the back. `None` if the line is full.
    pub(crate) fn wait(
        &mut self,
        line: Line,
        waiter: Option<WaiterId>,
        cost: u64,
        lacks_slot: bool,
    ) -> Option<WaiterId> {
        let position = self.position(line, waiter);
        let is_promised = line == Line::Limits && self.is_of_backlog(waiter);
        waiter.filter(|_| position.is_none()).inspect(|&id| self.leave(id));
        let lines = self.lines.get_or_insert_default();
        let waiters = &mut lines.waiters[line as usize];
        if let Some(waiter) = position.map(|index| &mut waiters[index as usize]) {
            (waiter.lacks_slot, waiter.is_notified) = (lacks_slot, false);
            return Some(waiter.id);
        }
        (waiters.len() < line.capacity() || is_promised).then(|| {
            let id = WaiterId(NonZeroU64::MIN.saturating_add(lines.joined));
            lines.joined += 1;
            lines.promised += u32::from(is_promised);
            let sum = waiters.back().map_or(cost, |last| last.sum.wrapping_add(cost));
            waiters.push_back(Waiter {
                id,
                cost,
                sum,
                is_promised,
                lacks_slot,
                is_notified: false,
                waker: None,
            });
            id
        })
    }

    /// Ready once the waiter has a reason to ask again. It swaps `waker` for the one from before,
    /// which the caller drops outside the lock.
    pub(crate) fn poll(&mut self, id: WaiterId, waker: &mut Option<Waker>) -> Poll<()> {
        let waiter = self.lines.as_mut().and_then(|lines| {
            let (line, index) = lines.find(id)?;
            Some(&mut lines.waiters[line as usize][index])
        });
        let Some(waiter) = waiter.filter(|waiter| !waiter.is_notified) else {
            return Poll::Ready(());
        };
        std::mem::swap(&mut waiter.waker, waker);
        Poll::Pending
    }

    /// The first in the line has to set its timer anew.
    pub(crate) fn leave(&mut self, id: WaiterId) {
        let Some(lines) = &mut self.lines else { return };
        let Some((line, index)) = lines.find(id) else { return };
        let waiters = &mut lines.waiters[line as usize];
        if let Some(Waiter { cost, is_promised, waker, .. }) = waiters.remove(index) {
            // The shorter side closes the gap in the sums.
            let is_near_front = index < waiters.len() / 2;
            let (side, change) = if is_near_front {
                (0..index, cost)
            } else {
                (index..waiters.len(), cost.wrapping_neg())
            };
            waiters.range_mut(side).for_each(|it| it.sum = it.sum.wrapping_add(change));
            lines.promised -= u32::from(is_promised);
            self.to_wake.extend(waker);
        }
        if waiters.is_empty() {
            waiters.shrink_to(KEPT_CAPACITY);
        }
        lines.offered.take_if(|_| line == Line::Breaker);
        self.notify(line, (line != Line::Watchers).into(), |_| true);
    }

    /// Tells the first waiters that this many slots are free, and that the breaker has this much room.
    pub(crate) fn offer(&mut self, slots: u32, room: u32, now: Moment) {
        if slots != u32::MAX {
            self.notify(Line::Limits, slots, |waiter| waiter.lacks_slot);
        }
        self.notify(Line::Breaker, room.min(MOST_WOKEN), |_| true);
        let is_unused = room > 0 && self.len(Line::Breaker) > 0;
        if let Some(lines) = &mut self.lines {
            lines.offered = is_unused.then(|| lines.offered.unwrap_or(now));
        }
    }

    /// How many of the first in the breaker's line have missed their turn.
    pub(crate) fn stalled(&self, now: Moment) -> u32 {
        let offered = self.lines.as_ref().and_then(|it| it.offered);
        offered.map_or(0, |since| now.since(since).div_duration_f64(GRACE) as u32)
    }

    /// Adds a watcher that will look again at `until` by itself.
    pub(crate) fn watch(&mut self, until: Moment) -> Option<WaiterId> {
        let lines = self.lines.get_or_insert_default();
        lines.watched_until = lines.watched_until.max(Some(until));
        self.wait(Line::Watchers, None, 0, false)
    }

    /// Wakes the watchers, if any expects a call to be admitted later than `at`.
    pub(crate) fn tell_watchers(&mut self, at: Moment) {
        if let Some(lines) = &mut self.lines
            && lines.watched_until.take_if(|until| at < *until).is_some()
        {
            self.notify(Line::Watchers, u32::MAX, |_| true);
        }
    }

    pub(crate) fn notify_all(&mut self, line: Line) {
        self.notify(line, u32::MAX, |_| true);
    }

    fn notify(&mut self, line: Line, first: u32, is_concerned: impl Fn(&Waiter) -> bool) {
        let waiters = self.lines.iter_mut().flat_map(|it| &mut it.waiters[line as usize]);
        for waiter in waiters.take(first as usize).filter(|waiter| is_concerned(waiter)) {
            waiter.is_notified = true;
            self.to_wake.extend(waiter.waker.take());
        }
    }
}
