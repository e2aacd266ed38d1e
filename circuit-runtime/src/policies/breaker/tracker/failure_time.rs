//! Outliving the failures is a sign of life.

use std::time::Duration;

use crate::base::time::Span;

const PROOF_FACTOR: u32 = 3;
/// Quicker failures vary that much for no reason.
const SHORTEST_PROOF: Duration = Duration::from_millis(100);

/// A moving mean of how long the last few failures took.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FailureTime(Option<Span>);

impl FailureTime {
    pub(super) fn mix(&mut self, time: Span) {
        self.0 = Some(Span::new(self.0.unwrap_or(time).duration() * 3 / 4 + time.duration() / 4));
    }

    pub(super) fn raise(&mut self, time: Span) {
        self.0 = self.0.max(Some(time));
    }

    pub(super) fn get(self) -> Duration {
        self.0.map_or(Duration::ZERO, Span::duration)
    }

    /// The age at which a call has outlived the failures, which is `least` or more.
    pub(super) fn outlived_after(self, least: Duration) -> Span {
        Span::new(self.get().saturating_mul(PROOF_FACTOR).max(least))
    }

    /// How long a call has to run to pass for a success. `None` unless answers are known to take far longer.
    pub(super) fn proof(self, usual: Option<Span>) -> Option<Span> {
        let proof = self.0.and(Some(self.outlived_after(SHORTEST_PROOF)))?;
        (proof.times(2) < usual?).then_some(proof)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::span;

    #[test]
    fn a_call_proves_life_only_where_answers_are_slower_than_failures() {
        for (failure, usual, proof) in [
            (2, Some(9_000), Some(100)),
            (500, Some(9_000), Some(1_500)),
            (500, Some(900), None),
            (2, None, None),
        ] {
            let mut time = FailureTime::default();
            time.mix(span(failure));
            assert_eq!(time.proof(usual.map(span)), proof.map(span));
        }
    }
}
