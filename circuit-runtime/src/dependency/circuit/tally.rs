//! Counts good calls without the lock, for as long as they cannot cause a transition.
//!
//! Whoever takes the lock closes the tally and hands its count to the machine first, so the machine
//! sees every outcome, in order. One word holds the generation and the room that is left: a good call
//! joins the count only by swapping that exact word, and so never joins a later generation's.

use std::sync::atomic::AtomicUsize;

use once_cell::race::OnceBox;

use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicI64, AtomicU64};
use crate::base::time::Moment;
use crate::policies::breaker::Generation;
use crate::policies::breaker::window::Batch;

const CLOSED: u64 = 0;
/// The bits that say how many more calls a word takes.
const ROOM: u64 = (1 << 28) - 1;
/// Once the room is used up, further good calls change nothing.
const SATURATES: u64 = 1 << 30;
/// The count is kept in the lanes.
const IN_LANES: u64 = 1 << 31;
const GENERATION_SHIFT: u32 = 32;

const LANES: usize = if cfg!(circuit_loom) { 2 } else { 8 };

/// A time window counts every call, so threads spread over words that share no cache line.
#[derive(Debug)]
struct Lanes {
    words: [Lane; LANES],
    /// Only calls that end before this may join.
    deadline: AtomicI64,
}

#[derive(Debug)]
#[repr(align(64))]
struct Lane(AtomicU64);

#[derive(Debug)]
pub(super) struct Tally {
    word: AtomicU64,
    lanes: OnceBox<Lanes>,
}

impl Tally {
    pub(super) fn closed() -> Self {
        Self { word: AtomicU64::new(CLOSED), lanes: OnceBox::new() }
    }

    /// Counts a good call, or returns `false` if it has to go to the machine.
    #[inline]
    pub(super) fn add(&self, generation: Generation, now: impl FnOnce() -> Moment) -> bool {
        let ours = u64::from(generation) << GENERATION_SHIFT;
        let word = self.word.load(Acquire);
        if word & IN_LANES == 0 {
            // The healthy path: a full window of good calls, and nothing to write.
            word == ours | SATURATES || take_room(&self.word, word, ours)
        } else {
            self.lanes.get().is_some_and(|lanes| lanes.add(ours, now()))
        }
    }

    /// Stops counting and returns the count. `opened` is what the tally was last opened with.
    ///
    /// Only the holder of the lock may close and open it.
    pub(super) fn close(&self, opened: Batch) -> u32 {
        let left = |word: &AtomicU64| (word.swap(CLOSED, AcqRel) & ROOM) as u32;
        let left_here = left(&self.word);
        match opened {
            Batch::UpTo(room) => room - left_here,
            Batch::Before(_) => self.lanes().words.iter().map(|it| ROOM as u32 - left(&it.0)).sum(),
        }
    }

    /// Starts counting from zero.
    pub(super) fn open(&self, generation: Generation, batch: Batch) {
        let ours = u64::from(generation) << GENERATION_SHIFT;
        let word = match batch {
            Batch::UpTo(room) => ours | SATURATES | u64::from(room),
            Batch::Before(deadline) => {
                // Stored while the lanes are closed, so a call that sees the next second's
                // deadline can no longer join this second's count.
                self.lanes().deadline.store(deadline.0, Release);
                self.lanes().words.iter().for_each(|lane| lane.0.store(ours | ROOM, Release));
                IN_LANES
            }
        };
        self.word.store(word, Release);
    }

    fn lanes(&self) -> &Lanes {
        self.lanes.get_or_init(|| {
            let words = std::array::from_fn(|_| Lane(AtomicU64::new(CLOSED)));
            Box::new(Lanes { words, deadline: AtomicI64::new(i64::MIN) })
        })
    }
}

impl Lanes {
    fn add(&self, ours: u64, now: Moment) -> bool {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static LANE: usize = THREADS.fetch_add(1, Relaxed) % LANES);

        let lane = &self.words[LANE.with(|lane| *lane)].0;
        now < Moment(self.deadline.load(Acquire)) && take_room(lane, lane.load(Acquire), ours)
    }
}

/// Counts a call in `cell`, which held `word` a moment ago, if it is open for the generation `ours`.
#[inline]
fn take_room(cell: &AtomicU64, mut word: u64, ours: u64) -> bool {
    while word & !(ROOM | SATURATES) == ours {
        if word & ROOM == 0 {
            return word & SATURATES != 0;
        }
        match cell.compare_exchange(word, word - 1, AcqRel, Acquire) {
            Ok(_) => return true,
            Err(newer) => word = newer,
        }
    }
    false
}
