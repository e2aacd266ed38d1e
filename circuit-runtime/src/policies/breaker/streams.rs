//! A stream is a call that lasts until the stream ends, unless it may be quiet by nature.

use super::ticket::Weight;
use super::window::Sample;
use super::{Machine, Outcome, Shape, Ticket};
use crate::base::time::Moment;
use crate::policies::caps;

impl Machine {
    /// A call has answered with a stream. Returns whether that is expected to end.
    pub(crate) fn open_stream(&mut self, ticket: &mut Ticket, shape: Shape, now: Moment) -> bool {
        self.calls.open_stream(ticket, shape, now);
        let is_trial = self.phase.down().is_some();
        if !self.is_current(ticket) {
            self.unwatch(ticket);
            return shape == Shape::Bounded;
        } else if !(is_trial || self.rules.watches_calls && self.calls.spend_on_watching(shape)) {
            self.take_as_sound(ticket, now);
            return shape == Shape::Bounded;
        }
        self.calls.watch_stream(ticket, now);
        let Some(down) = self.phase.down_mut() else { return true };
        down.trials_mut().open_stream(now);
        shape == Shape::Bounded || down.trials().streams_must_end()
    }

    /// Notes that the stream's reader has begun to wait (`is_waiting`), or has been given an item. A stream that
    /// still yields when it is overdue is simply a long one, so the breaker stops watching it for a hang.
    pub(crate) fn follow_stream(&mut self, ticket: &mut Ticket, is_waiting: bool, now: Moment) {
        let is_current = self.is_current(ticket);
        self.calls.note_reader(ticket, !is_waiting, is_current);
        if let Some(down) = self.phase.down_mut().filter(|_| !is_waiting && is_current) {
            down.trials_mut().note_item();
        }
        let in_a_recovery =
            Some(self.calls.stream_passes_after(false)).filter(|_| !self.admits_every_call());
        let has_outgrown =
            Some(now.span_since(ticket.stamp)) >= in_a_recovery.max(Some(self.calls.hung_after()));
        if !is_waiting && has_outgrown && is_current {
            if let Some(down) = self.phase.down_mut() {
                down.trials_mut().note_outgrown();
            }
            self.take_as_sound(ticket, now);
        }
    }

    /// Comes first at the end of a stream.
    #[inline(never)]
    pub(super) fn end_stream(
        &mut self,
        ticket: &mut Ticket,
        shape: Shape,
        outcome: Outcome,
        now: Moment,
    ) {
        self.calls.note_reader(ticket, false, self.is_current(ticket));
        // A subscription says nothing about how long answers take.
        let is_endless = now.since(ticket.stamp) > caps::STREAM;
        ticket.is_timed &= !is_endless;
        let has_ended_well = outcome == Outcome::Success && !is_endless;
        if !ticket.role.is_unseen() {
            self.calls.earn_for_watching(ticket, shape, has_ended_well, &self.config);
        }
        if self.is_current(ticket) {
            if let Some(down) = self.phase.down_mut() {
                down.trials_mut().end_stream(now);
            }
            // A stream that was not watched has been counted as healthy already.
            let is_left = matches!(outcome, Outcome::LeftQuiet | Outcome::Dropped);
            let change = i32::from(is_left) - i32::from(!ticket.is_watched);
            if let Some(closed) = self.phase.closed_mut() {
                closed.note_healthy_streams(change);
            }
        }
    }

    /// Follows the counting of a stream that `began` then, and has failed.
    #[inline(never)]
    pub(super) fn judge_broken_streams(&mut self, began: Moment, now: Moment) {
        let applies = self.rules.opens_on_broken_streams && self.recovery.ramp().is_none();
        let closed = self.phase.closed().filter(|_| applies);
        if let Some(reason) = closed.and_then(|it| it.judge_broken_streams(began)) {
            self.open(reason, now);
        }
    }

    pub(crate) fn unwatch(&mut self, ticket: &mut Ticket) {
        self.calls.unwatch(ticket, self.is_current(ticket));
    }

    /// Stops watching a stream, and counts it as healthy while it is still open. It can then pass a trial or earn a
    /// ramp credit, since a recovery cannot wait for a stream that may never end.
    fn take_as_sound(&mut self, ticket: &mut Ticket, now: Moment) {
        self.unwatch(ticket);
        if let Some(closed) = self.phase.closed_mut() {
            closed.note_healthy_streams(1);
        }
        let is_accepted = self.phase.down().is_none_or(|it| it.trials().accepts_open_streams());
        if !self.admits_every_call() && is_accepted {
            self.count(Weight::ForRecovery(Sample::GOOD), now, now);
        }
    }
}
