//! A stream is a call that lasts until it ends, unless it may be one that is quiet by nature.

use std::time::Duration;

use super::window::Sample;
use super::{MAX_AGE, Machine, Outcome, Role, Ticket};
use crate::base::time::{Moment, Span};
use crate::options::Config;

/// After silence, this many trials that yield for longer than any usual stream show that those have
/// changed. One may only be on its way to falling silent.
const OUTGROWN_TO_PASS: u8 = 3;
/// A trial stream that need not end passes after three times as long as failures take, or this.
const SHORTEST_PROOF: Duration = Duration::from_secs(1);

/// What is known of how a stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Unknown,
    /// Server-sent events, which say nothing about the other bodies of their host.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Events,
    /// A body of known length.
    Bounded,
}

#[derive(Debug, Default)]
pub(super) struct Streams {
    /// Each stream that ends well pays for watching two more of its shape. One that is watched to
    /// a bad end gives its credit back.
    credit: [u32; 2],
    /// A moving mean of how long streams take to open.
    opening: Option<Span>,
    /// When the newest watched stream began.
    pub(super) last_watched: Moment,
}

impl Streams {
    fn spend(&mut self, shape: Shape) -> bool {
        let Some(credit) = self.credit.get_mut(shape as usize) else { return true };
        std::mem::replace(credit, credit.saturating_sub(1)) > 0
    }

    /// It keeps enough to show a hang, and too little for streams that turn out quiet to be stuck.
    fn earn(&mut self, shape: Shape, more: u32, config: &Config) {
        if let Some(credit) = self.credit.get_mut(shape as usize) {
            *credit = credit.saturating_add(more).min(config.min_calls().saturating_mul(7) / 4);
        }
    }

    /// Whether a timeout after this much waiting may have cut off a healthy answer. Streams last far
    /// longer than they keep their readers waiting.
    pub(super) fn may_take(&self, waited: Span) -> bool {
        self.opening.is_none_or(|usual| waited < usual.times(2).max(Span::new(SHORTEST_PROOF)))
    }
}

impl Machine {
    /// A call has answered with a stream. Returns whether that is expected to end.
    pub(crate) fn open_stream(&mut self, ticket: &mut Ticket, shape: Shape, now: Moment) -> bool {
        let (took, is_current) = (now.since(ticket.stamp), ticket.generation == self.generation);
        self.streams.opening = Some(Span::new(
            self.streams.opening.map_or(took, |it| it.duration() * 7 / 8 + took / 8),
        ));
        ticket.shape = Some(shape);
        self.newest_success = self.newest_success.max(ticket.stamp);
        let is_trial = self.phase.is_tripped();
        if !is_current {
            self.unwatch(ticket);
            return shape == Shape::Bounded;
        } else if !(is_trial || self.config.adaptive() && self.streams.spend(shape)) {
            self.take_as_sound(ticket, now);
            return shape == Shape::Bounded;
        } else if !ticket.is_watched {
            ticket.stamp = self.running.stamp(now);
            (ticket.number, ticket.is_watched) = (self.running.add(ticket.stamp), true);
        }
        let (open, since) = self.trials.streams.unwrap_or((0, now));
        self.trials.streams = is_trial.then_some((open + 1, since));
        self.streams.last_watched = self.streams.last_watched.max(ticket.stamp);
        self.note_reader(ticket, true);
        shape == Shape::Bounded || !is_trial || self.trials.must_end
    }

    /// The reader has begun to wait, or has been given an item. A stream that yields although it is
    /// overdue is longer than most, and is not watched any more.
    pub(crate) fn follow_stream(&mut self, ticket: &mut Ticket, is_waiting: bool, now: Moment) {
        self.note_reader(ticket, !is_waiting);
        let proof = Some(self.proof_of_a_stream()).filter(|_| !self.admits_every_call());
        let has_outgrown =
            Some(now.span_since(ticket.stamp)) >= proof.max(Some(self.silence.limit));
        if !is_waiting && has_outgrown && ticket.generation == self.generation {
            self.trials.outgrown = self.trials.outgrown.saturating_add(1);
            self.take_as_sound(ticket, now);
        }
    }

    /// The trials that need not end, and have stayed open for long enough to pass.
    pub(super) fn proven_streams(&self, now: Moment) -> u32 {
        let open = self.trials.streams.filter(|_| !self.trials.must_end);
        open.filter(|it| now >= it.1.after(self.proof_of_a_stream())).map_or(0, |it| it.0)
    }

    fn proof_of_a_stream(&self) -> Span {
        self.failure_time.outlived_after(SHORTEST_PROOF)
    }

    /// Comes first at the end of a stream.
    pub(super) fn end_stream(
        &mut self,
        ticket: &mut Ticket,
        shape: Shape,
        outcome: Outcome,
        now: Moment,
    ) {
        self.note_reader(ticket, false);
        // A subscription says nothing about how long answers take.
        let is_endless = now.since(ticket.stamp) > MAX_AGE;
        ticket.has_waited &= !is_endless;
        let is_good = matches!(outcome, Outcome::Success | Outcome::ReadEnough) && !is_endless;
        let refund = u32::from(ticket.is_watched && !ticket.is_trial);
        if ticket.role != Role::Shadow {
            self.streams.earn(shape, if is_good { 2 } else { refund }, &self.config);
        }
        if ticket.generation == self.generation {
            let is_left =
                matches!(outcome, Outcome::LeftQuiet | Outcome::ReadEnough | Outcome::Dropped);
            self.trials.streams =
                self.trials.streams.filter(|it| it.0 > 1).map(|it| (it.0 - 1, now));
            // One that was not watched has been taken for healthy already.
            self.failures.note_healthy(i32::from(is_left) - i32::from(!ticket.is_watched));
        }
    }

    fn note_reader(&mut self, ticket: &mut Ticket, is_away: bool) {
        let change =
            i32::from(is_away) - i32::from(std::mem::replace(&mut ticket.is_unread, is_away));
        if ticket.generation == self.generation {
            self.running.unread = self.running.unread.saturating_add_signed(change);
        }
    }

    pub(crate) fn unwatch(&mut self, ticket: &mut Ticket) {
        if std::mem::take(&mut ticket.is_watched) {
            self.note_reader(ticket, false);
            self.running.remove(ticket.stamp);
        }
    }

    /// A recovery cannot wait for the end of a stream that may have none.
    fn take_as_sound(&mut self, ticket: &mut Ticket, now: Moment) {
        self.unwatch(ticket);
        self.failures.note_healthy(1);
        if !self.admits_every_call()
            && (!self.trials.must_end || self.trials.outgrown >= OUTGROWN_TO_PASS)
        {
            self.count(Sample::GOOD, false, now, now);
        }
    }
}
