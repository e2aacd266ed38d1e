//! What calls and transitions tell a name of its trouble.

use super::Limit;
use super::spells::{Event, Sort};
use crate::base::sync::shielded;
use crate::base::text::ErrorText;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use crate::dependency::Breaker;
use crate::telemetry::summary::Tally;

impl Breaker {
    /// Looks at one of the failures: keeps its error's text, and sees whether calls are failing. `describe` runs the
    /// error's own code, and is `None` for a failure that is no error, such as a timeout.
    #[cold]
    pub(crate) fn note_failure(
        &self,
        describe: Option<&dyn Fn() -> Option<ErrorText>>,
        now: Moment,
    ) {
        if let Some(text) = describe.map(|it| shielded(it).flatten()) {
            self.circuit().take(|it| it.symptoms().note_error(text.map(Into::into), now));
        }
        if self.review_failures(now) {
            self.note_event(Sort::Failures, Event { calls: 0, ends: now }, now, |_| ());
        }
    }

    /// A fallback has answered a call that failed.
    #[cold]
    pub(crate) fn note_fallback(&self) {
        self.note_call(Sort::Fallbacks, |tally| tally.fallbacks += 1);
    }

    #[cold]
    pub(crate) fn note_refusal(&self, limit: Limit) {
        self.note_call(Sort::Refusals(limit), |tally| tally.refused += 1);
    }

    #[cold]
    pub(crate) fn note_skipped_retry(&self, limit: Limit) {
        self.note_call(Sort::Refusals(limit), |tally| tally.skipped_retries += 1);
    }

    /// A call has waited for `limit`.
    pub(crate) fn note_delay(&self, limit: Limit) {
        self.note_call(Sort::Delays(limit), |tally| tally.delayed += 1);
    }

    /// A call will have to wait for `limit` until `ends`, which may be hours away.
    pub(crate) fn expect_a_delay(&self, limit: Limit, ends: Moment, now: Moment) {
        self.note_event(Sort::Delays(limit), Event { calls: 0, ends }, now, |_| ());
    }

    pub(in crate::dependency) fn note_failed_trial(&self) {
        self.note_call(Sort::Transitions, |tally| tally.failed_trials += 1);
    }

    pub(in crate::dependency) fn note_recovery(&self, at: Moment) {
        self.write(at, |pages| pages.spells.end_outage(&self.label(), at));
    }

    /// Whether a transition may have a line of its own in the log. If not, the next summary counts it.
    pub(in crate::dependency) fn may_log_a_transition(&self) -> bool {
        let now = Moment::now();
        let is_allowed = self.write(now, |it| it.allow_a_line(self.key.is_some(), now));
        match is_allowed {
            true => {}
            false if self.outage().is_some() => {
                self.note_call(Sort::Transitions, |tally| tally.unlogged += 1);
            }
            // A recovery is no reason for a summary.
            false => self.write(now, |it| it.tally.unlogged += 1),
        }
        is_allowed
    }

    fn note_call(&self, sort: Sort, count: impl Fn(&mut Tally)) {
        let now = Moment::now();
        self.note_event(sort, Event { calls: 1, ends: now }, now, count);
    }

    /// Most events need no description, and so take the name's lock once and allocate nothing.
    fn note_event(&self, sort: Sort, event: Event, now: Moment, count: impl Fn(&mut Tally)) {
        let id = (self.label(), sort);
        let add = |description: Option<Trouble>| {
            self.write(now, |pages| {
                match description {
                    Some(trouble) => pages.spells.describe(&id, trouble, now),
                    None if pages.spells.need_a_description(&id, now) => return false,
                    None => {}
                }
                pages.spells.add(&id, event);
                count(&mut pages.tally);
                true
            })
        };
        if !add(None) {
            add(Some(self.describe(sort, now)));
        }
    }

    fn describe(&self, sort: Sort, now: Moment) -> Trouble {
        let key = self.label();
        let (kind, limit) = match sort {
            Sort::Refusals(limit) => (Kind::Refusing, limit),
            Sort::Delays(limit) => (Kind::Delaying, limit),
            Sort::Failures | Sort::Fallbacks | Sort::Transitions => {
                let outage =
                    if sort == Sort::Transitions { self.outage() } else { self.own_outage() };
                if let Some(outage) = outage {
                    return outage;
                }
                let (reason, error) = self.circuit().peek(|it| it.failures(now));
                let cause = self.in_words(reason, now);
                return Trouble { kind: Kind::Failing, key, cause, began: now, error, calls: None };
            }
        };
        let cause = limit.reached(&self.circuit().config());
        // The budget refuses no call, and only calls that have failed meet it.
        let (error, calls) = match limit {
            Limit::RetryBudget => (self.circuit().peek(|it| it.failures(now).1), None),
            _ => (None, Some(0)),
        };
        Trouble { kind, key, cause, began: now, error, calls }
    }
}
