//! How much of a stated limit low-priority calls leave free for the others.

/// The share of the other calls that may find the reserve used up.
const MISSES: f32 = 0.01;

/// How many places low-priority calls have to keep free. `demand` is how many places the other calls need on
/// average, and `taken` is how many they hold now. `share` is the other calls' fraction of all the calls that come.
///
/// Two reserves are worked out, and the smaller is enough. The first covers the other calls' highest likely demand.
/// The second covers the most of them that are likely to come before a low-priority call gives a place back, which
/// is few if low-priority calls are quick.
pub(super) fn places(demand: f32, taken: f32, share: f32, can_wait: bool) -> f32 {
    // A call that can wait needs a place soon, and not at once.
    let deviations = if can_wait { 0.0 } else { 3.0 };
    let for_the_peak = demand + deviations * demand.sqrt() + 0.5 - taken;
    let for_a_run = MISSES.ln() / share.min(0.999).ln();
    for_the_peak.min(for_a_run).max(0.0).ceil()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_covers_the_likely_peak_unless_places_come_back_sooner() {
        assert_eq!(places(9.0, 4.0, 0.9, false), 15.0);
        assert_eq!(places(9.0, 4.0, 0.9, true), 6.0);
        assert_eq!(places(9.0, 4.0, 0.2, false), 3.0);
        assert_eq!(places(9.0, 30.0, 0.9, false), 0.0);
    }
}
