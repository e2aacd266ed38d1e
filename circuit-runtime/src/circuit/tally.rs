//! Counts good calls without the lock, for as long as they cannot cause a transition.
//!
//! Whoever takes the lock closes the tally and hands its count to the machine first, so the machine
//! sees every outcome, in order. One word holds the stay and the room that is left: a good call
//! joins the count only by swapping that exact word, and so never joins a later stay's.

use crate::machine::Stay;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::atomic::{AtomicI64, AtomicU64};
use crate::time::Moment;
use crate::window::Intake;

const CLOSED: u64 = 0;
/// The bits that say how many more calls the tally takes.
const ROOM: u64 = (1 << 30) - 1;
/// Once the room is used up, further good calls change nothing.
const SATURATES: u64 = 1 << 30;
/// Only calls that end before the deadline may join.
const TIMED: u64 = 1 << 31;
const STAY_SHIFT: u32 = 32;

/// The room that a tally was opened with.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Grant(u32);

#[derive(Debug)]
pub(super) struct Tally {
    word: AtomicU64,
    deadline: AtomicI64,
}

impl Tally {
    pub(super) fn closed() -> Self {
        Self { word: AtomicU64::new(CLOSED), deadline: AtomicI64::new(0) }
    }

    /// Counts a good call, or returns `false` if it has to go to the machine.
    #[inline]
    pub(super) fn add(&self, stay: Stay, now: impl FnOnce() -> Moment) -> bool {
        let ours: u64 = u64::from(stay) << STAY_SHIFT;
        let word: u64 = self.word.load(Acquire);
        // The healthy path: a full window of good calls, and nothing to write.
        word == ours | SATURATES || self.take_room(word, ours, now)
    }

    #[inline]
    fn take_room(&self, mut word: u64, ours: u64, now: impl FnOnce() -> Moment) -> bool {
        let kind: u64 = word & TIMED;
        // A deadline is stored while the tally is closed, so a call that sees the next second's
        // can no longer join this second's count.
        if kind == TIMED && now() >= Moment(self.deadline.load(Acquire)) {
            return false;
        }
        while word & !(ROOM | SATURATES) == ours | kind {
            if word & ROOM == 0 {
                return word & SATURATES != 0;
            }
            match self.word.compare_exchange(word, word - 1, AcqRel, Acquire) {
                Ok(_) => return true,
                Err(newer) => word = newer,
            }
        }
        false
    }

    /// Stops counting and returns the count. Only the holder of the lock may call it.
    pub(super) fn close(&self, grant: Grant) -> u32 {
        grant.0 - (self.word.swap(CLOSED, AcqRel) & ROOM) as u32
    }

    /// Starts counting from zero. Only the holder of the lock may call it.
    pub(super) fn open(&self, stay: Stay, intake: Intake) -> Grant {
        let rest: u64 = match intake {
            Intake::UpTo(calls) => SATURATES | u64::from(calls),
            Intake::Before(deadline) => {
                self.deadline.store(deadline.0, Release);
                TIMED | ROOM
            }
        };
        self.word.store(u64::from(stay) << STAY_SHIFT | rest, Release);
        Grant((rest & ROOM) as u32)
    }
}
