//! What a control does to the breaker.

use super::{Audience, Change, Machine, Phase};
use crate::base::reason::Reason;
use crate::base::state::Control;
use crate::base::time::Moment;

impl Machine {
    pub(crate) fn control(&mut self, control: Control, now: Moment) {
        self.control_because(control, Reason::Manual(control), now);
    }

    /// A control that is in force already only changes hands.
    pub(crate) fn control_because(&mut self, control: Control, reason: Reason, now: Moment) {
        if Control::behind(self.state()) == Some(control) {
            self.reason = reason;
            return;
        }
        let phase = match control {
            Control::ForceOpen => Phase::ForcedOpen,
            Control::Bypass => Phase::Bypassed,
            Control::ObserveOnly | Control::Reset => Phase::Closed,
        };
        self.catch_up(now);
        (self.history, self.failure_time) = Default::default();
        self.pace.reset();
        let from = self.state();
        if std::mem::replace(&mut self.is_observing, control == Control::ObserveOnly) {
            // An outage in the shadow refused nothing, so a real one does not go on from it.
            self.onset = None;
        }
        self.begin(phase, reason, now);
        let (to, audience, failed_trials) = (self.state(), Audience::All, 0);
        self.note_change(Change {
            from,
            to,
            reason,
            at: now,
            is_shadow: false,
            audience,
            failed_trials,
        });
    }
}
