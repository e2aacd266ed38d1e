//! The breaker: its states, and the rules that move it between them.
//!
//! ```text
//!                    failures, a hang, a pause (1-10, 29)
//!   ┌──────────┐ ─────────────────────────────────────► ┌──────┐
//!   │  Closed  │                                        │ Open │ ◄─────────┐
//!   │ [ramp]   │ ◄── a call taken for hung answers (11) └──────┘           │ trials
//!   └──────────┘                                           │ the wait      │ fail
//!        ▲                                                 ▼ is over (16)  │ (17)
//!        │        trials pass, or outlive the        ┌──────────┐          │
//!        └─────── failures (17-19)                   │ HalfOpen │ ─────────┘
//!                                                    └──────────┘
//! ```
//!
//! `Open` and `HalfOpen` are the two stages of one [`down::Down`]. A control leads from any phase to
//! `ForcedOpen`, `Bypassed` or a fresh `Closed`. `observe_only` runs the same diagram and refuses nothing.
//! [`Rules`] says which of the rules below the classic breaker lacks.
//!
//! Each rule names the type that holds it, the situation that needs it, and a test that fails without it.
//! [`caps`](super::caps) lists the limit on each time that they learn.
//! An *answer* is a success or an ignored error. A *generation* lasts from one opening or closing to the next.
//!
//! # Opening on outcomes
//!
//! 1. **A rate or a streak of failures opens the breaker** (`Closed`). The dependency is down, and calls fail
//!    or are slow. Three failures are enough if a waiting call then fails for five seconds more.
//!    Test: `old_successes_do_not_delay_opening`.
//! 2. **A server that keeps asking for a wait gets a pause** (`Throttle`). A quota is spent for a minute,
//!    but one throttled tenant must pause nobody else.
//!    Test: `ten_answers_that_ask_for_a_wait_pause_it_and_the_refusal_says_how_long`.
//! 3. **Failures count for their share of the calls that began with them** (`Failures`). A burst's quick
//!    errors fill the window before its slow answers arrive.
//!    Test: `quick_errors_do_not_open_it_while_the_calls_beside_them_run_on`.
//! 4. **Ordinary errors open the breaker only once successes have stopped** (`Successes`), unless
//!    `failure_rate` is stated. One client asks for missing items, while everyone else is served.
//!    Test: `errors_open_it_only_once_successes_have_stopped_for_twelve_usual_gaps_and_half_a_second`.
//! 5. **An outcome counts only in the generation that admitted its call** (`Ticket`). A call from before
//!    an outage fails after the recovery. Test: `a_late_outcome_changes_nothing`.
//! 6. **Ten idle minutes empty the window** (`Machine`). Last night's failures say nothing of this
//!    morning. Test: `ten_quiet_minutes_empty_the_window_and_half_finished_trials`.
//!
//! # Opening on a hang
//!
//! 7. **A call is overdue at about twice the usual time** (`Usual`). Calls take from 1 ms to minutes, so
//!    no fixed time fits.
//!    Test: `the_limit_leaves_room_for_most_calls_and_for_a_slow_minority_but_not_for_outliers`.
//! 8. **Twenty overdue calls with no later answer are a hang** (`Silence`). The dependency accepts
//!    connections and says nothing. Slow queries beside quick ones are no hang.
//!    Test: `twenty_overdue_calls_open_it_and_an_answer_to_any_closes_it`.
//! 9. **Further calls must confirm a hang** (`Silence`). The process itself has stood still, and its
//!    answers are waiting to be read. Test: `a_process_that_stood_still_refuses_nothing`.
//! 10. **Calls that never end count against the rate after a minute** (`Silence`). Four calls in five are
//!     lost, and the fifth breaks the silence.
//!     Test: `calls_that_never_end_open_it_after_a_minute_although_others_are_answered`.
//! 11. **A late answer closes the breaker, and gives calls longer before they are overdue** (`Usual`). A job
//!     has begun to send slow calls. If the other calls of that time then fail, the old time holds again. So it
//!     does if answers had begun to slow and few others follow, as from a server that is choked with calls.
//!     Test: `the_limit_falls_again_if_the_late_answer_was_only_the_first_out_of_a_queue`.
//!
//! # Drops and streams
//!
//! 12. **A call that is dropped when overdue is a failure, if no caller waits twice as long**
//!     (`OverdueDrops`). The callers' own timeout hides a hang, but callers who leave a long poll do not show one.
//!     Test: `overdue_drops_are_timeouts_once_nobody_has_been_seen_to_wait_longer`.
//! 13. **A client's timeout that is shorter than the usual time is no failure** (`Tracker`). One caller
//!     allows 20 ms for a call that takes a minute. Nor is a short deadline while other callers allow more.
//!     Tests: `a_callers_timeout_is_a_failure_unless_it_is_shorter_than_the_usual_time`,
//!     `callers_who_allow_too_little_time_cost_the_patient_ones_nothing`.
//! 14. **A stream is watched for a hang only if others of its shape have ended** (`Streams`). A subscription
//!     is quiet for hours, and looks just like an answer that has hung.
//!     Test: `neither_quiet_subscriptions_nor_unread_streams_are_a_hang`.
//! 15. **A stream that nobody is reading is not silent** (`Tracker`). Its reader is slow, which is no fault
//!     of the dependency. Test: `neither_quiet_subscriptions_nor_unread_streams_are_a_hang`.
//!
//! # Closing
//!
//! 16. **Trials keep a pace, whether or not earlier ones have ended** (`Pace`). A trial hangs, and the
//!     dependency recovers meanwhile.
//!     Test: `trials_keep_their_pace_while_earlier_ones_hang_and_any_of_them_can_close_it`.
//! 17. **One answer closes the breaker** (`Trials`). Most calls may have failed even before the outage.
//!     Test: `after_an_outage_the_errors_that_were_there_before_do_not_fail_every_trial`.
//! 18. **A trial that runs three times as long as the failures passes** (`FailureTime`). A model answers in
//!     30 s, and fails in 50 ms. Test: `a_trial_has_to_outlive_the_slowest_failure_of_the_outage`.
//! 19. **A trial stream passes by staying open, unless streams fell silent** (`Trials`). A subscription
//!     never ends, but an answer that hangs half way stays open too.
//!     Test: `streams_that_usually_end_and_fall_silent_open_it_until_they_end_again`.
//! 20. **After an idle time, no call is refused until there is fresh evidence** (`FreshLook`). A nightly job
//!     finds the breaker open from the night before.
//!     Test: `after_an_idle_time_no_call_is_refused_before_there_is_a_fresh_outcome`.
//! 21. **Once a trial has failed, further ones are drawn at random** (`Draws`). A poller's first row always fails.
//!     Test: `no_caller_can_keep_it_open_while_a_third_of_its_calls_would_succeed`.
//! 22. **Costly trials come further apart** (`Pace`). The trials of a hang hold every worker of a small pool.
//!     Test: `the_wait_grows_until_trials_cost_little_or_it_is_a_tenth_of_the_outage`.
//! 23. **Trials that a refusal has cancelled double the next round** (`Trials`, `Ramp`). `try_join_all`
//!     drops the one admitted call as soon as the second is refused.
//!     Test: `a_fan_out_larger_than_the_trials_or_the_ramp_still_gets_through`.
//!
//! # Recovering from overload
//!
//! 24. **A relapse, or slower answers before the opening, show overload** (`Recovery`, `Slowdown`). A
//!     small server answers a trial, and fails again under all its traffic. Quick errors after a time of sound
//!     answers are only another blip.
//!     Tests: `failures_after_answers_have_slowed_open_it_at_half_and_lead_to_a_ramp`, `blips_a_few_seconds_apart_lose_nothing`.
//! 25. **The breaker then closes with a ramp, a limit on calls in flight that each success raises** (`Ramp`).
//!     The server can take a third of the demand.
//!     Test: `after_a_relapse_the_limit_starts_at_two_doubles_and_is_lifted`.
//! 26. **Slow answers lower the ramp's limit** (`Ramp`). The server queues calls instead of failing them.
//!     Test: `against_a_queue_it_keeps_the_server_busy_and_the_wait_short`.
//! 27. **A ramp whose limit has run out makes trials, and a bad one opens the breaker** (`Ramp`). The server
//!     has gone down altogether. Test: `with_no_credit_left_one_call_goes_at_the_pace_of_trials_and_decides`.
//! 28. **A ramp ends after ten seconds with no call held back and few failures** (`Ramp`). The server has
//!     grown, or the demand has gone. It also ends in the rest between two runs of a job.
//!     Test: `it_lasts_while_a_quarter_of_the_calls_fail_and_then_allows_retries`.
//!
//! # Answers that break half way
//!
//! 29. **Five broken streams in a row open the breaker** (`Closed`), unless `failure_rate` or `min_calls` is
//!     stated. A model stops in mid-answer, which no fallback can mend.
//!     Test: `five_broken_streams_in_a_row_open_it_unless_one_reset_broke_them`.
//! 30. **A stream that is cut after it has served is no failure, and one reset is at most one** (`Streams`).
//!     A proxy is reloaded, and all its subscribers connect again.
//!     Test: `subscribers_come_back_after_each_reload_as_plain_code_does`.
//!
//! # Loops
//!
//! 31. **Trials also come by the count of refusals, and a loop of them is held to its usual pace** (`Rush`). A job's
//!     first 25 rows are bad, or it meets a blip half way.
//!     Test: `a_job_loses_few_good_rows_to_a_run_of_bad_ones_or_a_blip`.
//!
//! # Telling others
//!
//! 32. **A partial failure is reported after five seconds** (`Partial`). Most calls fail, rule 4 keeps the
//!     breaker closed, and somebody on call has to know.
//!     Test: `a_partial_failure_is_logged_once_with_its_error_and_so_is_its_end`.
//! 33. **A replica with no recent success opens when the others have** (`Down`). A quiet replica would
//!     need minutes to see an outage by itself.
//!     Test: `it_follows_the_others_unless_it_has_had_a_success_in_ten_seconds`.

