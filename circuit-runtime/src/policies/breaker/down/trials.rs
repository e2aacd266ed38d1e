//! Trial calls. Their slots are issued in rounds, whether or not earlier trials have ended.

use crate::base::reason::Causes;
use crate::base::time::{Moment, Span};
use crate::policies::breaker::window::{Counts, Sample};

/// Suppose that the breaker opened because streams fell silent. A trial stream that is still yielding when it is
/// overdue may only be about to fall silent too. It takes this many such trials to show that streams have simply
/// become longer.
const OUTGROWN_TO_PASS: u8 = 3;

#[derive(Debug, Default)]
pub(crate) struct Trials {
    /// The outcomes since the last verdict, and the ways in which they failed.
    counts: Counts,
    causes: Causes,
    /// When this round began, and the slots that its unfinished trials hold.
    round: Moment,
    out: u32,
    /// How often the slots have been doubled since the last verdict.
    doublings: u32,
    /// How often in a row a refusal has cancelled all the trials.
    cancellations: u32,
    /// When a call was last refused.
    refused: Moment,
    /// The trials that are open as streams, and a moment by which the oldest of them had opened.
    streams: Option<(u32, Moment)>,
    /// The breaker opened because streams fell silent, so a trial that only stays open proves nothing.
    streams_must_end: bool,
    /// The streams that have yielded an item although they were overdue.
    outgrown: u8,
    /// The latest trials were streams that gave their readers part of an answer.
    have_yielded: bool,
}

impl Trials {
    pub(crate) fn counts(&self) -> Counts {
        self.counts
    }

    pub(crate) fn causes(&self) -> Causes {
        self.causes
    }

    /// `needed` outcomes make a verdict.
    pub(super) fn free_slots(&self, needed: u32) -> u32 {
        let slots = u64::from(needed) << self.doublings.min(u32::BITS);
        slots.saturating_sub(self.counts.calls + u64::from(self.out)).min(u32::MAX.into()) as u32
    }

    pub(super) fn take(&mut self, needed: u32, began: Moment) {
        if self.free_slots(needed) == 0 {
            self.round = began;
            self.out = 0;
        }
        self.out += 1;
    }

    /// Frees the slot of a trial that `began` then. A trial of an earlier round frees nothing, because its slot has
    /// been issued again already.
    pub(crate) fn release(&mut self, began: Moment) {
        self.out = self.out.saturating_sub((began >= self.round).into());
    }

    /// Comes before [`Self::add`] for a failure.
    pub(crate) fn note_failure(&mut self, causes: Causes, is_stream: bool) {
        self.have_yielded &= is_stream;
        self.causes = if self.counts.failed == 0 { causes } else { self.causes.and(causes) };
    }

    pub(crate) fn add(&mut self, sample: Sample) {
        self.counts = self.counts.with(sample);
        self.cancellations = 0;
    }

    pub(crate) fn forget(&mut self) {
        self.counts = Counts::default();
    }

    /// Follows a bad verdict.
    pub(crate) fn start_over(&mut self) {
        self.counts = Default::default();
        self.doublings = Default::default();
    }

    pub(crate) fn note_refusal(&mut self, now: Moment) {
        self.refused = now;
    }

    /// Follows the drop of a trial. If a call was refused at or after `since` and no trial is left, the refusal
    /// probably caused the drop, as in `try_join_all` (rule 23). Once that has happened so many `times` in a row, it
    /// doubles the slots.
    pub(crate) fn make_room_for_a_fan_out(&mut self, since: Moment, times: u32) {
        if self.refused >= since && self.out == 0 {
            self.refused = Moment::LONG_AGO;
            self.cancellations += 1;
            self.doublings += u32::from(self.cancellations >= times);
        }
    }
}

#[cfg_attr(not(feature = "stream"), allow(dead_code))]
impl Trials {
    pub(crate) fn require_streams_to_end(&mut self) {
        self.streams_must_end = true;
    }

    pub(crate) fn streams_must_end(&self) -> bool {
        self.streams_must_end
    }

    pub(crate) fn open_stream(&mut self, now: Moment) {
        let (open, since) = self.streams.unwrap_or((0, now));
        self.streams = Some((open + 1, since));
    }

    pub(crate) fn end_stream(&mut self, now: Moment) {
        self.streams = self.streams.filter(|it| it.0 > 1).map(|it| (it.0 - 1, now));
    }

    pub(crate) fn note_item(&mut self) {
        self.have_yielded = true;
    }

    /// Whether a trial that fails leaves somebody with half an answer, which no fallback can replace.
    pub(crate) fn break_answers(&self) -> bool {
        self.have_yielded
    }

    pub(crate) fn note_outgrown(&mut self) {
        self.outgrown = self.outgrown.saturating_add(1);
    }

    /// Whether a stream that is still going counts as a success.
    pub(crate) fn accepts_open_streams(&self) -> bool {
        !self.streams_must_end || self.outgrown >= OUTGROWN_TO_PASS
    }

    /// How many trial streams pass because they have stayed open for `time`. None do if streams have to end.
    pub(crate) fn streams_open_for(&self, time: Span, now: Moment) -> u32 {
        let open = self.streams.filter(|_| !self.streams_must_end);
        open.filter(|it| now >= it.1.after(time)).map_or(0, |it| it.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    #[test]
    fn a_trial_that_was_replaced_frees_no_slot() {
        let mut trials = Trials::default();
        [1, 2, 3, 4].into_iter().for_each(|it| trials.take(2, at(it)));
        for (began, free) in [(2, 0), (3, 1), (1, 1), (4, 2)] {
            trials.release(at(began));
            assert_eq!(trials.free_slots(2), free);
        }
    }

    #[test]
    fn after_silent_streams_it_takes_three_that_outgrow_the_usual_ones() {
        let mut trials = Trials::default();
        assert!(trials.accepts_open_streams());
        trials.require_streams_to_end();
        let accepts = [(); 3].map(|()| {
            trials.note_outgrown();
            trials.accepts_open_streams()
        });
        assert_eq!(accepts, [false, false, true]);
    }
}
