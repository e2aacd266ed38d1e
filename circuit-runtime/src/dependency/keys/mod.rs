//! A circuit for each key of one breaker.
//!
//! Locks are taken in one order: the table, a shard of the index, a circuit.

mod controls;
mod eviction;
#[cfg(feature = "fleet")]
mod fleet;
mod index;
mod label;
mod spent;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use once_cell::race::OnceBox;

use crate::base::state::{Control, State};
use crate::base::sync::{Mutex, MutexGuard, unpoisoned};
use crate::base::time::Moment;
use crate::dependency::circuit::Circuit;
use crate::options::{Config, Sources};
#[cfg(feature = "settings")]
pub(crate) use controls::MOST_CONTROLLED_KEYS;
pub(crate) use controls::TooManyControls;
use controls::{Hold, order_of};
use eviction::{EvictionQueue, STEPS};
use index::Index;
use label::Label;

/// Orders the uses of keys.
type Timestamp = i64;

/// A thread's stamps always rise, even while its clock is paused.
#[inline]
fn stamp(now: Moment) -> Timestamp {
    thread_local!(static LAST: Cell<Timestamp> = const { Cell::new(Timestamp::MIN) });
    LAST.set(now.0.max(LAST.get() + 1));
    LAST.get()
}

pub(crate) struct Key {
    last_used: AtomicI64,
    pub(crate) circuit: Circuit,
    pub(crate) label: Arc<str>,
    /// Written only under the table's lock.
    is_pinned: AtomicBool,
    /// Likewise. It would have been evicted, had it not been in use.
    is_held: AtomicBool,
}

impl Key {
    fn last_used(&self) -> Timestamp {
        self.last_used.load(Relaxed)
    }

    /// Whether it has a control of its own.
    pub(crate) fn is_pinned(&self) -> bool {
        self.is_pinned.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        self.is_held.load(Relaxed)
    }

    /// Notes a use.
    #[inline]
    pub(crate) fn touch(&self, now: Moment) {
        self.last_used.store(stamp(now), Relaxed);
    }
}

/// A key, and whether it had to be made.
pub(crate) enum Found {
    Known(Arc<Key>),
    New(Arc<Key>),
}

/// A key's own settings.
struct Override {
    config: Arc<Config>,
    sets_control: bool,
}

#[derive(Default)]
struct Table {
    queue: EvictionQueue,
    overrides: HashMap<Arc<str>, Override>,
    /// The keys that a person or the fleet has controlled one by one.
    singled_out: HashSet<Arc<str>>,
}

impl Table {
    fn with_events(&self) -> Vec<Arc<Key>> {
        self.queue.keys().filter(|key| key.circuit.status().has_events()).cloned().collect()
    }
}

/// Both parts are made for the first key, since most breakers have none.
pub(crate) struct Keys {
    index: OnceBox<Index>,
    table: Mutex<Option<Box<Table>>>,
}

impl Keys {
    pub(crate) fn new() -> Self {
        Self { index: OnceBox::new(), table: Mutex::new(None) }
    }

    /// Finds or makes a key. A new one takes its options and any manual control from `named`.
    pub(crate) fn get(&self, key: &dyn Display, named: &Circuit) -> Found {
        Label::with(key, |label| match self.index().get(label) {
            Some(key) => Found::Known(key),
            None => self.add(self.lock().get_or_insert_default(), label, named),
        })
    }

    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(crate) fn find(&self, key: &str) -> Option<Arc<Key>> {
        Label::with(&key, |label| self.index.get()?.get(label))
    }

    fn add(&self, table: &mut Table, label: &str, named: &Circuit) -> Found {
        if let Some(key) = self.index().get(label) {
            return Found::Known(key);
        }
        let shared = named.config();
        table.queue.trim(shared.max_keys() as usize, 1, STEPS, self.index());
        let config = table.overrides.get(label).map_or(shared, |own| Arc::clone(&own.config));
        let control = table.usual_hold(label, named).0;
        let usage =
            config.rate_limit().and_then(|it| table.queue.spent.take(label, it, Moment::now()));
        let key = Arc::new(Key {
            label: label.into(),
            circuit: named.new_key(config, Some(control).filter(|it| *it != Control::Reset)),
            last_used: AtomicI64::new(stamp(Moment::now())),
            is_pinned: AtomicBool::new(table.own_control(label).is_some()),
            is_held: AtomicBool::new(false),
        });
        if let Some(usage) = usage {
            key.circuit.take(|it| it.restore(&usage));
        }
        self.index().insert(&key);
        table.queue.insert(&key);
        Found::New(key)
    }

