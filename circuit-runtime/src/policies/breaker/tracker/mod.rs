//! Tracks calls: how long they usually take, which are running, and whether those hang.

mod drops;
mod failure_time;
mod silence;
mod streams;
mod usual;

use std::time::Duration;

use super::ticket::Ticket;
use crate::base::reason::Reason;
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::caps;
use crate::policies::measure::{Running, SAME_TIME, Successes};
use drops::OverdueDrops;
use failure_time::{FailureTime, SHORTEST_LIFE};
use silence::Silence;
use streams::Streams;
pub(super) use usual::FIRST_LIMIT;
use usual::{SHORTEST_LIMIT, Usual};

/// A failure that is quicker than this is never a slow failure, however quick answers are. It wastes too little of
/// its caller's time.
const SHORTEST_SLOW_FAILURE: Duration = Duration::from_millis(250);

/// The fields that every call writes lie together, from the end of `usual` to the start of `running`.
/// Each cache line that they span has to move between cores while the lock is held.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Tracker {
    drops: OverdueDrops,
    /// Only a breaker that has had a stream has this.
    streams: Option<Box<Streams>>,
    failure_time: FailureTime,
    usual: Usual,
    successes: Successes,
    silence: Silence,
    running: Running,
}

/// Questions.
impl Tracker {
    pub(super) fn new() -> Self {
        let usual = Usual::default();
        Self {
            drops: OverdueDrops::default(),
            streams: None,
            failure_time: FailureTime::default(),
            successes: Successes::default(),
            silence: Silence::new(Moment::LONG_AGO, usual.overdue_after()),
            running: Running::default(),
            usual,
        }
    }

    #[inline]
    pub(super) fn running(&self) -> &Running {
        &self.running
    }

    /// The 75th percentile of the latest successes.
    #[inline]
    pub(super) fn usual_time(&self) -> Option<Span> {
        self.usual.time()
    }

    pub(super) fn recent_times(&self) -> impl Iterator<Item = Span> {
        self.usual.recent()
    }

    pub(super) fn successes(&self) -> &Successes {
        &self.successes
    }

    /// The time that few successes take longer than.
    pub(super) fn tail_time(&self) -> Option<Span> {
        self.usual.tail()
    }

    /// The age at which a call is overdue, by everything that is known. Trials are held to this.
    pub(super) fn overdue_after(&self) -> Span {
        self.usual.overdue_after()
    }

    /// [`Self::overdue_after`] as it stood at the newest answer. A hang is judged by this.
    #[inline]
    pub(super) fn hung_after(&self) -> Span {
        self.silence.limit()
    }

    /// About how long the latest failures took.
    pub(super) fn failure_time(&self) -> Duration {
        self.failure_time.get()
    }

    /// The age at which a running call has outlived the failures, if answers take far longer than that.
    /// `answers_are_slow` says to assume so while no success is known.
    pub(super) fn outlives_failures_after(&self, answers_are_slow: bool) -> Option<Span> {
        let assumed = answers_are_slow.then_some(Span::new(Duration::MAX));
        self.failure_time.sign_of_life(self.usual.time().or(assumed))
    }

    /// How long a call of an outage holds its caller: as long as failures take, or as the oldest call has run.
    pub(super) fn time_held(&self, now: Moment) -> Duration {
        self.failure_time().max(now.since(self.running.oldest())).min(caps::FAILURE)
    }

    /// Whether the newest calls of an outage fail without keeping their callers waiting.
    pub(super) fn are_failures_quick(&self, now: Moment) -> bool {
        let long_ago = now.minus(self.quick_failure());
        self.failure_time.quick_since().is_some_and(|it| self.running.between(it, long_ago) == 0)
    }

    /// The longest that a failure can take and still be quick.
    fn quick_failure(&self) -> Duration {
        let long = self.usual.time().map(|_| self.usual.longer_than_most().duration());
        long.unwrap_or(SHORTEST_LIMIT).max(SHORTEST_SLOW_FAILURE)
    }

    pub(super) fn has_overdue_calls(&self, now: Moment) -> bool {
        self.running.older_than(self.overdue_after(), now) > 0
    }

