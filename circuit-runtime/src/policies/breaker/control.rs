//! What a control does to the breaker.

use super::Machine;
use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::base::time::Moment;

impl Machine {
    /// A control that is in force already only changes hands.
    pub(crate) fn control(&mut self, control: Control, reason: Reason, now: Moment) {
        if Control::behind(self.state()) == Some(control) {
            self.reason = reason;
            return;
        }
        let (to, phase) = match control {
            Control::ForceOpen => (State::ForcedOpen, State::ForcedOpen),
            Control::Bypass => (State::Bypassed, State::Bypassed),
            Control::ObserveOnly => (State::ObserveOnly, State::Closed),
            Control::Reset => (State::Closed, State::Closed),
        };
        if self.state() != to {
            self.note_change(self.state(), to, reason, now);
        }
        (self.history, self.failure_time, self.pace) = Default::default();
        if std::mem::replace(&mut self.is_observing, to == State::ObserveOnly) {
            // An outage in the shadow refused nothing, so a real one does not go on from it.
            self.onset = None;
        }
        self.begin(phase, reason, now);
    }

    /// Whether it observes, and would otherwise be open or half-open.
    pub(crate) fn would_open(&self) -> bool {
        self.is_observing && self.phase.is_tripped()
    }
}
