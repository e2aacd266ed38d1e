//! The recent trouble of a name and of its keys, which outlasts the trouble itself.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use crate::base::state::State;
use crate::base::sync::unpoisoned;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use crate::dependency::Breaker;
use crate::dependency::keys::Key;
use crate::policies::breaker::Change;

/// This many outages are kept of the name, as many of all its keys, and likewise of their spells. So neither keys
/// nor spells can push out the name's outages.
const KEPT: usize = 32;

/// Trouble that has ended, or that goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Past {
    pub(crate) trouble: Trouble,
    pub(crate) ended: Option<Moment>,
    /// Why an outage ended. A spell just stops.
    pub(crate) ending: Option<String>,
}

struct Entry {
    trouble: Trouble,
    /// It began by itself, and was then forced open.
    was_forced: bool,
    progress: Progress,
}

enum Progress {
    /// With the name's count of refusals when it began.
    OfName(u64),
    /// With the place where its refusals are counted. The weak reference keeps the key's address
    /// from being used again.
    OfKey(usize, Weak<Key>),
    Ended(Moment, Option<String>),
}

/// A key has no room for a count of its refusals, so each outage of a key borrows a place here.
#[derive(Default)]
pub(in crate::dependency) struct History {
    /// The address of the key that has each place, or zero. A refusal reads them without a lock.
    addresses: [AtomicUsize; KEPT],
    refused: [AtomicU64; KEPT],
    /// Oldest first.
    entries: Mutex<VecDeque<Entry>>,
    has_dropped_some: AtomicBool,
}

impl History {
    pub(in crate::dependency) fn count_refusal(&self, key: &Arc<Key>) {
        self.place_of(Arc::as_ptr(key).addr())
            .inspect(|&place| _ = self.refused[place].fetch_add(1, Relaxed));
    }

    fn place_of(&self, address: usize) -> Option<usize> {
        self.addresses.iter().position(|it| it.load(Relaxed) == address)
    }

    /// Drops the oldest entry like `new`, if there are as many of those as are kept. One that has ended goes first.
    fn make_room(&self, entries: &mut VecDeque<Entry>, breaker: &Breaker, new: &Trouble) {
        let class = |it: &Trouble| (it.key.is_some(), it.kind == Kind::Open);
        let is_alike = |entry: &Entry| class(&entry.trouble) == class(new);
        if entries.iter().filter(|it| is_alike(it)).count() >= KEPT {
            self.has_dropped_some.store(true, Relaxed);
            let ended = entries.iter().position(|it| is_alike(it) && !it.goes_on());
            let oldest = ended.or_else(|| entries.iter().position(is_alike));
            if let Some(mut entry) = oldest.and_then(|it| entries.remove(it)) {
                self.end(&mut entry, breaker, new.began, None);
            }
        }
    }

    fn begin(&self, entries: &mut VecDeque<Entry>, breaker: &Breaker, change: Change) {
        let (key, cause) = (breaker.label(), breaker.in_words(change.reason, change.at));
        let error = breaker.outage().and_then(|it| it.error);
        let trouble =
            Trouble { kind: Kind::Open, key, cause, began: change.at, error, calls: None };
        self.make_room(entries, breaker, &trouble);
        let progress = match (&breaker.key, self.place_of(0)) {
            (None, _) => Progress::OfName(breaker.dependency.totals.refused_by_name()),
            (Some(key), Some(place)) => {
                self.refused[place].store(0, Relaxed);
                self.addresses[place].store(Arc::as_ptr(key).addr(), Relaxed);
                Progress::OfKey(place, Arc::downgrade(key))
            }
            (Some(_), None) => return,
        };
        entries.push_back(Entry { trouble, was_forced: false, progress });
    }

    fn end(&self, entry: &mut Entry, breaker: &Breaker, at: Moment, ending: Option<String>) {
        entry.trouble.calls = self.calls_of(entry, breaker);
        if let Progress::OfKey(place, _) = entry.progress {
            self.addresses[place].store(0, Relaxed);
        }
        entry.progress = Progress::Ended(at, ending);
    }

