//! Which of several keys gets a call.
//!
//! 1. Each key has a weight of 1, unless its record is worse than that of the others together by more
//!    than chance explains. So an error that all of them give, or a slow call now and then, moves no traffic.
//! 2. Two keys are drawn by their weights.
//! 3. The one with fewer calls in flight for its weight gets the call.
//! 4. A key that has had about its full weight is *trusted* for a moment. A choice stops looking at further keys
//!    once it has found two that are trusted, so a busy caller of healthy replicas compares only two.

mod record;

use std::time::Duration;

pub(crate) use record::{Load, Record, Tally};

/// A difference counts only beyond this many standard errors.
const CHANCE: f32 = 2.0;
/// A key that misses one call in forty more than the others has about half their weight.
const SOUNDNESS: i32 = 30;
/// A key that is twice as slow as the others has a quarter of their weight.
const QUICKNESS: f32 = 2.0;
/// A key is trusted from this weight on.
pub(crate) const TRUSTED: f32 = 0.9;
/// A call in flight is late after this long, or after this many times the usual time.
const LATE: (Duration, f32) = (Duration::from_secs(3), 4.0);

/// The weight of the key with the tally at `index`, from 0 to 1.
pub(crate) fn weight(tallies: &[Tally], index: usize) -> f32 {
    let others = tallies.iter().enumerate().filter(|it| it.0 != index);
    let (own, others) = (tallies[index], others.fold(Tally::default(), |sum, it| sum + *it.1));
    let weight = (1.0 - more_misses(own, others)).powi(SOUNDNESS)
        * (-QUICKNESS * more_time(tallies, own, others)).exp();
    weight.max(f32::MIN_POSITIVE)
}

/// How much higher this key's share of misses is than that of the other keys, beyond what chance explains. One
/// imaginary call is added to each side, so that a key with few calls is judged to be much like the others.
fn more_misses(own: Tally, others: Tally) -> f32 {
    let usual = others.misses / (others.hits + others.misses + 1.0);
    let calls = own.hits + own.misses + 1.0;
    let error = (usual * (1.0 - usual) / calls).sqrt();
    ((own.misses + usual) / calls - usual - CHANCE * error).clamp(0.0, 1.0)
}

/// The logarithm of how many times slower it is.
fn more_time(all: &[Tally], own: Tally, others: Tally) -> f32 {
    let Some((time, usual)) = own.mean_time().zip(others.mean_time()) else { return 0.0 };
    let scatter = |it: &Tally| it.mean_time().map_or(0.0, |mean| it.squares - mean * it.times);
    let variance = all.iter().map(scatter).sum::<f32>().max(0.0) / (own.hits + others.hits);
    let calls = own.hits + 1.0;
    ((time - usual) * own.hits / calls - CHANCE * (variance / calls).sqrt()).max(0.0)
}

/// The age at which a call in flight is late.
pub(crate) fn late_after(tallies: &[Tally]) -> Duration {
    let usual = tallies.iter().fold(Tally::default(), |sum, it| sum + *it).mean_time();
    let scaled = Duration::try_from_secs_f32(usual.map_or(0.0, f32::exp) * LATE.1);
    scaled.unwrap_or_default().max(LATE.0)
}

/// Each of the `items` once. Any two are about as likely to come first, so a sick key's neighbour is not favoured.
pub(crate) fn in_random_order<T>(items: &[T]) -> impl Iterator<Item = &T> {
    let count = items.len().max(1);
    let (start, mut step) = (fastrand::usize(..count), fastrand::usize(1..=count));
    while greatest_common_divisor(step, count) != 1 {
        step -= 1;
    }
    let indices = std::iter::successors(Some(start), move |index| Some((index + step) % count));
    indices.take(items.len()).map(|index| &items[index])
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// Draws an index by these weights, leaving one out. `None` if there is no other.
pub(crate) fn draw(weights: &[f32], except: Option<usize>) -> Option<usize> {
    let (mut drawn, mut total) = (None, 0.0);
    for (index, weight) in weights.iter().enumerate().filter(|it| Some(it.0) != except) {
        total += weight;
        if fastrand::f32() * total <= *weight {
            drawn = Some(index);
        }
    }
    drawn
}

/// The lower cost gets the call. Chance decides between keys that are nearly alike.
pub(crate) fn cost(weight: f32, load: Load) -> f32 {
    (load.calls as f32 + 0.5 + fastrand::f32()) / weight
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(hits: f32, misses: f32, seconds: f32) -> Tally {
        Tally { hits, misses, times: hits * seconds.ln(), squares: hits * seconds.ln().powi(2) }
    }

    #[test]
    fn only_a_key_that_is_worse_than_the_others_loses_weight() {
        let beside = |own, other| weight(&[own, other, other], 0);
        let sound = tally(100.0, 0.0, 0.1);
        assert_eq!(beside(tally(70.0, 30.0, 0.1), tally(72.0, 28.0, 0.1)), 1.0);
        assert!(beside(tally(70.0, 30.0, 0.1), sound) < 0.001);
        assert!((0.24..0.27).contains(&beside(tally(100.0, 0.0, 0.2), sound)));
    }

    #[test]
    fn a_random_order_has_each_item_once_and_puts_each_second_as_often() {
        fastrand::seed(1);
        for count in 0..13 {
            let (items, mut seconds) = (Vec::from_iter(0..count), vec![0; count]);
            for _ in 0..200 * count {
                let mut order = Vec::from_iter(in_random_order(&items).copied());
                seconds[order[1 % count]] += 1;
                order.sort_unstable();
                assert_eq!(order, items);
            }
            assert!(seconds.iter().all(|it| (150..250).contains(it)), "{seconds:?}");
        }
    }
}
