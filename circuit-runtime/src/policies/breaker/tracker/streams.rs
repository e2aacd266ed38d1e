//! Which streams are watched for a hang.
//!
//! A subscription that is quiet for hours looks just like an answer that has hung. So a stream of
//! unknown length is watched only on credit, which streams of its shape earn by ending well.

use std::time::Duration;

use super::Tracker;
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::breaker::{Shape, Ticket};
use crate::policies::{caps, measure};

/// The credit that a stream earns by ending well. A watched stream that ends badly only gives back the one credit
/// that it took.
const EARNED: u32 = 2;
/// A trial stream that need not end passes after three times as long as failures take, or after this.
const SHORTEST_TRIAL: Duration = Duration::from_secs(1);
/// A stream that is cut sooner than this has broken, however short answers usually are.
const SHORTEST_SERVICE: Duration = Duration::from_secs(10);
/// The same while no call has ever ended well, so that all streams may be subscriptions.
const FIRST_SERVICE: Duration = Duration::from_secs(3);
/// Streams that are cut within this time of each other have met one reset.
const ONE_RESET: Duration = Duration::from_millis(20);
/// After this many calls in a row have failed without opening a stream, the trouble is evidently in the opening.
const UNOPENED: u8 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Streams {
    /// How many more streams to watch, of each shape but `Bounded`. Those are always watched.
    credit: [u32; 2],
    /// A moving mean of how long streams take to open.
    opening: Option<Span>,
    /// When the newest watched stream began.
    last_watched: Moment,
    /// When the newest watched stream began that has failed when it was overdue, or whose reader has given up.
    last_abandoned: Moment,
    /// When a stream was last cut that counted as a failure.
    last_cut: Moment,
    /// How many of the latest failures in a row opened no stream.
    unopened: u8,
}

impl Tracker {
    fn streams(&self) -> Streams {
        self.streams.as_deref().copied().unwrap_or_default()
    }

    fn streams_mut(&mut self) -> &mut Streams {
        self.streams.get_or_insert_default()
    }

    pub(crate) fn open_stream(&mut self, ticket: &mut Ticket, shape: Shape, now: Moment) {
        // If calls failed before the first stream ever opened, their trouble was in the opening.
        self.streams
            .get_or_insert_with(|| Box::new(Streams { unopened: UNOPENED, ..Streams::default() }));
        let took = now.span_since(ticket.stamp).min(Span::new(caps::ANSWER));
        self.streams_mut().opening = Some(measure::mix(self.streams().opening, took, 8));
        if !ticket.role.is_unseen() && !ticket.hides_a_failure {
            self.successes.note_success(ticket.stamp, now);
        }
        ticket.shape = Some(shape);
    }

    /// Takes the credit to watch one stream, if there is any.
    pub(crate) fn spend_on_watching(&mut self, shape: Shape) -> bool {
        let Some(credit) = self.streams_mut().credit.get_mut(shape as usize) else { return true };
        std::mem::replace(credit, credit.saturating_sub(1)) > 0
    }

    /// Adds the credit for a stream that has ended. The credit is capped between `min_calls`, which is enough
    /// watched streams to show a hang, and twice that, at which quiet subscriptions could be taken for stuck calls.
    pub(crate) fn earn_for_watching(
        &mut self,
        ticket: &Ticket,
        shape: Shape,
        has_ended_well: bool,
        config: &Config,
    ) {
        let more =
            if has_ended_well { EARNED } else { (ticket.is_watched && !ticket.is_trial).into() };
        if let Some(credit) = self.streams_mut().credit.get_mut(shape as usize) {
            *credit = credit.saturating_add(more).min(config.min_calls().saturating_mul(7) / 4);
        }
    }

