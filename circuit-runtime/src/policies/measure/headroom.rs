//! Whether a server has a queue, by how long its answers take, and so whether a limit on calls in flight may grow.

use crate::base::time::Span;

const RECENT: usize = 8;
/// In seconds. A shorter delay is no sign of a queue.
const LEAST_DELAY: f32 = 0.025;
/// The most that one answer takes off a limit. A queue slows every call in flight, so together they take off a third.
const MOST_TAKEN: f32 = 1.0 / 3.0;

#[derive(Debug)]
pub(crate) struct Headroom {
    /// In seconds: how long the latest answers took, newest first, and how long one takes with no queue.
    times: [f32; RECENT],
    best: f32,
}

/// It learns the time with no queue from its first answers.
impl Default for Headroom {
    fn default() -> Self {
        Self::new(f32::MAX)
    }
}

impl Headroom {
    /// With no queue, answers take `best` seconds.
    pub(crate) fn new(best: f32) -> Self {
        Self { times: [f32::INFINITY; RECENT], best }
    }

    /// What an answer that `took` this long adds to a `limit`. That is 1 while the server has no queue, 0 when calls
    /// take twice as long as without one, and negative beyond that.
    pub(crate) fn after(&mut self, took: Span, limit: f32) -> f32 {
        let time = took.roughly();
        self.times.rotate_right(1);
        self.times[0] = time;
        self.best = self.best.min(self.times.iter().sum::<f32>() / RECENT as f32);
        // With only one call in flight, the caller cannot be causing a queue. So move `best` towards this call's
        // time: the server itself may have become slower.
        if limit < 2.0 {
            self.best += (time - self.best) / RECENT as f32;
        }
        // A queue delays every call, so measure the delay by the quickest of the latest answers. The higher the
        // limit, the more answers are compared: a quarter of the limit, up to `RECENT`.
        let latest = self.times.iter().take(limit as usize / 4);
        let delay = latest.fold(time, |a, b| a.min(*b)) - self.best;
        (1.0 - delay / self.best.max(LEAST_DELAY)).clamp(-MOST_TAKEN, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::span;

    #[test]
    fn an_answer_earns_less_the_longer_it_has_queued() {
        for (millis, expected) in [(100, 1.0), (150, 0.5), (200, 0.0), (900, -MOST_TAKEN)] {
            let earned = Headroom::new(0.1).after(span(millis), 10.0);
            assert!((earned - expected).abs() < 1e-3, "{millis}: {earned}");
        }
    }

    #[test]
    fn with_no_time_given_the_first_answers_are_taken_to_have_met_no_queue() {
        let mut headroom = Headroom::default();
        assert_eq!([5_000; RECENT].map(|it| headroom.after(span(it), 3.0)), [1.0; RECENT]);
        assert!(headroom.after(span(20_000), 3.0) < 0.0);
    }
}