    /// About how many calls are in flight while the dependency is well, or zero if that is not known.
    pub(super) fn usual_workers(&self) -> f32 {
        let known = self.usual.time().zip(self.successes.usual_gap());
        known.map_or(0.0, |(time, gap)| time.roughly() / gap)
    }

    /// Whether calls go on failing, and none has succeeded for far longer than usual. Errors often come before
    /// answers do. So until it is overdue, a call may be the next success if it ran beside the first failure, or has
    /// outlived the failures.
    pub(super) fn have_successes_stopped(&self, now: Moment) -> bool {
        self.successes.stopped(now).is_some_and(|first_failure| {
            let overdue = now.minus(self.hung_after().duration());
            let outlived = now.minus(self.failure_time.outlived_after(SHORTEST_LIFE).duration());
            let from = first_failure.start.minus(SAME_TIME).max(overdue);
            self.running.between(from, outlived.max(first_failure.end)) == 0
        })
    }

    /// Whether a failure after `age` kept its caller waiting for much longer than answers do. If answers
    /// `have_slowed` in a queue, they take nearly as long as the client's timeout. A failure is then slow as soon
    /// as it takes the usual time, or timeouts would pass for ordinary errors.
    pub(super) fn is_slow_failure(&self, age: Span, have_slowed: bool) -> bool {
        let long = self.usual.longer_than_most().min(self.hung_after());
        let long = self.usual.time().filter(|_| have_slowed).unwrap_or(long);
        age >= long.max(Span::new(SHORTEST_SLOW_FAILURE))
    }

    #[inline]
    pub(super) fn may_have_overdue_calls(&self, now: Moment) -> bool {
        now >= self.running.oldest().after(self.silence.limit())
    }

    /// A moment before which no call that is running, or begins from `now` on, can be overdue.
    pub(super) fn none_overdue_until(&self, now: Moment) -> Moment {
        self.running.oldest().min(now).plus(SHORTEST_LIMIT)
    }

    /// The call's number, if it is watched and was overdue when it ended.
    pub(super) fn number_if_overdue(&self, ticket: &Ticket, now: Moment) -> Option<u32> {
        let is_overdue = now.plus(SAME_TIME) >= ticket.stamp.after(self.silence.limit());
        (ticket.is_watched && is_overdue).then_some(ticket.number)
    }

    /// Whether the call began after every call that has been answered.
    #[inline]
    pub(super) fn is_newest(&self, ticket: &Ticket) -> bool {
        ticket.stamp > self.silence.heard()
    }
}

/// Events.
impl Tracker {
    /// The reason to open, if calls hang. Each use counts as a new call that confirms the suspicion.
    #[inline]
    pub(super) fn find_a_hang(&mut self, config: &Config, now: Moment) -> Option<Reason> {
        self.silence.check(&self.running, config, now)
    }

    /// A call begins, which may run for as long as `timeout`. Returns its stamp.
    #[inline]
    pub(super) fn begin(&mut self, timeout: Option<Span>, now: Moment) -> Moment {
        // Until enough is known, a call may take as long as its function says.
        if let Some(timeout) = timeout
            && self.usual.allow_for(timeout)
        {
            self.silence.set_limit(timeout);
        }
        self.running.stamp(now)
    }

    #[inline]
    pub(super) fn watch(&mut self, ticket: &mut Ticket) {
        debug_assert!(!ticket.is_watched);
        ticket.number = self.running.add(ticket.stamp);
        ticket.is_watched = true;
    }

    #[inline]
    pub(super) fn end(&mut self, ticket: &Ticket) {
        if ticket.is_watched {
            self.running.remove(ticket.stamp);
        }
    }

    /// Learns how long a success `took`. Returns how long after the last answered call this one began.
    #[inline]
    pub(super) fn learn(&mut self, ticket: &Ticket, took: Span, now: Moment) -> Span {
        self.usual.learn(took, now);
        ticket.stamp.span_since(self.silence.heard())
    }

