//! Random numbers for drawing worlds.

use std::ops::Range;

use fastrand::Rng;

pub fn between(random: &mut Rng, range: Range<f64>) -> f64 {
    range.start + (range.end - range.start) * random.f64()
}

/// Each order of magnitude is as likely as the next.
pub fn spread(random: &mut Rng, range: Range<f64>) -> f64 {
    between(random, range.start.ln()..range.end.ln()).exp()
}

/// The seconds until the next of some arrivals that come at random, at this rate.
pub fn gap(rate: f64, random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln() / rate
}