    fn calls_of(&self, entry: &Entry, breaker: &Breaker) -> Option<u64> {
        match entry.progress {
            Progress::OfName(before) => {
                Some(breaker.dependency.totals.refused_by_name().saturating_sub(before))
            }
            Progress::OfKey(place, _) => Some(self.refused[place].load(Relaxed)),
            Progress::Ended(..) => entry.trouble.calls,
        }
    }

    fn end_forgotten(&self, entries: &mut VecDeque<Entry>, breaker: &Breaker, now: Moment) {
        for entry in entries {
            if matches!(&entry.progress, Progress::OfKey(_, key) if key.strong_count() == 0) {
                self.end(entry, breaker, now, Some("the key was forgotten".to_owned()));
            }
        }
    }
}

impl Entry {
    fn goes_on(&self) -> bool {
        !matches!(self.progress, Progress::Ended(..))
    }
}

impl Breaker {
    /// Follows each transition, in order.
    pub(in crate::dependency) fn remember_a_transition(&self, change: Change) {
        let refuses = |state: State| state.refuses_all() || state == State::HalfOpen;
        let begins = refuses(change.to) && !self.is_forced_with_its_name();
        if change.is_shadow || !refuses(change.from) && !begins {
            return;
        }
        let history = &self.troubles().history;
        let mut entries = unpoisoned(history.entries.lock());
        history.end_forgotten(&mut entries, self, change.at);
        if !refuses(change.from) {
            return history.begin(&mut entries, self, change);
        }
        let is_own = |it: &&mut Entry| it.goes_on() && it.trouble.key.as_deref() == self.key();
        let Some(entry) = entries.iter_mut().find(is_own) else { return };
        if !refuses(change.to) {
            return history.end(entry, self, change.at, Some(change.reason.to_string()));
        }
        entry.was_forced |= change.to == State::ForcedOpen;
        // A failed trial brings a newer error, and may show that a rehearsal has become a real outage.
        if change.to == State::Open
            && let Some(outage) = self.outage().filter(|it| it.began == entry.trouble.began)
        {
            entry.trouble =
                Trouble { error: outage.error.or(entry.trouble.error.take()), ..outage };
        }
    }

    pub(super) fn remember_a_spell(&self, trouble: Trouble, end: Moment) {
        let history = &self.troubles().history;
        let mut entries = unpoisoned(history.entries.lock());
        history.make_room(&mut entries, self, &trouble);
        let progress = Progress::Ended(end, None);
        entries.push_back(Entry { trouble, was_forced: false, progress });
    }

    /// Whether [`Self::history`] has all the trouble since the process began.
    pub(crate) fn is_history_complete(&self) -> bool {
        self.dependency.troubles.get().is_none_or(|it| !it.history.has_dropped_some.load(Relaxed))
    }

    /// The recent trouble of a key, or of the name and all its keys, newest first.
    pub(crate) fn history(&self) -> Vec<Past> {
        let Some(troubles) = self.dependency.troubles.get() else { return Vec::new() };
        let is_own = |it: &Trouble| self.key().is_none_or(|key| it.key.as_deref() == Some(key));
        let spells = self.spells().into_iter().filter(is_own).take(KEPT);
        let spells = spells.map(|trouble| Past { trouble, ended: None, ending: None });
        let history = &troubles.history;
        let mut entries = unpoisoned(history.entries.lock());
        history.end_forgotten(&mut entries, self, Moment::now());
        let past = |entry: &Entry| {
            let calls = history.calls_of(entry, self);
            let mut trouble = Trouble { calls, ..entry.trouble.clone() };
            if entry.was_forced {
                trouble.cause += "; it was then forced open";
            }
            match &entry.progress {
                Progress::Ended(at, why) => Past { trouble, ended: Some(*at), ending: why.clone() },
                _ => Past { trouble, ended: None, ending: None },
            }
        };
        let kept = entries.iter().rev().filter(|it| is_own(&it.trouble)).map(past);
        let mut all: Vec<Past> = kept.chain(spells).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.trouble.began));
        all
    }
}
