//! Whether the breaker lets a call through, and as what.

use std::time::Duration;

use super::down::Down;
use super::pace::Cost;
use super::phase::Phase;
use super::readings::MOST_TRIALS_IN_A_PAUSE;
use super::rush::{Rush, UNKNOWN_TIME};
use super::{Machine, Role, Ticket};
use crate::base::error::Refusal;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::policies::caps;

impl Machine {
    #[inline]
    pub(crate) fn admits_every_call(&self) -> bool {
        matches!(self.phase, Phase::Closed(_) | Phase::Bypassed) && self.recovery.ramp().is_none()
    }

    /// Whether the breaker really refuses some calls: it is open, half-open or ramping, and does not only observe.
    pub(crate) fn holds_calls_back(&self) -> bool {
        !self.admits_every_call() && !self.is_observing
    }

    /// Admits a low-priority call while the breaker holds no calls back. The ticket gets a past generation, so that
    /// the call's outcome does not count.
    pub(crate) fn admit_in_the_background(&mut self, now: Moment) -> Ticket {
        let (generation, stamp) = (self.generation.wrapping_sub(1), self.calls.begin(None, now));
        Ticket { generation, role: Role::Background, stamp, ..Ticket::default() }
    }

    /// A stamp for a call whose ticket has none, as the rules are not to see it.
    pub(crate) fn stamp(&mut self, now: Moment) -> Moment {
        self.calls.begin(None, now)
    }

    /// Opens the breaker if its calls hang. This runs only before an admission, because only new calls show that
    /// the process is running and the old calls are being polled.
    #[inline]
    pub(crate) fn look_for_a_hang(&mut self, now: Moment) {
        if let Phase::Closed(_) = self.phase
            && let Some(reason) = self.calls.find_a_hang(&self.config, now)
            && self.rules.watches_calls
        {
            self.open(reason, now);
        }
    }

    /// Why it would refuse a call, if it would.
    #[inline]
    pub(crate) fn refusal(&self, role: Role, now: Moment) -> Option<Refusal> {
        let refuses = self.holds_calls_back() && self.refuses(role, now);
        refuses.then(|| match &self.phase {
            Phase::ForcedOpen => Refusal::Open(None),
            Phase::Down(down) => Refusal::Open(match down.open_until() {
                Some(until) => now.until(until),
                None => Some(self.next_chance(down.next_trial(), now)),
            }),
            Phase::Closed(_) | Phase::Bypassed => {
                let next_trial = self.recovery.ramp().map_or(now, |ramp| ramp.next_trial());
                Refusal::Ramp(self.next_chance(next_trial, now))
            }
        })
    }

    #[inline(never)]
    fn refuses(&self, role: Role, now: Moment) -> bool {
        match (role, self.recovery.ramp()) {
            (Role::Borrower, _) => self.phase.state().refuses_all(),
            (Role::Retry, Some(ramp)) => !ramp.is_calm(self.calls.failure_time(), now),
            (Role::Retry, None) => !self.admits_every_call(),
            (Role::First | Role::Shadow | Role::Background, _) => self.room_by_rules(now) == 0,
        }
    }

    /// How many first attempts it would admit now.
    pub(crate) fn room(&self, now: Moment) -> u32 {
        if self.is_observing { u32::MAX } else { self.room_by_rules(now) }
    }

    fn room_by_rules(&self, now: Moment) -> u32 {
        match (&self.phase, self.recovery.ramp()) {
            (Phase::ForcedOpen, _) => 0,
            (Phase::Down(down), _) => down.room(&self.config, now),
            (_, Some(ramp)) => ramp.room(self.calls.running().calls(), now),
            (_, None) => u32::MAX,
        }
    }

    /// How long a call that is refused during a recovery should wait before it asks again. That is until the next
    /// trial is due, or until the latest call has outlived the failures or is overdue. An answer can make room
    /// sooner.
    fn next_chance(&self, next_trial: Moment, now: Moment) -> Span {
        let (latest, overdue) = (self.calls.running().latest(), self.calls.overdue_after());
        let outlived = self.outlives_failures_after().unwrap_or(overdue);
        let moments = [latest.after(outlived), latest.after(overdue), next_trial];
        moments.into_iter().filter_map(|it| now.until(it)).min().unwrap_or(overdue)
    }

