//! The measures that several policies take.

mod headroom;
mod running;
mod successes;

pub(crate) use headroom::Headroom;
pub(crate) use running::{Running, SAME_TIME};
pub(crate) use successes::Successes;

use crate::base::time::Span;

/// The mean of the values so far, and later of about the last `KEPT`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean<const KEPT: u8> {
    value: f32,
    count: u8,
}

impl<const KEPT: u8> Mean<KEPT> {
    #[inline]
    pub(crate) fn add(&mut self, value: f32) {
        self.count = KEPT.min(self.count + 1);
        self.value += (value - self.value) / f32::from(self.count);
    }

    pub(crate) fn get(self) -> Option<f32> {
        (self.count > 0).then_some(self.value)
    }

    /// How many values it covers.
    pub(crate) fn count(self) -> u8 {
        self.count
    }
}

impl<const KEPT: u8> FromIterator<f32> for Mean<KEPT> {
    fn from_iter<T: IntoIterator<Item = f32>>(values: T) -> Self {
        let mut mean = Self::default();
        for value in values {
            mean.add(value);
        }
        mean
    }
}

/// Moves a `mean` towards a new `time`, by one part in `parts`.
pub(crate) fn mix(mean: Option<Span>, time: Span, parts: u32) -> Span {
    Span::new(mean.unwrap_or(time).duration() * (parts - 1) / parts + time.duration() / parts)
}

/// The least of the `values` that this percentage of them do not exceed. It reorders them.
pub(crate) fn percentile<T: Copy>(
    values: &mut [T],
    percent: usize,
    compare: impl FnMut(&T, &T) -> std::cmp::Ordering,
) -> Option<T> {
    let index = (values.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(index, compare).1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::span;

    #[test]
    fn a_mean_is_exact_at_first_and_then_forgets() {
        let mut mean = Mean::<4>::default();
        assert_eq!(mean.get(), None);
        let means = [1.0, 3.0, 5.0, 7.0, 12.0].map(|value| {
            mean.add(value);
            mean.get().unwrap()
        });
        assert_eq!(means, [1.0, 2.0, 3.0, 4.0, 6.0]);
        assert_eq!([None, Some(span(80))].map(|it| mix(it, span(40), 4)), [span(40), span(70)]);
    }

    #[test]
    fn a_percentile_is_one_of_the_values() {
        let of = |values: &mut [u32], percent| percentile(values, percent, u32::cmp);
        assert_eq!([25, 26, 75, 100].map(|it| of(&mut [4, 2, 1, 3], it)), [1, 2, 3, 4].map(Some));
        assert_eq!(of(&mut [], 75), None);
    }
}
