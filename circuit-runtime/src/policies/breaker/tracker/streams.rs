//! Which streams are watched for a hang.
//!
//! A subscription that is quiet for hours looks just like an answer that has hung. So a stream of
//! unknown length is watched only on credit, which streams of its shape earn by ending well.

use std::time::Duration;

use super::Tracker;
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::breaker::{Shape, Ticket};

/// The credit that a stream earns by ending well. A watched stream that ends badly only gives back the one credit
/// that it took.
const EARNED: u32 = 2;
/// A trial stream that need not end passes after three times as long as failures take, or after this.
const SHORTEST_TRIAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Streams {
    /// How many more streams to watch, of each shape but `Bounded`. Those are always watched.
    credit: [u32; 2],
    /// A moving mean of how long streams take to open.
    opening: Option<Span>,
    /// When the newest watched stream began.
    last_watched: Moment,
}

impl Tracker {
    pub(crate) fn open_stream(&mut self, ticket: &mut Ticket, shape: Shape, now: Moment) {
        let took = now.since(ticket.stamp);
        let mean = self.streams.opening.map_or(took, |it| it.duration() * 7 / 8 + took / 8);
        self.streams.opening = Some(Span::new(mean));
        if !ticket.role.is_unseen() && !ticket.hides_a_failure {
            self.successes.note_success(ticket.stamp, now);
        }
        ticket.shape = Some(shape);
    }

    /// Takes the credit to watch one stream, if there is any.
    pub(crate) fn spend_on_watching(&mut self, shape: Shape) -> bool {
        let Some(credit) = self.streams.credit.get_mut(shape as usize) else { return true };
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
        if let Some(credit) = self.streams.credit.get_mut(shape as usize) {
            *credit = credit.saturating_add(more).min(config.min_calls().saturating_mul(7) / 4);
        }
    }

    /// Watches a stream of this generation, whose reader has yet to ask for an item.
    pub(crate) fn watch_stream(&mut self, ticket: &mut Ticket, now: Moment) {
        if !ticket.is_watched {
            ticket.stamp = self.running.stamp(now);
            self.watch(ticket);
        }
        self.streams.last_watched = self.streams.last_watched.max(ticket.stamp);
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

    /// Whether a watched stream is among the calls that have had no answer.
    pub(crate) fn has_silent_streams(&self) -> bool {
        self.streams.last_watched > self.silence.heard()
    }

    /// How long a trial stream that need not end has to stay open.
    pub(crate) fn stream_passes_after(&self) -> Span {
        self.failure_time.outlived_after(SHORTEST_TRIAL)
    }

    /// Whether the client's own timeout may have cut off a healthy answer (rule 13). That is so if the call's `age`
    /// is under the usual time. But a stream lasts far longer than it keeps its reader waiting, so once streams
    /// have been seen, the reader must also have `waited` only briefly compared with how long they take to open.
    pub(crate) fn was_cut_short(&self, waited: Span, age: Span) -> bool {
        let is_brief = |usual: Span| waited < usual.times(2).max(Span::new(SHORTEST_TRIAL));
        Some(age) < self.usual.time() && self.streams.opening.is_none_or(is_brief)
    }
}
