//! The recent outages of a name and of its keys.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::sync::unpoisoned;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::dependency::keys::Key;
use crate::policies::breaker::Change;

/// This many are kept of the name, and as many of all its keys, which so cannot push the name's out.
const KEPT: usize = 32;

/// An outage as people read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Logged {
    pub(crate) key: Option<Arc<str>>,
    /// How long ago it began.
    pub(crate) age: Duration,
    pub(crate) lasted: Duration,
    pub(crate) reason: String,
    /// Why it ended, unless it goes on.
    pub(crate) ending: Option<String>,
    pub(crate) refused: u64,
}

struct Entry {
    key: Option<Arc<str>>,
    began: Moment,
    reason: String,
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
    /// A key that was forgotten while open has no reason.
    Ended { at: Moment, reason: Option<Reason>, refused: u64 },
}

/// A key has no room for a count of its refusals, so each outage of a key borrows a place here.
#[derive(Default)]
pub(in crate::dependency) struct Log {
    /// The address of the key that has each place, or zero. A refusal reads them without a lock.
    addresses: [AtomicUsize; KEPT],
    refused: [AtomicU64; KEPT],
    /// Oldest first.
    entries: Mutex<VecDeque<Entry>>,
    has_dropped_some: AtomicBool,
}

impl Log {
    pub(in crate::dependency) fn count_refusal(&self, key: &Arc<Key>) {
        self.place_of(Arc::as_ptr(key).addr())
            .inspect(|&place| _ = self.refused[place].fetch_add(1, Relaxed));
    }

    fn place_of(&self, address: usize) -> Option<usize> {
        self.addresses.iter().position(|it| it.load(Relaxed) == address)
    }

    fn begin(&self, entries: &mut VecDeque<Entry>, breaker: &Breaker, change: Change) {
        let is_alike = |entry: &Entry| entry.key.is_some() == breaker.key.is_some();
        if entries.iter().filter(|it| is_alike(it)).count() >= KEPT {
            self.has_dropped_some.store(true, Relaxed);
            let ended = entries.iter().position(|it| is_alike(it) && !it.goes_on());
            let oldest = ended.or_else(|| entries.iter().position(is_alike));
            if let Some(mut entry) = oldest.and_then(|it| entries.remove(it)) {
                self.end(&mut entry, breaker, change.at, None);
            }
        }
        let progress = match (&breaker.key, self.place_of(0)) {
            (None, _) => Progress::OfName(breaker.dependency.totals.refused_by_name()),
            (Some(key), Some(place)) => {
                self.refused[place].store(0, Relaxed);
                self.addresses[place].store(Arc::as_ptr(key).addr(), Relaxed);
                Progress::OfKey(place, Arc::downgrade(key))
            }
            (Some(_), None) => return,
        };
        let (key, reason) = (breaker.label(), breaker.in_words(change.reason, change.at));
        entries.push_back(Entry { key, began: change.at, reason, was_forced: false, progress });
    }

    fn end(&self, entry: &mut Entry, breaker: &Breaker, at: Moment, reason: Option<Reason>) {
        let refused = self.refused_in(entry, breaker);
        if let Progress::OfKey(place, _) = entry.progress {
            self.addresses[place].store(0, Relaxed);
        }
        entry.progress = Progress::Ended { at, reason, refused };
    }

    fn refused_in(&self, entry: &Entry, breaker: &Breaker) -> u64 {
        match entry.progress {
            Progress::OfName(before) => {
                breaker.dependency.totals.refused_by_name().saturating_sub(before)
            }
            Progress::OfKey(place, _) => self.refused[place].load(Relaxed),
            Progress::Ended { refused, .. } => refused,
        }
    }

    fn end_forgotten(&self, entries: &mut VecDeque<Entry>, breaker: &Breaker, now: Moment) {
        let is_forgotten = |it: &&mut Entry| matches!(&it.progress, Progress::OfKey(_, key) if key.strong_count() == 0);
        entries
            .iter_mut()
            .filter(is_forgotten)
            .for_each(|entry| self.end(entry, breaker, now, None));
    }
}

impl Entry {
    fn goes_on(&self) -> bool {
        !matches!(self.progress, Progress::Ended { .. })
    }
}

impl Breaker {
    /// Follows each transition, in order.
    pub(in crate::dependency) fn log_outage(&self, change: Change) {
        let refuses = |state: State| state.refuses_all() || state == State::HalfOpen;
        let begins = refuses(change.to);
        let is_forced_meanwhile = change.to == State::ForcedOpen && refuses(change.from);
        if change.is_shadow
            || refuses(change.from) == begins && !is_forced_meanwhile
            || !refuses(change.from) && self.is_forced_with_its_name()
        {
            return;
        }
        let log = self.dependency.totals.outages.get_or_init(Box::default);
        let mut entries = unpoisoned(log.entries.lock());
        log.end_forgotten(&mut entries, self, change.at);
        if !refuses(change.from) {
            return log.begin(&mut entries, self, change);
        }
        if let Some(entry) =
            entries.iter_mut().find(|it| it.goes_on() && it.key.as_deref() == self.key())
        {
            match is_forced_meanwhile {
                true => entry.was_forced = true,
                false => log.end(entry, self, change.at, Some(change.reason)),
            }
        }
    }

    /// Whether [`Self::outages`] has every outage since the process began.
    pub(crate) fn are_outages_complete(&self) -> bool {
        self.dependency.totals.outages.get().is_none_or(|it| !it.has_dropped_some.load(Relaxed))
    }

    /// The recent outages of the name and all its keys, newest first.
    pub(crate) fn outages(&self) -> Vec<Logged> {
        let Some(log) = self.dependency.totals.outages.get() else { return Vec::new() };
        let (now, mut entries) = (Moment::now(), unpoisoned(log.entries.lock()));
        log.end_forgotten(&mut entries, self, now);
        let logged = |entry: &Entry| {
            let (end, ending) = match entry.progress {
                Progress::Ended { at, reason: Some(reason), .. } => (at, Some(reason.to_string())),
                Progress::Ended { at, .. } => (at, Some("the key was forgotten".to_owned())),
                _ => (now, None),
            };
            Logged {
                key: entry.key.clone(),
                age: now.since(entry.began),
                lasted: end.since(entry.began),
                reason: entry.reason.clone()
                    + if entry.was_forced { "; it was then forced open" } else { "" },
                ending,
                refused: log.refused_in(entry, self),
            }
        };
        entries.iter().rev().map(logged).collect()
    }
}