mod admitting;
pub(crate) mod borrowed;
mod closed;
mod down;
mod ending;
mod journal;
mod pace;
mod phase;
mod readings;
mod recovery;
mod rules;
mod rush;
#[cfg_attr(not(feature = "stream"), expect(dead_code))]
mod streams;
mod symptoms;
mod throttle;
mod ticket;
mod tracker;
mod transitions;
mod trip;
pub(crate) mod window;

use std::sync::Arc;
use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::Moment;
use crate::options::Config;
use closed::Closed;
use journal::Journal;
pub(crate) use journal::{Audience, Change};
use phase::Phase;
pub(crate) use readings::Learned;
use recovery::Recovery;
use rules::Rules;
pub(crate) use symptoms::{Blame, Symptoms};
pub(crate) use throttle::ServerWait;
use throttle::Throttle;
pub(crate) use ticket::{Generation, Judgement, Outcome, Repetition, Role, Shape, Ticket};
use tracker::Tracker;

/// Outcomes are forgotten after this long without another.
const MAX_AGE: Duration = Duration::from_secs(600);

/// One breaker. It passes events to the types that own the rules, and makes the transitions that they
/// call for. Its owner calls [`Machine::advance`] before anything else, unless the breaker is quiet.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Machine {
    config: Arc<Config>,
    rules: Rules,
    /// A time window's seconds are counted from here.
    created: Moment,
    throttle: Throttle,
    journal: Journal,
    phase: Phase,
    /// Before this moment `advance` has nothing to do, so calls can skip it.
    quiet_until: Moment,
    /// It runs every rule, but refuses no call for them.
    is_observing: bool,
    /// The latest failure waited for something, unlike one that a test makes up.
    was_failure_real: bool,
    generation: Generation,
    /// When an outcome last counted, and when one that was no failure did.
    last_outcome: Moment,
    last_success: Moment,
    recovery: Recovery,
    calls: Tracker,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>, now: Moment) -> Self {
        Self {
            rules: Rules::of(&config),
            phase: Phase::Closed(Closed::new(&config, now, now)),
            config,
            created: now,
            quiet_until: Moment::LONG_AGO,
            is_observing: false,
            was_failure_real: false,
            generation: 0,
            last_outcome: now,
            last_success: Moment::LONG_AGO,
            calls: Tracker::new(),
            recovery: Recovery::default(),
            throttle: Throttle::default(),
            journal: Journal::new(now),
        }
    }

    /// For taking the news that it holds.
    pub(crate) fn journal_mut(&mut self) -> &mut Journal {
        &mut self.journal
    }

    /// Whether it admits every call, and [`Self::advance`] has nothing to do. A transition ends that.
    #[inline]
    pub(crate) fn is_quiet(&self, now: Moment) -> bool {
        now < self.quiet_until
    }

    /// Applies what the passing of time alone brings about.
    pub(crate) fn advance(&mut self, now: Moment) {
        if let Some(closed) = self.phase.closed_mut() {
            closed.advance(now);
        }
        let is_stale = now >= self.last_outcome.plus(MAX_AGE);
        if is_stale && self.rules.forgets {
            self.last_outcome = now;
            self.calls.forget_silence();
            match &mut self.phase {
                Phase::Closed(closed) => closed.forget(&self.config),
                Phase::Down(down) => down.trials_mut().forget(),
                Phase::ForcedOpen | Phase::Bypassed => {}
            }
        }
        self.calls.review_a_mistake(None, now);
        if self.recovery.ramp().is_some() {
            self.watch_ramp(now);
        }
        if self.phase.down().is_some() {
            self.judge_trials(now);
        }
        if let Some(down) = self.phase.down_mut() {
            down.advance(self.calls.running(), self.calls.overdue_after(), now);
            if let Some(until) = down.open_until().filter(|until| *until <= now) {
                down.half_open();
                self.note_stage(State::Open, Reason::WaitOver, until.max(self.last_outcome));
            }
        }
        if self.calls.may_have_overdue_calls(now) {
            self.journal.count_overdue(self.calls.forget_stuck_calls(now));
        }
        let next_second = self.phase.closed().map_or(Moment::NEVER, Closed::next_change);
        self.quiet_until = match self.admits_every_call() {
            true => self
                .calls
                .none_overdue_until(now)
                .min(next_second)
                .min(self.last_outcome.plus(MAX_AGE)),
            false => Moment::LONG_AGO,
        };
    }

    /// Changes the options, keeping the state.
    pub(crate) fn reconfigure(&mut self, config: Arc<Config>, now: Moment) {
        let old = std::mem::replace(&mut self.config, config);
        let new = &*self.config;
        self.rules = Rules::of(new);
        let waits =
            |it: &Config| (it.sets_own_pace(), it.open_for(), it.max_open_for(), it.max_pause());
        match &mut self.phase {
            Phase::Closed(closed) if old.window() != new.window() => {
                closed.resize(new, self.created)
            }
            Phase::Down(down) if waits(&old) != waits(new) => {
                down.reconfigure(new, self.rules.overlaps_trials, now);
            }
            _ => {}
        }
        if !self.rules.ramps {
            self.recovery.stop_ramp();
        }
        self.advance(now);
    }

    #[inline]
    pub(crate) fn assert_invariants(&self) {
        let state = self.phase.state();
        debug_assert!(self.recovery.ramp().is_none() || state == State::Closed && self.rules.ramps);
        debug_assert_eq!(
            self.journal.onset().is_some(),
            state.is_tripped() || state == State::ForcedOpen
        );
        debug_assert!(!self.is_observing || state == State::Closed || state.is_tripped());
        debug_assert!(self.admits_every_call() || self.quiet_until == Moment::LONG_AGO);
        debug_assert!(self.calls.running().is_consistent());
    }
}