    /// Puts new options in force. A control is applied or lifted only where its setting has changed,
    /// so that a reload does not undo what a person has done since. Under a control of the fleet's,
    /// the setting waits for that to end.
    ///
    /// Returns the keys that now have transitions to announce.
    pub(crate) fn reconfigure(&self, sources: &Sources, named: &Circuit) -> Vec<Arc<Key>> {
        let mut table = self.lock();
        let (config, before) = (Arc::new(sources.config()), named.config().control());
        named.reconfigure(&config);
        let is_ordered = order_of(named).is_some();
        let for_all =
            new_control(before, config.control(), named, Control::Reset).filter(|_| !is_ordered);
        if let Some(control) = for_all {
            Hold::manual(control).put_on(named);
        }
        if table.is_none() && sources.keys().next().is_none() {
            return Vec::new();
        }

        let table = table.get_or_insert_default();
        let controls_before: Vec<_> = table
            .queue
            .keys()
            .map(|key| (Arc::clone(key), table.own_control(&key.label)))
            .collect();
        let own = |key: &Arc<str>| {
            let (config, sets_control) =
                (Arc::new(sources.of_key(key).config()), sources.sets_control_of(key));
            (Label::with(key, |label| label.into()), Override { config, sets_control })
        };
        table.overrides = sources.keys().map(own).collect();
        for (key, before) in controls_before {
            key.circuit
                .reconfigure(table.overrides.get(&key.label).map_or(&config, |own| &own.config));
            let (own, inherited) =
                (table.own_control(&key.label), named.held_by().unwrap_or(Control::Reset));
            let is_singled_out = table.singled_out.contains(&key.label);
            let obeys_fleet =
                if is_singled_out { order_of(&key.circuit).is_some() } else { is_ordered };
            let for_all = for_all.filter(|_| own.is_none() && !is_singled_out);
            match new_control(before, own, &key.circuit, inherited).or(for_all) {
                Some(control) if !obeys_fleet => table.control(&key, Hold::manual(control), false),
                _ if own != before => table.pin(&key),
                _ => {}
            }
        }
        for key in sources.keys().filter(|key| sources.sets_control_of(key)) {
            Label::with(key, |label| self.add(table, label, named));
        }
        table.queue.trim(config.max_keys() as usize, 0, usize::MAX, self.index());
        table.with_events()
    }

    /// Lets go of a key that has kept the table over its cap.
    #[cold]
    pub(crate) fn release(&self, key: Arc<Key>, named: &Circuit) {
        let mut table = self.lock();
        let queue = &mut table.get_or_insert_default().queue;
        key.is_held.store(false, Relaxed);
        queue.insert(&key);
        drop(key);
        queue.trim(named.config().max_keys() as usize, 0, STEPS, self.index());
    }

    /// Takes note that a key changed its state.
    pub(crate) fn update(&self, key: &Arc<Key>) {
        self.lock().get_or_insert_default().queue.insert(key);
    }

    pub(crate) fn all(&self) -> Vec<Arc<Key>> {
        self.lock().iter().flat_map(|table| table.queue.keys()).cloned().collect()
    }

    /// The number of keys in each state, or `None` if there has never been a key.
    pub(crate) fn by_state(&self) -> Option<[u32; State::ALL.len()]> {
        self.lock().as_ref().map(|table| table.queue.by_state)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Box::new(Index::new()))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<Table>>> {
        unpoisoned(self.table.lock())
    }
}

/// What to do to a circuit whose `control` setting was `before` and is `after`.
fn new_control(
    before: Option<Control>,
    after: Option<Control>,
    circuit: &Circuit,
    lifted: Control,
) -> Option<Control> {
    let is_in_force = circuit.held_by() == before.filter(|it| *it != Control::Reset);
    after.or(is_in_force.then_some(lifted)).filter(|_| before != after)
}

/// Whether `key` is shown as `label`.
pub(crate) fn has_label(key: &str, label: &str) -> bool {
    Label::with(&key, |own| own == label)
}
