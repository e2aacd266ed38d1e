//! Draws a server, the people who use it, and a batch beside them. Times are in seconds.

use fastrand::Rng;

use crate::chance::{between, spread};
use crate::dependency::Latency;

#[derive(Clone, Copy, Debug)]
pub struct World {
    pub seed: u64,
    pub cores: u32,
    /// It runs every call at once on shared cores. Otherwise it queues what it has no core for.
    pub shares_cores: bool,
    pub latency: Latency,
    pub mean: f64,
    /// The share of the cores that the people use.
    pub load: f64,
    /// How many times longer a call of the batch takes.
    pub slower: f64,
    /// Each has a breaker of its own, and its part of the people and of the batch.
    pub replicas: u32,
    /// The batch has the server to itself before the people come.
    pub is_batch_first: bool,
    /// The batch's function has `wait_while_open`. Otherwise a worker that is refused tries again shortly.
    pub batch_waits: bool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let (median, sigma) = (spread(random, 0.02..0.2), [0.25, 1.0][random.usize(..2)]);
        Self {
            seed,
            cores: spread(random, 8.0..64.0) as u32,
            shares_cores: random.f64() < 0.4,
            latency: Latency::LogNormal { median, sigma, outliers: 0.0 },
            mean: median * (sigma * sigma / 2.0).exp(),
            load: between(random, 0.2..0.8),
            slower: spread(random, 1.0..100.0),
            replicas: if random.bool() { 1 } else { random.u32(2..=6) },
            is_batch_first: random.u8(..3) == 0,
            batch_waits: random.bool(),
        }
    }

    /// The people's calls in a second.
    pub fn rate(&self) -> f64 {
        self.load * f64::from(self.cores) / self.mean
    }

    /// The batch has four workers for each core.
    pub fn workers(&self) -> u32 {
        4 * self.cores
    }

    /// When the people and the batch begin, and when the judged time begins and ends. A batch that came
    /// first has calls queued which nothing can take back, so the judging waits until the spare cores can
    /// have worked those off.
    pub fn schedule(&self) -> [f64; 4] {
        let (batch_call, warm) = (
            self.slower * self.mean,
            80.0 * f64::from(self.replicas) / self.rate() + 20.0 * self.mean,
        );
        let (people, batch, judged) = match self.is_batch_first {
            true => (
                warm + 5.0 * batch_call,
                0.0,
                warm + (5.0 + 5.0 / (1.0 - self.load)) * batch_call + 2.0,
            ),
            false => (0.0, warm, warm),
        };
        [people, batch, judged, judged + (1_500.0 * self.mean).max(40.0 * batch_call)]
    }
}
