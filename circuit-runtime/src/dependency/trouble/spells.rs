//! The trouble of a name and its keys that no state shows. It is told the time, and holds no lock.
//!
//! A *spell* is a run of events of one sort on one key, such as refusals by the rate limit. It ends when none has come
//! for a while.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Limit;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use crate::telemetry::summary::News;

/// The most spells that the keys of one name can have. Further events are counted, but not described.
const MOST_SPELLS: usize = 2_000;
/// A limit is no longer trouble when it has held no call back for this long.
const LIMIT_LINGERS: Duration = Duration::from_secs(30);
/// Failures may be minutes apart where calls are, and a window remembers them for this long.
const FAILURE_LINGERS: Duration = Duration::from_secs(600);
/// Every outage begins with a window full of failures. They are trouble of their own only if they last this long.
const TO_CONFIRM: Duration = Duration::from_secs(5);
/// A spell's description is renewed, and a full table searched for room, at most this often.
const RENEWAL: Duration = Duration::from_secs(1);
/// An outage has had a line of its own when it began, so no summary is due for this long.
const AFTER_AN_OPENING: Duration = Duration::from_secs(60);

/// What a spell consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    /// Failures while the window is full of them.
    Failures,
    Refusals(Limit),
    Delays(Limit),
    /// Failures that a fallback has answered. Only summaries tell of these, since they may be very few.
    Fallbacks,
    /// Transitions that were not logged. Only summaries tell of these too, since the state shows them.
    Transitions,
}

impl Sort {
    fn lingers(self) -> Duration {
        match self {
            Self::Failures | Self::Fallbacks => FAILURE_LINGERS,
            Self::Refusals(_) | Self::Delays(_) | Self::Transitions => LIMIT_LINGERS,
        }
    }
}

pub(super) type Id = (Option<Arc<str>>, Sort);

#[derive(Debug)]
struct Spell {
    trouble: Trouble,
    described: Moment,
    latest: Moment,
    events: u64,
    /// The events that no summary has covered.
    untold: u64,
}

impl Spell {
    fn news(&self, is_over: bool) -> News {
        News { trouble: self.trouble.clone(), latest: self.latest, is_over }
    }

    /// Whether the status page and the history have it.
    fn is_shown(&self, sort: Sort) -> bool {
        match sort {
            Sort::Failures => self.latest >= self.trouble.began.plus(TO_CONFIRM),
            Sort::Refusals(_) | Sort::Delays(_) => true,
            Sort::Fallbacks | Sort::Transitions => false,
        }
    }
}

/// One event of a spell.
#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    /// The calls that it has refused or delayed.
    pub(super) calls: u64,
    /// When it is over, which for a wait that has just begun lies ahead.
    pub(super) ends: Moment,
}

#[derive(Debug, Default)]
pub(super) struct Spells {
    running: BTreeMap<Id, Spell>,
    /// The spells that have ended, each with its last event's time, until the history takes them.
    pub(super) ended: Vec<(Trouble, Moment)>,
    /// Of those that have ended, the one with most events that no summary has covered.
    busiest_ended: Option<(u64, News)>,
    /// From when a summary is due, if there are events that none has covered.
    news_due: Option<Moment>,
    swept: Moment,
}

impl Spells {
    /// Whether the next event has to come with a description. The counts in a description change quickly at first.
    pub(super) fn need_a_description(&mut self, id: &Id, now: Moment) -> bool {
        if self.running.get(id).is_some_and(|it| now >= it.latest.plus(id.1.lingers())) {
            self.end(id, now);
        }
        match self.running.get(id) {
            Some(spell) => now >= spell.described.plus(RENEWAL) || spell.events.is_power_of_two(),
            None => self.has_room_for(id, now),
        }
    }

    fn has_room_for(&mut self, id: &Id, now: Moment) -> bool {
        if self.running.len() >= MOST_SPELLS && now >= self.swept.plus(RENEWAL) {
            self.sweep(now);
        }
        id.0.is_none() || self.running.len() < MOST_SPELLS
    }

