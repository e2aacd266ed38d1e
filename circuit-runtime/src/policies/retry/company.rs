//! Whether a waiting call fails alone, as a poison row does, or in the company of an outage.
//!
//! 1. A call's first failure is its own.
//! 2. So is a later one, if a call that began since its last failure has succeeded.
//! 3. A call is a *suspect* once the calls beside it have been seen to do better. When successes stop, a suspect's
//!    failures are still its own if suspects are at least half of the calls that fail. Otherwise a pool in which each worker
//!    had picked up a poison row would take that for an outage.
//! 4. When any call *recovers*, by succeeding after an outage, the successes so far are held against no other call.
//!    A dependency may keep coming back for only a moment.

use std::ops::Range;
use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::measure::{SAME_TIME, Successes};

/// An attempt is overlong once it has run this many times as long as any waiting call's answer has taken.
const OVERLONG: u32 = 2;
/// The last answers before a crash may be read this long after its first failures.
const TOGETHER: Duration = Duration::from_millis(5);

/// What a waiting call remembers of its failures since any call last recovered.
#[derive(Debug)]
pub(crate) struct Failures {
    /// The first attempt that failed, and when the latest did.
    first: Range<Moment>,
    latest: Moment,
    /// A success has followed one of them.
    has_failed_alone: bool,
    /// The latest was put down to an outage.
    was_excused: bool,
    /// Equals `Company::tallied_from` once the call has been counted there, so that it counts only once.
    tallied_from: Option<Moment>,
}

/// What is known of all the waiting calls.
#[derive(Debug, Default)]
pub(crate) struct Company {
    longest_answer: Option<Span>,
    /// When one last recovered.
    recovery: Moment,
    /// When the newest call that has failed began.
    newest_call: Moment,
    /// How many have failed since the success that began at `tallied_from`, and how many of those are suspects.
    failing: u64,
    suspects: u64,
    tallied_from: Moment,
}

impl Company {
    pub(crate) fn note_answer(&mut self, took: Span) {
        self.longest_answer = self.longest_answer.max(Some(took));
    }

    /// A call has been answered after these `failures`. The breaker last opened or closed at `transition`.
    pub(crate) fn note_retry_answered(
        &mut self,
        failures: &Failures,
        transition: Moment,
        now: Moment,
    ) {
        if failures.was_excused || failures.latest <= transition {
            self.recovery = now;
        }
    }

    /// Whether a failed `attempt` is the fault of its call, whose `earlier` failures it is added to. `is_down` says
    /// that the breaker has opened.
    pub(crate) fn is_own_failure(
        &mut self,
        attempt: Range<Moment>,
        earlier: &mut Option<Failures>,
        successes: &Successes,
        is_down: bool,
    ) -> bool {
        let (is_first, latest) = (earlier.is_none(), attempt.end);
        if is_first {
            self.newest_call = self.newest_call.max(attempt.start);
        }
        earlier.take_if(|it| it.latest <= self.recovery);
        let follows_a_success = earlier.as_ref().is_some_and(|it| it.latest <= successes.newest());
        let call = earlier.get_or_insert(Failures {
            first: attempt,
            latest,
            has_failed_alone: false,
            was_excused: false,
            tallied_from: None,
        });
        call.latest = latest;
        call.has_failed_alone |= follows_a_success;
        let is_suspect = call.has_failed_alone || self.stands_out(&call.first, successes, is_down);
        let are_most_suspects = self.tally(call, is_suspect, successes.newest());
        let is_own = is_first || follows_a_success || is_suspect && are_most_suspects;
        call.was_excused = !is_own;
        is_own
    }

    /// Whether the calls beside a failed `attempt` have done better, although none may have begun since it ended.
    fn stands_out(&self, attempt: &Range<Moment>, successes: &Successes, is_down: bool) -> bool {
        let overlong =
            self.longest_answer.map_or(Moment::NEVER, |it| attempt.start.after(it.times(OVERLONG)));
        // A success that only began with it is weaker evidence, since a crash also cuts off calls that began before the
        // newest success. But after a crash no further answer comes, and the worker that had the last one fails next.
        let was_no_crash =
            attempt.end.plus(TOGETHER) <= successes.heard() || self.newest_call < successes.heard();
        let began_with_a_success = attempt.start <= successes.newest().plus(SAME_TIME);
        overlong.min(attempt.end) <= successes.newest()
            || began_with_a_success && was_no_crash && (!is_down || overlong < attempt.end)
    }

    /// Counts a failing call, once. Returns whether at least half of those since the `newest_success` are suspects.
    fn tally(&mut self, call: &mut Failures, is_suspect: bool, newest_success: Moment) -> bool {
        if self.tallied_from != newest_success {
            *self = Self { tallied_from: newest_success, failing: 0, suspects: 0, ..*self };
        }
        if call.tallied_from.replace(newest_success) != Some(newest_success) {
            self.failing += 1;
            self.suspects += u64::from(is_suspect);
        }
        2 * self.suspects >= self.failing
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{at, span};

    #[derive(Default)]
    struct Scene {
        company: Company,
        successes: Successes,
        calls: [Option<Failures>; 4],
    }

    impl Scene {
        /// Calls of 10 ms succeed one after another.
        fn succeed(&mut self, during: Range<i64>) {
            for began in during.step_by(10) {
                self.successes.note_success(at(began), at(began + 10));
                self.company.note_answer(span(10));
            }
        }

        fn fail(&mut self, call: usize, Range { start, end }: Range<i64>) -> bool {
            let earlier = &mut self.calls[call];
            self.company.is_own_failure(at(start)..at(end), earlier, &self.successes, true)
        }
    }

    #[test]
    fn successes_between_two_outages_do_not_make_a_call_poison() {
        let mut scene = Scene::default();
        let verdicts = [0, 2_000, 4_000].map(|up| {
            scene.succeed(up..up + 300);
            scene.company.recovery = at(up + 10);
            [500, 900].map(|later| scene.fail(0, up + later..up + later + 10))
        });
        assert_eq!(verdicts, [[true, false], [false; 2], [false; 2]]);
    }

    #[test]
    fn when_successes_stop_suspects_are_blamed_only_if_they_are_most_of_what_fails() {
        for (suspects, expected) in [(1, [false; 4]), (3, [true, true, true, false])] {
            let mut scene = Scene::default();
            scene.succeed(0..500);
            for call in 0..4 {
                assert!(scene.fail(call, if call < suspects { 200..1_200 } else { 500..1_200 }));
            }
            assert_eq!([0, 1, 2, 3].map(|call| scene.fail(call, 1_300..2_300)), expected);
        }
    }
}
