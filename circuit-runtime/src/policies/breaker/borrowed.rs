//! What a breaker tells other replicas, and what it takes from them.

use std::time::Duration;

use super::Machine;
use super::down::Down;
use super::phase::Phase;
use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::base::time::Moment;

/// For this long after a success, the replica reports the dependency as healthy. For this long after closing, it
/// reports a recovery.
const RECENT: Duration = Duration::from_secs(10);
/// Without an outcome for this long, a half-open breaker has no traffic and so no evidence.
const STALE: Duration = Duration::from_secs(30);
/// A breaker that opened because other replicas did stays open for this long after they last confirmed the outage.
/// So it does not stay open if the store is lost.
const LEASE: Duration = Duration::from_secs(3);
/// A breaker follows the other replicas for about this long before it makes a trial of its own, since its own route
/// to the dependency may be sound.
const LONGEST: Duration = Duration::from_secs(30);
/// After a reset, the breaker does not follow the other replicas for this long. They may have been reset too, and
/// need time to report that.
const AFTER_RESET: Duration = Duration::from_secs(5);
/// Replicas begin their trials at random moments within this time.
const SPREAD: Duration = Duration::from_secs(2);

/// What a breaker's own calls have shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// It has had no success lately, and has not opened on its own.
    None,
    Healthy,
    /// Healthy, and it has only just closed.
    Recovered,
    /// It opened, and has not closed since.
    Failing,
}

impl Machine {
    pub(crate) fn evidence(&self, now: Moment) -> Evidence {
        let (since, reason) = (self.journal.since(), self.journal.reason());
        let has_recovered =
            matches!(reason, Reason::Recovered { .. } | Reason::Outlived | Reason::Answered(_));
        let is_current = |down: &Down| {
            let latest = self.last_outcome.max(since).max(down.pace().since());
            down.state() == State::Open || now < latest.plus(STALE)
        };
        match &self.phase {
            Phase::Closed(_) if has_recovered && now < since.plus(RECENT) => Evidence::Recovered,
            Phase::Down(it) if !it.is_borrowed() && !self.is_observing && is_current(it) => {
                Evidence::Failing
            }
            _ if self.has_succeeded_lately(now) => Evidence::Healthy,
            _ => Evidence::None,
        }
    }

    /// Opens, or stays open, because `failing` of `voters` replicas have been open since `began`.
    pub(crate) fn borrow_opening(&mut self, failing: u32, voters: u32, began: Moment, now: Moment) {
        let is_failing = self.phase.closed().is_some_and(|it| it.streak() > 0);
        let is_served = !is_failing && self.last_success >= began || self.has_succeeded_lately(now);
        let lease = now.plus(LEASE + SPREAD.mul_f64(fastrand::f64()));
        let (since, reason) = (self.journal.since(), Reason::Borrowed { failing, voters });
        let was_reset =
            matches!(self.journal.reason(), Reason::Manual(Control::Reset) | Reason::Expired);
        match &mut self.phase {
            _ if self.is_observing => {}
            Phase::Closed(_) if !is_served && (!was_reset || now >= since.plus(AFTER_RESET)) => {
                self.go_down(reason, now);
                if let Some(down) = self.phase.down_mut() {
                    down.borrow(lease);
                }
            }
            Phase::Down(down) if down.is_borrowed() && down.state() == State::Open => {
                let may_renew = now < since.plus(LONGEST);
                if may_renew {
                    down.borrow(lease);
                }
            }
            Phase::Down(down)
                if down.is_borrowed() && down.trials().counts().failed > 0 && !is_served =>
            {
                down.trials_mut().start_over();
                down.borrow(lease);
                self.note_stage(State::HalfOpen, reason, now);
            }
            _ => {}
        }
    }

    /// Shortens the wait, because another replica has recovered.
    pub(crate) fn try_soon(&mut self, now: Moment) {
        if let Some(down) = self.phase.down_mut().filter(|it| it.state() == State::Open) {
            down.try_by(now.plus(SPREAD.mul_f64(fastrand::f64())));
        }
    }

    fn has_succeeded_lately(&self, now: Moment) -> bool {
        now < self.last_success.plus(RECENT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;
    use crate::policies::breaker::{Outcome, Role};

    fn succeed(machine: &mut Machine, now: Moment) {
        let mut ticket = machine.admit(Role::First, None, now);
        let judgement = machine.end(&mut ticket, Outcome::Success, now, now, None);
        machine.record(
            &ticket,
            crate::policies::nesting::Outcomes { successes: 0, own: judgement.sample() },
            true,
            &judgement,
            None,
        );
    }

    #[test]
    fn it_follows_the_others_unless_it_has_had_a_success_in_ten_seconds() {
        for (now, evidence, state) in
            [(9_999, Evidence::Healthy, State::Closed), (10_000, Evidence::None, State::Open)]
        {
            let mut machine = Machine::new(Default::default(), at(0));
            succeed(&mut machine, at(0));
            machine.borrow_opening(2, 3, at(5_000), at(now));
            assert_eq!((machine.evidence(at(now)), machine.state()), (evidence, state));
        }
    }

    #[test]
    fn it_stays_open_for_up_to_thirty_seconds_and_tries_soon_when_another_has_recovered() {
        let mut machine = Machine::new(Default::default(), at(0));
        for now in (0..40).map(|it| at(it * 1_000)) {
            machine.borrow_opening(2, 3, at(0), now);
        }
        assert!((at(32_000)..=at(34_000)).contains(&machine.open_until().unwrap()));
        machine.try_soon(at(29_000));
        assert!(machine.open_until().unwrap() <= at(31_000));
        machine.advance(at(31_000));
        succeed(&mut machine, at(31_000));
        assert_eq!(
            [40_999, 41_000].map(|it| machine.evidence(at(it))),
            [Evidence::Recovered, Evidence::None]
        );
    }

    #[test]
    fn a_reset_holds_against_the_others_for_five_seconds() {
        let mut machine = Machine::new(Default::default(), at(0));
        machine.control(Control::ForceOpen, Reason::Manual(Control::ForceOpen), at(0));
        machine.control(Control::Reset, Reason::Manual(Control::Reset), at(0));
        let states = [4_999, 5_000].map(|now| {
            machine.borrow_opening(2, 3, at(0), at(now));
            machine.state()
        });
        assert_eq!(states, [State::Closed, State::Open]);
    }
}
