//! Whether answers have just become far slower, as they do when a queue builds up.

use crate::base::time::Span;

const FACTOR: f32 = 3.0;
const IN_A_ROW: u8 = 5;
/// A server that runs all its calls at once slows down so steeply that it gives only a few answers before it seems to
/// hang. Answers have *begun* to slow if the latest took this many times as long.
const SLIGHTLY: f32 = 1.5;
/// In seconds. An answer that is quicker than this never counts as slow, since such short times vary by chance.
const SHORTEST: f32 = 0.1;
/// The mean covers the calls that began in about the last 60 seconds, or in 60 times the mean if that is longer.
/// Each answer is weighted by the time between the starts of calls. Answers from a growing queue cover little of
/// that time, so they hardly raise the mean.
const MEMORY: f32 = 60.0;

#[derive(Debug, Default)]
pub(super) struct Slowdown {
    mean: Option<f32>,
    in_a_row: u8,
    has_begun: bool,
}

impl Slowdown {
    /// Takes the time of a call that began `gap` after the newest one that was answered before it.
    #[inline]
    pub(super) fn add(&mut self, time: Span, gap: Span) {
        let time = time.roughly();
        let mean = self.mean.get_or_insert(time);
        let is_slow = time > (*mean * FACTOR).max(SHORTEST);
        self.in_a_row = if is_slow { self.in_a_row.saturating_add(1) } else { 0 };
        self.has_begun = time > (*mean * SLIGHTLY).max(SHORTEST);
        *mean += (time - *mean) * (gap.roughly() / MEMORY.max(*mean * MEMORY)).min(1.0 / 16.0);
    }

    /// In seconds.
    pub(super) fn mean(&self) -> Option<f32> {
        self.mean
    }

    pub(super) fn has_begun_to_slow(&self) -> bool {
        self.has_begun
    }

    pub(super) fn has_slowed(&self) -> bool {
        self.in_a_row >= IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::span;

    #[test]
    fn a_growing_queue_is_a_slowdown_but_one_slow_answer_or_a_lasting_change_is_not() {
        let has_slowed = |times: &[u64], gap| {
            let mut slowdown = Slowdown::default();
            [50; 100].iter().chain(times).for_each(|&it| slowdown.add(span(it), span(gap)));
            slowdown.has_slowed()
        };
        assert!(has_slowed(&(50..5_000).collect::<Vec<_>>(), 1));
        assert!(!has_slowed(&[5_000], 1));
        assert!(!has_slowed(&[500; 200], 1_000));
    }

    #[test]
    fn the_mean_moves_by_the_share_of_a_minute_that_a_call_stands_for() {
        for (gap, expected) in [(600, 0.11), (60_000, 0.1625)] {
            let mut slowdown = Slowdown::default();
            [100, 1_100].into_iter().for_each(|it| slowdown.add(span(it), span(gap)));
            assert!((slowdown.mean().unwrap() - expected).abs() < 1e-4, "{slowdown:?}");
        }
    }
}
