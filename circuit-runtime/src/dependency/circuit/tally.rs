//! Counts good calls without the lock, for as long as they cannot cause a transition.
//!
//! Whoever takes the lock closes the tally and hands its count to the machine first, so the machine
//! sees every outcome, in order. One word holds the generation and the room that is left: a good
//! call joins the count only by swapping that exact word, and so never joins a later generation's.

use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::base::sync::atomic::{AtomicI64, AtomicU64};
use crate::base::time::Moment;
use crate::policies::breaker::Generation;
use crate::policies::breaker::window::Batch;

const CLOSED: u64 = 0;
/// The bits that say how many more calls the word takes.
const ROOM: u64 = (1 << 28) - 1;
/// Once the room is used up, further good calls change nothing.
const SATURATES: u64 = 1 << 30;
/// Only calls that end before the deadline may join.
const EXPIRES: u64 = 1 << 31;
const GENERATION_SHIFT: u32 = 32;

#[derive(Debug)]
pub(super) struct Tally {
    word: AtomicU64,
    deadline: AtomicI64,
}

impl Tally {
    pub(super) fn closed() -> Self {
        Self { word: AtomicU64::new(CLOSED), deadline: AtomicI64::new(i64::MIN) }
    }

    /// Counts a good call, or returns `false` if it has to go to the machine.
    #[inline]
    pub(super) fn add(&self, generation: Generation, now: impl FnOnce() -> Moment) -> bool {
        let ours = u64::from(generation) << GENERATION_SHIFT;
        let word = self.word.load(Acquire);
        // The healthy path: a full window of good calls, and nothing to write.
        word == ours | SATURATES || self.take_room(word, ours | word & (SATURATES | EXPIRES), now)
    }

    /// Counts a call, for as long as the word differs from `open` only in its room.
    fn take_room(&self, mut word: u64, open: u64, now: impl FnOnce() -> Moment) -> bool {
        if open & EXPIRES != 0 {
            if now() >= Moment(self.deadline.load(Acquire)) {
                return false;
            }
            // Read again: the deadline may be that of a later opening than the word's.
            word = self.word.load(Acquire);
        }
        while word & !ROOM == open {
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

    /// Stops counting and returns the count. `opened` is what the tally was last opened with.
    ///
    /// Only the holder of the lock may close and open it.
    pub(super) fn close(&self, opened: Batch) -> u32 {
        let left = (self.word.swap(CLOSED, AcqRel) & ROOM) as u32;
        match opened {
            Batch::UpTo(room) => room - left,
            Batch::Before(_) => ROOM as u32 - left,
        }
    }

    /// Starts counting from zero.
    pub(super) fn open(&self, generation: Generation, batch: Batch) {
        let limits = match batch {
            Batch::UpTo(room) => SATURATES | u64::from(room),
            Batch::Before(deadline) => {
                // Stored while the word is closed, so a call that sees the next second's deadline
                // can no longer join this second's count.
                self.deadline.store(deadline.0, Release);
                EXPIRES | ROOM
            }
        };
        self.word.store(u64::from(generation) << GENERATION_SHIFT | limits, Release);
    }
}