    /// A call is about to be refused for what [`Self::refusal`] said. Returns whether it is to be a trial instead,
    /// in which case it may be admitted. `is_sampled` says that calls like it are refused unseen while the breaker is
    /// open, apart from one in [`Self::sample_size`].
    pub(crate) fn appeal(&mut self, role: Role, is_sampled: bool, now: Moment) -> bool {
        if role == Role::Retry {
            return false;
        }
        let calls = if is_sampled && self.open_until().is_some() { self.sample_size() } else { 1 };
        if let Some(down) = self.phase.down_mut() {
            down.note_calls(calls, now);
        }
        if let Some(rush) = self.rush_mut() {
            rush.count(calls, now);
        }
        if self.takes_a_further_trial(calls, now) {
            return true;
        }
        if let Some(down) = self.phase.down_mut() {
            down.trials_mut().note_refusal(now);
        } else if let Some(ramp) = self.recovery.ramp_mut() {
            ramp.note_refusal(now);
        }
        false
    }

    /// Whether a call is admitted although no trial is due: every call after an idle time (rule 20), and otherwise
    /// one that is drawn at random (rule 21) or counted out (rule 31).
    fn takes_a_further_trial(&mut self, calls: u32, now: Moment) -> bool {
        let Some(down) = self.self_paced_outage() else {
            return false;
        };
        let failed_trials = self.journal.failed_trials();
        let has_failed = failed_trials > 0 || self.calls.has_overdue_calls(now);
        // The server's word is evidence too, until so many trials have failed that it may mean only some callers.
        let is_paused = (down.pause().is_some() || down.is_rate_limited())
            && failed_trials < MOST_TRIALS_IN_A_PAUSE;
        let is_quick = self.calls.are_failures_quick(now) && !down.trials().break_answers();
        let is_trying = self.calls.running().between(down.began(), Moment::NEVER) > 0;
        let may_count = !is_paused && !is_trying && !down.trials().break_answers();
        down.takes_a_fresh_look()
            || has_failed && !is_paused && down.draws_one_of(calls, is_quick)
            || may_count && self.rush_mut().is_some_and(Rush::takes_a_trial)
    }

    /// Begins to watch for a rush, as the breaker opens for `reason`. While no call has succeeded, failures give the
    /// usual time.
    pub(super) fn watch_for_a_rush(&self, reason: Reason) -> Rush {
        let (failure_time, times) = (self.calls.failure_time(), || self.calls.recent_times());
        // A few slow calls among many quick ones take most of a loop's time.
        let mean = times().map(Span::duration).sum::<Duration>() / times().count().max(1) as u32;
        let usual = match self.calls.usual_time() {
            Some(usual) => usual.duration().max(mean),
            None if !self.was_failure_real => Duration::ZERO,
            None if reason.involves_timeouts() => UNKNOWN_TIME,
            None => failure_time,
        };
        Rush::watch(self.calls.running().calls() + 1, usual, failure_time)
    }

    pub(super) fn rush_mut(&mut self) -> Option<&mut Rush> {
        let in_a_ramp = self.recovery.ramp_mut().map(|it| &mut it.rush);
        let rush = self.phase.down_mut().map(|it| &mut it.rush).or(in_a_ramp);
        rush.filter(|_| self.rules.sets_own_pace)
    }

    /// Until when to hold a call that it would refuse, and that has been `held_since` then if it has.
    ///
    /// A rush holds it once. It is also held for a trial that has outlasted the quick failures, and so will probably
    /// succeed.
    pub(crate) fn hold_until(&mut self, held_since: Option<Moment>, now: Moment) -> Option<Moment> {
        let rush = *self.rush_mut()?;
        let until = now.plus(rush.hold.unwrap_or(UNKNOWN_TIME));
        let awaits_a_trial = self.is_down()
            && rush.has_counted_a_trial()
            && self.calls.running().calls() > 0
            && self.calls.are_failures_quick(now)
            && now.since(self.calls.running().oldest()) >= 2 * self.calls.failure_time()
            && until <= held_since.unwrap_or(now).plus(caps::HOLD);
        (rush.is_on() && held_since.is_none() || awaits_a_trial).then_some(until)
    }

    /// Whether it is open or half-open, and yet would refuse no call, as it knows nothing recent.
    pub(crate) fn lacks_evidence(&self, now: Moment) -> bool {
        self.self_paced_outage().is_some_and(|it| it.takes_a_fresh_look() || it.is_idle(now))
    }

