//! The trouble of a name and its keys: what goes on now, what the log says of it, and what there has been.
//!
//! An outage is read from the breaker's state. Any other trouble is a spell, which calls report as it happens. Both
//! are described as a [`Trouble`].

mod diary;
mod events;
#[cfg(feature = "admin")]
mod history;
mod limit;
mod spells;

use std::sync::Arc;

use super::Breaker;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use diary::{Diary, Pages};
#[cfg(feature = "admin")]
pub(crate) use history::Past;
pub(crate) use limit::Limit;
use spells::Sort;

/// A closed breaker is failing when this percentage of its window has failed. Callers do not see the failures that a
/// fallback answers, so fewer of those are enough.
const FAILING_AT: f64 = 50.0;
const FAILING_UNSEEN_AT: f64 = 20.0;
/// It is failing until the share falls below this fraction of that percentage. The margin keeps a share that hovers
/// there from beginning one spell after another.
const OVER_AT: f64 = 2.0 / 3.0;

/// A name has this only once it has had trouble.
pub(super) struct Troubles {
    diary: Arc<Diary>,
    #[cfg(feature = "admin")]
    pub(super) history: history::History,
}

impl Breaker {
    /// `Some` while it is open, half-open or forced open, or observes and would be open. The outage began when the
    /// breaker was last closed, however many trials have failed since.
    pub(crate) fn outage(&self) -> Option<Trouble> {
        let now = Moment::now();
        let (onset, error) =
            self.circuit().peek(|it| Some((it.journal().onset()?, it.last_error(now))))?;
        let (key, cause) = (self.label(), self.in_words(onset.reason, onset.at));
        Some(Trouble { kind: Kind::Open, key, cause, began: onset.at, error, calls: None })
    }

    /// Its outage, if its own rules have opened it.
    pub(crate) fn own_outage(&self) -> Option<Trouble> {
        self.circuit().status().state().is_tripped().then(|| self.outage())?
    }

    /// The spells of the name and all its keys, in the order of the keys.
    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(crate) fn spells(&self) -> Vec<Trouble> {
        if self.dependency.troubles.get().is_none() {
            return Vec::new();
        }
        let now = Moment::now();
        let mut spells: Vec<Trouble> = self.write(now, |pages| {
            pages.spells.sweep(now);
            pages.spells.shown().cloned().collect()
        });
        // A success tells nobody that it has cleared the window, so that is found out here.
        spells.retain(|spell| {
            let is_failing = || match spell.key.as_deref().map(|key| self.known_key(key)) {
                Some(key) => key.is_some_and(|it| it.review_failures(now)),
                None => self.with_key(None).review_failures(now),
            };
            spell.kind != Kind::Failing || is_failing()
        });
        spells
    }

    /// Returns whether the breaker is closed and failing. If it is not, this ends its spell of failures.
    fn review_failures(&self, now: Moment) -> bool {
        let ids = [Sort::Failures, Sort::Fallbacks].map(|sort| (self.label(), sort));
        let [is_failing, is_unseen] = match self.dependency.troubles.get() {
            Some(_) => self.write(now, |pages| ids.each_ref().map(|id| pages.spells.has(id, now))),
            None => [false; 2],
        };
        let share = if is_unseen { FAILING_UNSEEN_AT } else { FAILING_AT };
        let share = if is_failing { share * OVER_AT } else { share };
        let fails = self.circuit().peek(|it| it.fails_at(share, now));
        if is_failing && !fails {
            self.write(now, |pages| pages.spells.end(&ids[0], now));
        }
        fails
    }

    fn troubles(&self) -> &Troubles {
        self.dependency.troubles.get_or_init(|| {
            Box::new(Troubles {
                diary: Diary::new(self.dependency.name.clone()),
                #[cfg(feature = "admin")]
                history: history::History::default(),
            })
        })
    }

    /// Changes the name's spells, and passes those that have ended on to the history.
    fn write<R>(&self, now: Moment, action: impl FnOnce(&mut Pages) -> R) -> R {
        let (result, _ended) = self
            .troubles()
            .diary
            .update(now, |pages| (action(pages), std::mem::take(&mut pages.spells.ended)));
        #[cfg(feature = "admin")]
        _ended.into_iter().for_each(|(spell, end)| self.remember_a_spell(spell, end));
        result
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::options::Config;

    #[tokio::test(start_paused = true)]
    async fn it_lasts_across_failed_trials_and_ends_with_a_recovery() {
        let breaker = Breaker::new("outage", Config::default());
        let admitted = || std::iter::from_fn(|| breaker.try_acquire().ok());
        assert_eq!(breaker.outage(), None);
        for _ in 0..4 {
            admitted().for_each(|permit| permit.failure());
            tokio::time::advance(Duration::from_secs(10)).await;
        }
        let Trouble { cause, began, .. } = breaker.outage().unwrap();
        assert_eq!(Moment::now().since(began), Duration::from_secs(40));
        assert_eq!(cause, "20 of the last 20 calls failed");
        admitted().take(1).for_each(|permit| permit.success());
        assert_eq!(breaker.outage(), None);
    }
}
