//! The last N calls, as a ring with two bits for each.

use super::{Counts, Sample};

/// Sixty-four neighbouring places of the ring.
#[derive(Clone, Copy, Debug, Default)]
struct Block {
    failed: u64,
    slow: u64,
}

#[derive(Debug)]
pub(crate) struct LastCalls {
    blocks: Box<[Block]>,
    pub(super) size: u32,
    /// The place that the next outcome overwrites.
    next: u32,
    pub(super) counts: Counts,
}

impl LastCalls {
    pub(super) fn new(size: u32) -> Self {
        let blocks = vec![Block::default(); size.div_ceil(u64::BITS) as usize];
        Self { blocks: blocks.into(), size, next: 0, counts: Counts::default() }
    }

    #[inline]
    pub(super) fn add(&mut self, sample: Sample) {
        let is_full = self.counts.calls == u64::from(self.size);
        // If every place holds a good call, it does not matter which is the oldest.
        if sample == Sample::GOOD && is_full && self.counts.is_clean() {
            return;
        }
        let block = &mut self.blocks[(self.next / u64::BITS) as usize];
        let mask = 1 << (self.next % u64::BITS);
        self.counts.failed -= overwrite(&mut block.failed, mask, sample.failed);
        self.counts.slow -= overwrite(&mut block.slow, mask, sample.slow);
        self.counts.calls -= u64::from(is_full);
        self.counts.add(sample);
        self.next = if self.next + 1 == self.size { 0 } else { self.next + 1 };
    }

    pub(super) fn clear(&mut self) {
        self.blocks.fill(Block::default());
        self.counts = Counts::default();
    }
}

/// Sets the bits under `mask` to `value`, and returns how many of them were set before.
fn overwrite(bits: &mut u64, mask: u64, value: bool) -> u64 {
    let before = (*bits & mask).count_ones();
    *bits = if value { *bits | mask } else { *bits & !mask };
    before.into()
}