    /// Watches a stream of this generation, whose reader has yet to ask for an item.
    pub(crate) fn watch_stream(&mut self, ticket: &mut Ticket, now: Moment) {
        if !ticket.is_watched {
            ticket.stamp = self.running.stamp(now);
            self.watch(ticket);
        }
        self.streams_mut().last_watched = self.streams().last_watched.max(ticket.stamp);
        self.note_reader(ticket, true, true);
    }

    /// A stream whose reader `is_away` keeps nobody waiting, so its silence is no sign of a hang.
    pub(crate) fn note_reader(&mut self, ticket: &mut Ticket, is_away: bool, is_current: bool) {
        let was_away = std::mem::replace(&mut ticket.is_unread, is_away);
        if is_current {
            self.running.note_unread(i32::from(is_away) - i32::from(was_away));
        }
    }

    pub(crate) fn unwatch(&mut self, ticket: &mut Ticket, is_current: bool) {
        if ticket.is_watched {
            self.note_reader(ticket, false, is_current);
            self.end(ticket);
            ticket.is_watched = false;
        }
    }

    /// Follows any failure. `was_silent` says that it adds to the silence.
    pub(super) fn note_stream_failure(&mut self, ticket: &Ticket, was_silent: bool) {
        let Some(streams) = &mut self.streams else { return };
        streams.unopened =
            if ticket.shape.is_some() { 0 } else { streams.unopened.saturating_add(1) };
        if ticket.shape.is_some() && ticket.is_watched && was_silent {
            streams.last_abandoned = streams.last_abandoned.max(ticket.stamp);
        }
    }

    /// Whether a watched stream is among the calls that are late and have had no answer.
    pub(crate) fn has_silent_streams(&self, now: Moment) -> bool {
        let (heard, overdue) = (self.silence.heard(), now.minus(self.hung_after().duration()));
        self.streams().last_abandoned > heard
            || self.running.between(heard, self.streams().last_watched.min(overdue)) > 0
    }

    /// Whether a stream of unknown length that is cut at this `age` counts as a failure. It does not if it has served
    /// its reader. And of the streams that one reset cuts, only the first counts.
    pub(crate) fn counts_a_cut(&mut self, age: Span, now: Moment) -> bool {
        let is_same_reset =
            age >= Span::new(SHORTEST_TRIAL) && now < self.streams().last_cut.plus(ONE_RESET);
        let has_served = age >= self.longer_than_an_answer().min(Span::new(caps::BREAKING));
        let counts = !has_served && !is_same_reset;
        if counts {
            self.streams_mut().last_cut = now;
        }
        counts
    }

    /// How long a trial stream that need not end has to stay open. A late cut would not count, but a timeout does at
    /// any age. So a stream that `may_time_out` has to outlive the failures, however long they take.
    pub(crate) fn stream_passes_after(&self, may_time_out: bool) -> Span {
        if self.streams().unopened >= UNOPENED {
            return Span::new(SHORTEST_TRIAL);
        }
        let outlived = self.failure_time.outlived_after(SHORTEST_TRIAL);
        if may_time_out { outlived } else { outlived.min(self.longer_than_an_answer()) }
    }

    /// The age at which a stream has lasted longer than answers do.
    fn longer_than_an_answer(&self) -> Span {
        let known = self.usual.time().map(|_| self.usual.longer_than_most());
        known.map_or(Span::new(FIRST_SERVICE), |it| it.max(Span::new(SHORTEST_SERVICE)))
    }

    /// Whether the client's own timeout may have cut off a healthy answer (rule 13). That is so if the call's `age`
    /// is under the usual time. But a stream lasts far longer than it keeps its reader waiting, so once streams
    /// have been seen, the reader must also have `waited` only briefly compared with how long they take to open.
    pub(crate) fn was_cut_short(&self, waited: Span, age: Span) -> bool {
        let is_brief = |usual: Span| waited < usual.times(2).max(Span::new(SHORTEST_TRIAL));
        Some(age) < self.usual.time() && self.streams().opening.is_none_or(is_brief)
    }
}