    /// A call has been answered, with a success or an ignored error.
    #[inline]
    pub(super) fn hear(
        &mut self,
        ticket: &Ticket,
        is_success: bool,
        is_current: bool,
        now: Moment,
    ) {
        if is_success && !ticket.hides_a_failure {
            self.successes.note_success(ticket.stamp, now);
        }
        if self.is_newest(ticket) {
            self.silence.answer(ticket.stamp, self.usual.overdue_after());
        }
        if is_current && !ticket.is_watched {
            self.running.note_ended();
        }
    }

    /// Learns from an attempt that its hedge has beaten. The attempt would have taken longer than its `age`, so it
    /// counts as taking that or the usual time, whichever is longer.
    pub(super) fn learn_from_a_lost_race(&mut self, age: Span, now: Moment) {
        self.usual.learn(age.max(self.usual.time().unwrap_or(age)), now);
    }

    /// A call that was taken for hung has succeeded after this long, and `owed` more have to follow it. They began
    /// between it and when the breaker `opened`, so they get as long again as that.
    pub(super) fn learn_from_a_mistake(
        &mut self,
        took: Span,
        owed: u32,
        opened: Moment,
        now: Moment,
    ) {
        let spread = opened.span_since(now.minus(took.duration())).max(self.hung_after());
        self.usual.learn_from_mistake(took, owed, now.after(spread), now);
    }

    pub(super) fn note_stale_answer(&mut self) {
        self.usual.note_late_answer();
    }

    /// Holds calls to the old limit again, if the late answer that closed the breaker was only the first out of a
    /// queue. That shows when the others do not follow it, or one of them has `failed_at` a greater age.
    pub(super) fn review_a_mistake(&mut self, failed_at: Option<Span>, now: Moment) {
        if self.usual.take_back_a_mistake(failed_at, now) {
            self.silence.set_limit(self.usual.overdue_after());
        }
    }

    /// A call has failed after this long, among others that succeed.
    pub(super) fn average_failure_time(&mut self, age: Span) {
        self.failure_time.mix(age.min(self.silence.stuck_after()));
    }

    /// A call of an outage has failed, or hung, for this long. The quickest failures open the breaker,
    /// but a trial has to outlive the slowest.
    pub(super) fn raise_failure_time(&mut self, age: Span) {
        self.failure_time.raise(age.min(self.silence.stuck_after()));
    }

    /// A running call that is overdue is as bad as a failure that took that long.
    pub(super) fn take_overdue_calls_for_failures(&mut self, now: Moment) {
        if self.has_overdue_calls(now) {
            self.failure_time.raise(self.overdue_after());
        }
    }

    pub(super) fn forget_failure_time(&mut self) {
        self.failure_time = FailureTime::default();
    }

    /// A call has ended with no answer. It adds to the silence if it was overdue, or its caller `gave_up`.
    pub(super) fn note_unanswered(&mut self, ticket: &Ticket, age: Span, gave_up: bool) {
        self.note_stream_failure(ticket, gave_up || age >= self.silence.limit());
        self.failure_time.note_speed(ticket.stamp, age.duration() < self.quick_failure());
        self.successes.note_failure(ticket.stamp, ticket.stamp.after(age));
        if ticket.is_watched && (gave_up || age >= self.silence.limit()) {
            self.silence.give_up(ticket.stamp);
        }
    }

    /// Forgets the signs of a hang, which have grown too old.
    pub(super) fn forget_silence(&mut self) {
        self.silence = Silence::new(self.silence.heard(), self.silence.limit());
    }

    /// Stops watching calls that have run for so long that they are no more evidence. Returns how many.
    pub(super) fn forget_stuck_calls(&mut self, now: Moment) -> u32 {
        self.running.forget(self.silence.horizon(now))
    }

    /// Forgets the calls from before an idle time, and how long those took to fail.
    pub(super) fn forget_running_calls(&mut self) {
        self.running.forget(Moment::NEVER);
        self.forget_failure_time();
    }

    /// The calls of earlier generations are watched no longer. Outside an outage, the silence ends too.
    pub(super) fn start_generation(&mut self, is_down: bool) {
        self.running.forget(Moment::NEVER);
        self.successes.interrupt();
        if !is_down {
            self.silence = Silence::new(self.running.latest(), self.usual.overdue_after());
        }
    }
}