    /// Begins a spell, or renews its description.
    pub(super) fn describe(&mut self, id: &Id, trouble: Trouble, now: Moment) {
        if let Some(Spell { trouble: old, described, latest, .. }) = self.running.get_mut(id) {
            // An outage has a beginning of its own, and may come and go while a key's fallbacks go on.
            let has_outage = [old.kind, trouble.kind].contains(&Kind::Open);
            // Hidden failures that are far apart are not one trouble.
            let is_anew = id.1 == Sort::Fallbacks && now >= latest.plus(LIMIT_LINGERS);
            let began = if has_outage || is_anew { trouble.began } else { old.began };
            *old = Trouble { began, calls: old.calls, ..trouble };
            *described = now;
        } else if self.has_room_for(id, now) {
            let spell = Spell { trouble, described: now, latest: now, events: 0, untold: 0 };
            self.running.insert(id.clone(), spell);
        }
    }

    pub(super) fn add(&mut self, id: &Id, event: Event) {
        let Some(spell) = self.running.get_mut(id) else { return };
        spell.latest = spell.latest.max(event.ends);
        spell.events += 1;
        spell.trouble.calls = spell.trouble.calls.map(|it| it + event.calls);
        if id.1 != Sort::Failures || spell.is_shown(id.1) {
            spell.untold += 1;
            let Trouble { kind, began, .. } = spell.trouble;
            let due = if kind == Kind::Open { began.plus(AFTER_AN_OPENING) } else { began };
            self.news_due = Some(self.news_due.map_or(due, |it| it.min(due)));
        }
    }

    pub(super) fn has(&self, id: &Id, now: Moment) -> bool {
        self.running.get(id).is_some_and(|it| now < it.latest.plus(id.1.lingers()))
    }

    pub(super) fn end(&mut self, id: &Id, now: Moment) {
        let Some(spell) = self.running.remove(id) else { return };
        if spell.is_shown(id.1) {
            self.ended.push((spell.trouble.clone(), spell.latest.min(now)));
        }
        if spell.untold > self.busiest_ended.as_ref().map_or(0, |it| it.0) {
            // Only a breaker's closing shows that its outage is over.
            let is_over = spell.trouble.kind != Kind::Open;
            self.busiest_ended = Some((spell.untold, spell.news(is_over)));
        }
    }

    /// The outage of `key` has ended.
    pub(super) fn end_outage(&mut self, key: &Option<Arc<str>>, now: Moment) {
        for sort in [Sort::Fallbacks, Sort::Transitions] {
            self.end(&(key.clone(), sort), now);
        }
        if let Some((_, news)) = &mut self.busiest_ended
            && !news.is_over
            && news.trouble.key == *key
        {
            (news.is_over, news.latest) = (true, now);
        }
    }

    /// Ends the spells that have had no event for a while.
    pub(super) fn sweep(&mut self, now: Moment) {
        self.swept = now;
        let over: Vec<Id> = self.running.keys().filter(|id| !self.has(id, now)).cloned().collect();
        over.iter().for_each(|id| self.end(id, now));
    }

    /// The spells that the status page shows, in the order of their keys.
    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(super) fn shown(&self) -> impl Iterator<Item = &Trouble> {
        self.running.iter().filter(|(id, it)| it.is_shown(id.1)).map(|(_, it)| &it.trouble)
    }

    pub(super) fn news_due(&self) -> Option<Moment> {
        self.news_due
    }

    /// The spell with most events since the last summary, and the number of keys whose trouble goes on or is recent.
    /// One that goes on is preferred to any that is over.
    pub(super) fn take_news(&mut self, now: Moment) -> Option<(News, u64)> {
        self.news_due = None;
        self.sweep(now);
        let (mut busiest, mut keys, mut last_key) = (self.busiest_ended.take(), 0, &None);
        for ((key, _), spell) in self.running.iter_mut().filter(|(_, it)| it.untold > 0) {
            keys += u64::from(std::mem::replace(&mut last_key, key) != key);
            let untold = std::mem::take(&mut spell.untold);
            if busiest.as_ref().is_none_or(|(most, news)| untold > *most || news.is_over) {
                busiest = Some((untold, spell.news(false)));
            }
        }
        busiest.map(|(_, news)| (news, keys))
    }
}
