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

/// What a ticket says of an attempt that has become a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Flow {
    shape: Shape,
    reader: Reader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reader {
    /// The stream took no credit, so its reader is not followed.
    Unknown,
    Waiting,
    Away,
}

#[derive(Debug)]
pub(super) struct Streams {
    /// Each stream that ends well pays for watching two more of its shape.
    credit: [u32; 2],
    /// It opened because watched streams fell silent, so a trial that only stays open proves nothing.
    pub(super) must_end: bool,
    /// The streams that have yielded although they were overdue.
    outgrown: u8,
    /// Watched streams whose readers are not waiting for them.
    pub(super) unread: u32,
    /// A moving mean of how long streams take to open.
    opening: Option<Span>,
    /// When the newest watched stream began.
    last_watched: Moment,
    /// The open trials that need not end, and a moment by which the oldest had opened.
    trials: (u32, Moment),
}

impl Streams {
    pub(super) const NEW: Self = Self {
        credit: [0; 2],
        must_end: false,
        outgrown: 0,
        opening: None,
        unread: 0,
        last_watched: Moment::LONG_AGO,
        trials: (0, Moment::NEVER),
    };

    /// Follows the start of a generation.
    pub(super) fn clear(&mut self) {
        *self = Self {
            credit: self.credit,
            opening: self.opening,
            last_watched: self.last_watched,
            ..Self::NEW
        };
    }

    /// Follows an opening for a hang, which began after `heard`.
    pub(super) fn note_hang(&mut self, heard: Moment) {
        self.must_end = self.last_watched > heard;
    }

    /// The trials that have stayed open for long enough to pass.
    pub(super) fn proven(&self, failure_time: Duration, now: Moment) -> u32 {
        let (trials, opened) = self.trials;
        if now >= opened.plus(proof(failure_time)) { trials } else { 0 }
    }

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

/// A stream this long is a subscription, which says nothing about how long answers take.
pub(super) fn is_endless(age: Span) -> bool {
    age.duration() > MAX_AGE
}

fn proof(failure_time: Duration) -> Duration {
    failure_time.saturating_mul(3).max(SHORTEST_PROOF)
}

impl Machine {
    /// A call has answered with a stream. Returns whether that is expected to end.
    pub(crate) fn open_stream(&mut self, ticket: &mut Ticket, shape: Shape, now: Moment) -> bool {
        ticket.flow = Some(Flow { shape, reader: Reader::Unknown });
        let took = now.since(ticket.stamp);
        self.streams.opening = Some(Span::new(
            self.streams.opening.map_or(took, |it| it.duration() * 7 / 8 + took / 8),
        ));
        if ticket.generation != self.generation {
            return shape == Shape::Bounded;
        }
        if self.phase.is_tripped() {
            let (trials, opened) = self.streams.trials;
            if !self.streams.must_end {
                self.streams.trials = (trials + 1, opened.min(now));
            }
            return shape == Shape::Bounded || self.streams.must_end;
        }
        if self.config.adaptive() && self.streams.spend(shape) {
            if !ticket.is_watched {
                self.watch(ticket, now);
            }
            self.streams.last_watched = self.streams.last_watched.max(ticket.stamp);
            ticket.flow = Some(Flow { shape, reader: Reader::Waiting });
            self.note_reader(ticket, true);
            return true;
        }
        self.unwatch(ticket);
        self.failures.note_healthy();
        self.take_as_sound(ticket, now);
        shape == Shape::Bounded
    }

    /// The reader has begun to wait, or has been given an item. A stream that yields although it is
    /// overdue is longer than most, and is not watched any more.
    pub(crate) fn follow_stream(&mut self, ticket: &mut Ticket, is_waiting: bool, now: Moment) {
        self.note_reader(ticket, !is_waiting);
        let age = now.span_since(ticket.stamp);
        let proof =
            if self.admits_every_call() { Duration::ZERO } else { proof(self.failure_time.get()) };
        if !is_waiting
            && age >= self.silence.limit
            && age.duration() >= proof
            && ticket.generation == self.generation
        {
            self.unwatch(ticket);
            self.failures.note_healthy();
            self.streams.outgrown = self.streams.outgrown.saturating_add(1);
            if !self.streams.must_end || self.streams.outgrown >= OUTGROWN_TO_PASS {
                self.take_as_sound(ticket, now);
            }
        }
    }

    /// Comes first at the end of a stream. Returns how long it lasted.
    pub(super) fn end_stream(&mut self, mut ticket: Ticket, outcome: Outcome, now: Moment) -> Span {
        self.note_reader(&mut ticket, false);
        let age = now.span_since(ticket.stamp);
        let has_ended_well =
            matches!(outcome, Outcome::Success | Outcome::Finished) && !is_endless(age);
        if let Some(Flow { shape, reader }) = ticket.flow.filter(|_| ticket.role != Role::Spared) {
            let refund = ticket.is_watched && reader != Reader::Unknown;
            self.streams.earn(shape, if has_ended_well { 2 } else { refund.into() }, &self.config);
        }
        if ticket.generation == self.generation {
            let is_left = matches!(outcome, Outcome::Left | Outcome::Finished | Outcome::Dropped);
            match self.streams.trials {
                (0 | 1, _) if self.phase.is_tripped() => self.streams.trials = Streams::NEW.trials,
                (trials, _) if self.phase.is_tripped() => self.streams.trials = (trials - 1, now),
                _ if is_left && ticket.is_watched => self.failures.note_healthy(),
                _ if !is_left && !ticket.is_watched => self.failures.take_back_healthy(),
                _ => {}
            }
        }
        age
    }

    fn note_reader(&mut self, ticket: &mut Ticket, is_away: bool) {
        let (from, to, change) = match is_away {
            true => (Reader::Waiting, Reader::Away, 1),
            false => (Reader::Away, Reader::Waiting, -1),
        };
        let is_current = ticket.generation == self.generation && ticket.is_watched;
        if let Some(flow) = ticket.flow.as_mut().filter(|it| is_current && it.reader == from) {
            (flow.reader, self.streams.unread) =
                (to, self.streams.unread.saturating_add_signed(change));
        }
    }

    pub(crate) fn unwatch(&mut self, ticket: &mut Ticket) {
        self.note_reader(ticket, false);
        if std::mem::take(&mut ticket.is_watched) {
            self.running.remove(ticket.stamp);
        }
    }

    /// A recovery cannot wait for the end of a stream that may have none.
    fn take_as_sound(&mut self, ticket: &Ticket, now: Moment) {
        if ticket.generation == self.generation && !self.admits_every_call() {
            self.count(Sample::GOOD, false, now, now);
        }
    }
}
