//! Replicas with a limited number of workers, of which one may be sick. Times are in seconds.

use fastrand::Rng;

use crate::chance::{between, spread};
use crate::dependency::Latency;

/// What is wrong with the first replica.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sickness {
    None,
    /// It takes this many times as long.
    IsSlow(f64),
    /// This share of its calls fails, in a tenth of the time.
    Fails(f64),
    /// It answers every call with an ignored error in a thirtieth of the time, as with no credit left.
    Rejects,
    /// It answers nothing, from start-up on.
    Hangs,
}

#[derive(Clone, Debug)]
pub struct World {
    pub seed: u64,
    pub replicas: usize,
    pub workers: usize,
    /// Each has a breaker of its own.
    pub clients: usize,
    pub latency: Latency,
    /// The mean time of a call.
    pub mean: f64,
    /// The share of the capacity that is in demand, not counting a sick replica's.
    pub load: f64,
    /// The share of calls that fail on every replica.
    pub errors: f64,
    pub sickness: Sickness,
    pub heals: f64,
    /// Callers leave after this long.
    pub patience: f64,
    pub calls: usize,
}

impl World {
    /// Three healthy replicas of eight workers, and one client.
    pub fn plain(seed: u64) -> Self {
        Self {
            seed,
            replicas: 3,
            workers: 8,
            clients: 1,
            latency: Latency::LogNormal { median: 0.02, sigma: 0.25, outliers: 0.0 },
            mean: 0.0206,
            load: 0.6,
            errors: 0.0,
            sickness: Sickness::None,
            heals: f64::MAX,
            patience: 60.0,
            calls: 20_000,
        }
    }

    /// The sickness goes by the seed, so that any run of seeds has each as often.
    pub fn draw(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let time = spread(random, 0.005..3.0);
        let (latency, mean) = match random.u8(..3) {
            0 => (Latency::LogNormal { median: time, sigma: 0.25, outliers: 0.0 }, 1.03 * time),
            1 => (Latency::LogNormal { median: time, sigma: 1.0, outliers: 0.0 }, 1.65 * time),
            _ => (Latency::Mixed(0.1, time, 50.0 * time), 5.9 * time),
        };
        let sickness = [
            Sickness::None,
            Sickness::IsSlow(spread(random, 2.0..40.0)),
            Sickness::Fails(between(random, 0.2..1.0)),
            Sickness::Rejects,
            Sickness::Hangs,
        ];
        Self {
            replicas: random.usize(2..=10),
            workers: spread(random, 2.0..33.0) as usize,
            clients: [1, 1, 4, 20][random.usize(..4)],
            latency,
            mean,
            load: between(random, 0.1..0.85),
            errors: [0.0, 0.02, 0.3][random.usize(..3)],
            sickness: sickness[seed as usize % sickness.len()],
            patience: 100.0 * mean,
            ..Self::plain(seed)
        }
    }

    /// The calls in a second, over all clients.
    pub fn rate(&self) -> f64 {
        let healthy = self.replicas - usize::from(self.sickness != Sickness::None);
        self.load * (healthy * self.workers) as f64 / self.mean
    }
}
