//! Decides when a name's trouble is summed up in the log: at once, and then at most once a minute.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::spells::Spells;
use crate::base::shared::Shared;
use crate::base::sync::{shielded, unpoisoned};
use crate::base::time::Moment;
use crate::base::timer::reminder::remind;
use crate::telemetry::summary::{Summary, Tally};

const BETWEEN_SUMMARIES: Duration = Duration::from_secs(60);
/// The most transitions of one name's keys that are logged in that time. The summary counts the rest.
const MOST_LINES_OF_KEYS: u32 = 500;

/// The spells of one name, and what its log has yet to say of them.
pub(super) struct Diary {
    name: Shared<str>,
    pages: Mutex<Pages>,
}

#[derive(Default)]
pub(super) struct Pages {
    pub(super) spells: Spells,
    pub(super) tally: Tally,
    next_summary: Moment,
    /// The summary for which a timer has been set.
    reminded_of: Moment,
    /// How many transitions of keys have been logged, and when that count starts again.
    lines_of_keys: (u32, Moment),
}

impl Pages {
    /// Whether a transition may have a line of its own.
    pub(super) fn allow_a_line(&mut self, is_of_a_key: bool, now: Moment) -> bool {
        let (lines, until) = &mut self.lines_of_keys;
        if now >= *until {
            *lines = 0;
            *until = now.plus(BETWEEN_SUMMARIES);
        }
        *lines = lines.saturating_add(is_of_a_key.into());
        !is_of_a_key || *lines <= MOST_LINES_OF_KEYS
    }

    fn summary_due(&self) -> Option<Moment> {
        self.spells.news_due().map(|it| it.max(self.next_summary))
    }

    fn take_summary(&mut self, now: Moment) -> Option<Summary> {
        self.summary_due().filter(|it| *it <= now)?;
        self.next_summary = now.plus(BETWEEN_SUMMARIES);
        let (news, keys) = self.spells.take_news(now)?;
        Some(Summary { tally: std::mem::take(&mut self.tally), news, keys })
    }

    /// When to look again, if there is news that has to wait and no timer is set for it.
    fn take_reminder(&mut self) -> Option<Moment> {
        let due = self.summary_due().filter(|it| *it != self.reminded_of)?;
        self.reminded_of = due;
        Some(due)
    }
}

impl Diary {
    pub(super) fn new(name: Shared<str>) -> Arc<Self> {
        Arc::new(Self { name, pages: Mutex::default() })
    }

    /// Runs `action`, which must take no other lock, and then logs a summary if one is due. A timer logs what is
    /// left, since no further call may come.
    pub(super) fn update<R>(
        self: &Arc<Self>,
        now: Moment,
        action: impl FnOnce(&mut Pages) -> R,
    ) -> R {
        let (result, summary, reminder) = {
            let mut pages = unpoisoned(self.pages.lock());
            (action(&mut pages), pages.take_summary(now), pages.take_reminder())
        };
        if let Some(summary) = summary {
            shielded(|| summary.log(&self.name, now));
        }
        if let Some(due) = reminder {
            Arc::clone(self).look_again_at(due);
        }
        result
    }

    /// The timer's thread logs to the subscriber of this one.
    fn look_again_at(self: Arc<Self>, due: Moment) {
        let logger = tracing::dispatcher::get_default(Clone::clone);
        let look = move || self.update(Moment::now().max(due), |_| ());
        remind(due, move || tracing::dispatcher::with_default(&logger, look));
    }
}

#[cfg(test)]
mod tests {
    use super::super::Limit;
    use super::super::spells::{Event, Sort};
    use super::*;
    use crate::base::trouble::{Kind, Trouble};

    #[test]
    fn news_that_has_to_wait_is_told_although_no_further_call_comes() {
        let (diary, now) = (Diary::new(Shared::Forever("quiet")), Moment::now());
        let (id, cause) = ((None, Sort::Refusals(Limit::Rate)), String::new());
        let trouble = Trouble {
            kind: Kind::Refusing,
            key: None,
            cause,
            began: now,
            error: None,
            calls: None,
        };
        diary.update(now, |pages| {
            pages.next_summary = now.plus(Duration::from_millis(50));
            pages.spells.describe(&id, trouble, now);
            pages.spells.add(&id, Event { calls: 1, ends: now });
            pages.tally.refused += 1;
        });
        while unpoisoned(diary.pages.lock()).tally.refused > 0 {
            assert!(Moment::now() < now.plus(BETWEEN_SUMMARIES), "it was never told");
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(unpoisoned(diary.pages.lock()).next_summary > now.plus(BETWEEN_SUMMARIES));
    }
}