    /// While it is open, it has to hear of one in this many of the calls that it refuses. With `u32::MAX` it need
    /// hear of none.
    pub(crate) fn sample_size(&self) -> u32 {
        let size = |down: &Down| if down.rush.is_on() { 1 } else { down.draws().sample_size() };
        self.self_paced_outage().map_or(u32::MAX, size)
    }

    /// A call waits, or would wait, for what [`Self::refusal`] said, so trials or a ramp are still needed.
    pub(crate) fn note_demand(&mut self, now: Moment) {
        if let Some(down) = self.phase.down_mut() {
            down.note_waiter();
        } else if let Some(ramp) = self.recovery.ramp_mut() {
            ramp.note_demand(now);
        }
    }

    /// Whether `ready()` has let a caller past the full ramp, and no new call has come since.
    pub(crate) fn awaits_a_call(&self) -> bool {
        self.recovery.ramp().is_some_and(|ramp| ramp.awaits_a_call())
    }

    /// Sets what [`Self::awaits_a_call`] says, if there is a ramp.
    pub(crate) fn await_a_call(&mut self, awaits: bool) {
        if let Some(ramp) = self.recovery.ramp_mut() {
            ramp.await_a_call(awaits);
        }
    }

    /// Admits a call that [`Self::refusal`] or [`Self::appeal`] has just let through, and that may run for `timeout`.
    #[inline(always)]
    pub(crate) fn admit(&mut self, role: Role, timeout: Option<Span>, now: Moment) -> Ticket {
        if self.is_observing && self.refuses(role, now) && !self.appeal(role, false, now) {
            // The breaker would have refused this call. The ticket gets a past generation, so that the rules see
            // only the outcomes that they would see if the breaker did refuse calls.
            let generation = self.generation.wrapping_sub(1);
            return Ticket { generation, role: Role::Shadow, ..Ticket::default() };
        }
        let is_recovering = !self.admits_every_call();
        if is_recovering {
            self.prepare_for_a_trial(now);
        }
        let (generation, stamp) = (self.generation, self.calls.begin(timeout, now));
        let is_trial = is_recovering && self.phase.state() == State::HalfOpen;
        let mut ticket = Ticket { generation, role, is_trial, stamp, ..Ticket::default() };
        // A borrower needs no watching: the attempt around it is watched, and hangs whenever it does.
        if role == Role::First {
            if is_recovering {
                self.admit_during_a_recovery(stamp, now);
            }
            if self.rules.watches_calls {
                self.calls.watch(&mut ticket);
            }
        }
        ticket
    }

    /// A trial that was drawn finds the breaker open, and one after an idle time finds what it knows out of date.
    #[inline(never)]
    fn prepare_for_a_trial(&mut self, now: Moment) {
        let Some(down) = self.phase.down_mut() else { return };
        if self.rules.sets_own_pace && down.is_idle(now) {
            down.take_a_fresh_look(now);
            self.calls.forget_running_calls();
        }
        if down.state() == State::Open {
            down.half_open();
            self.note_stage(State::Open, Reason::Drawn, now);
        }
    }

    #[inline(never)]
    fn admit_during_a_recovery(&mut self, stamp: Moment, now: Moment) {
        let (config, cost) = (&*self.config, self.cost_of_a_trial(now));
        if let Some(down) = self.phase.down_mut() {
            down.admit(config, stamp, now.after(self.calls.overdue_after()));
            if !self.rules.overlaps_trials {
                down.wait_for_this_round(config, now);
            } else if now >= down.next_trial() {
                down.wait_longer(config, cost, now);
            }
        } else if let Some(ramp) = self.recovery.ramp_mut() {
            ramp.admit(self.calls.running().calls(), config, cost, now);
        }
    }

    pub(super) fn cost_of_a_trial(&self, now: Moment) -> Cost {
        Cost {
            holds_for: self.calls.time_held(now),
            // For a server that has failed under load, the usual number of calls is too many.
            usual_workers: if self.recovery.is_overloaded() {
                0.0
            } else {
                self.calls.usual_workers()
            },
            breaks_an_answer: self.phase.down().is_some_and(|it| it.trials().break_answers()),
        }
    }
}
