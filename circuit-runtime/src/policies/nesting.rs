//! Which outcomes count when calls of one breaker are nested.
//!
//! Nested calls are the ones that reach the dependency, so they count and the outer attempt does
//! not. The exception is an outer attempt that fails or is slow although they were not. It counts
//! in place of their successes, which it has held back for that purpose.

use super::breaker::window::Sample;

/// An outer attempt holds back at most this many successes of nested calls before it records them. Otherwise a
/// long-running attempt would hide them from the breaker.
const MAX_HELD: u8 = 16;

/// What the calls nested in an attempt have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Nested {
    /// Successes that have not been recorded yet.
    held: u8,
    /// A nested call had an outcome that counts.
    pub(crate) counted: bool,
    /// A nested call failed or was refused.
    pub(crate) failed: bool,
    slow: bool,
    #[cfg_attr(not(feature = "stream"), allow(dead_code))]
    pub(crate) has_stream: bool,
}

/// What to record when an attempt ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcomes {
    /// The successes of nested calls, which came first.
    pub(crate) successes: u8,
    pub(crate) own: Option<Sample>,
}

impl Nested {
    pub(crate) const NONE: Self =
        Self { held: 0, counted: false, failed: false, slow: false, has_stream: false };

    /// Ends the attempt that these calls were nested in. `sample` is its own outcome.
    #[inline]
    pub(crate) fn outcomes(self, sample: Option<Sample>) -> Outcomes {
        let is_own_fault =
            |it: &Sample| if it.failed { !self.failed } else { it.slow && !self.slow };
        match sample.filter(is_own_fault) {
            Some(own) => Outcomes { successes: 0, own: Some(own) },
            None => {
                let own = sample.filter(|it| !self.counted && !it.failed);
                Outcomes { successes: self.held, own }
            }
        }
    }

    /// Takes note of a nested attempt, and of the calls that were nested in that.
    pub(crate) fn note(&mut self, sample: Option<Sample>, deeper: Self) {
        let Sample { failed, slow, .. } = sample.unwrap_or(Sample::GOOD);
        self.counted |= deeper.counted || sample.is_some();
        self.failed |= deeper.failed || failed;
        self.slow |= deeper.slow || slow;
    }

    /// A nested call has answered with a stream, and will count when that ends.
    #[cfg(feature = "stream")]
    pub(crate) fn note_stream(&mut self) {
        self.counted = true;
        self.has_stream = true;
    }

    /// Notes that the outer attempt has answered with a stream. If a nested call did too, the stream's errors are
    /// taken to be the nested call's, so that they do not count twice.
    #[cfg(feature = "stream")]
    pub(crate) fn pass_stream_on(&mut self) {
        self.failed |= self.has_stream;
    }

    pub(crate) fn note_refusal(&mut self) {
        self.failed = true;
    }

    /// Holds back the successes among a nested attempt's outcomes. Returns what to record now.
    pub(crate) fn hold(&mut self, Outcomes { successes, own }: Outcomes) -> Outcomes {
        let bad = own.filter(|sample| *sample != Sample::GOOD);
        self.held += successes + u8::from(own == Some(Sample::GOOD));
        let release = bad.is_some() || self.held >= MAX_HELD;
        Outcomes { successes: if release { std::mem::take(&mut self.held) } else { 0 }, own: bad }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outer_attempt_counts_only_for_a_failure_that_no_nested_call_had() {
        let (good, failed) = (Sample::GOOD, Sample::FAILED);
        for (inner, outer, expected) in [
            (good, good, (1, None)),
            (good, failed, (0, Some(failed))),
            (failed, failed, (0, None)),
        ] {
            let mut nested = Nested::NONE;
            nested.note(Some(inner), Nested::NONE);
            let at_once = nested.hold(Outcomes { successes: 0, own: Some(inner) });
            assert_eq!(at_once.own, Some(inner).filter(|it| it.failed));
            let Outcomes { successes, own } = nested.outcomes(Some(outer));
            assert_eq!((successes, own), expected);
        }
    }
}
