//! A circuit for each key of one breaker.
//!
//! Locks are taken in one order: the table, a shard of the index, a circuit.

mod eviction;
mod index;
mod label;
mod spent;

use std::cell::Cell;
use std::collections::HashMap;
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
use eviction::{EvictionQueue, STEPS};
use index::Index;
use label::Label;

/// Of one breaker. They are never forgotten, so their number needs a limit.
pub(crate) const MOST_CONTROLLED_KEYS: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TooManyControls;

impl Display for TooManyControls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{MOST_CONTROLLED_KEYS} keys are under a control of their own: lift some, or control the whole breaker"
        )
    }
}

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

    fn is_pinned(&self) -> bool {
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
}

impl Table {
    /// The control that a key's own settings put it under, which may be none at all.
    fn own_control(&self, label: &str) -> Option<Control> {
        let own = self.overrides.get(label).filter(|own| own.sets_control)?;
        Some(own.config.control().unwrap_or(Control::Reset))
    }

    /// Puts a key under a control, and keeps it for as long as that sets it apart from its name.
    fn control(&mut self, key: &Arc<Key>, control: Control, named: &Circuit) {
        key.circuit.control(control);
        key.is_pinned.store(key.circuit.held_by() != named.held_by(), Relaxed);
        self.queue.insert(key);
    }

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
        let own_control = table.own_control(label);
        let usage =
            config.rate_limit().and_then(|it| table.queue.spent.take(label, it, Moment::now()));
        let key = Arc::new(Key {
            label: label.into(),
            circuit: named.new_key(config, own_control.or(named.held_by())),
            last_used: AtomicI64::new(stamp(Moment::now())),
            is_pinned: AtomicBool::new(own_control.is_some()),
            is_held: AtomicBool::new(false),
        });
        if let Some(usage) = usage {
            key.circuit.take(|it| it.rate.iter_mut().for_each(|rate| rate.restore(&usage)));
        }
        self.index().insert(&key);
        table.queue.insert(&key);
        Found::New(key)
    }

    /// Controls one key. Fails, and changes nothing, if that would pin too many.
    pub(crate) fn control_one(
        &self,
        key: &Arc<Key>,
        control: Control,
        named: &Circuit,
    ) -> Result<(), TooManyControls> {
        let mut table = self.lock();
        let table = table.get_or_insert_default();
        let pins =
            !key.is_pinned() && Some(control).filter(|it| *it != Control::Reset) != named.held_by();
        if pins && table.queue.pinned() >= MOST_CONTROLLED_KEYS {
            return Err(TooManyControls);
        }
        table.control(key, control, named);
        Ok(())
    }

    /// Controls the named circuit and every key, with no key made in between. A reset leaves each
    /// key under the control that its own settings give it.
    ///
    /// Returns the keys that now have transitions to announce.
    pub(crate) fn control_all(&self, control: Control, named: &Circuit) -> Vec<Arc<Key>> {
        let mut table = self.lock();
        named.control(control);
        let Some(table) = table.as_deref_mut() else { return Vec::new() };
        for key in table.queue.keys().cloned().collect::<Vec<_>>() {
            let own = table.own_control(&key.label).filter(|_| control == Control::Reset);
            table.control(&key, own.unwrap_or(control), named);
        }
        table.with_events()
    }

    /// Puts new options in force. A control is applied or lifted only where its setting has changed,
    /// so that a reload does not undo what a person has done since.
    ///
    /// Returns the keys that now have transitions to announce.
    pub(crate) fn reconfigure(&self, sources: &Sources, named: &Circuit) -> Vec<Arc<Key>> {
        let mut table = self.lock();
        let (config, before) = (Arc::new(sources.config()), named.config().control());
        named.reconfigure(&config);
        let for_all = new_control(before, config.control(), named, Control::Reset);
        for_all.into_iter().for_each(|control| named.control(control));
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
            let is_apart = own.is_some() || key.is_pinned();
            if let Some(control) =
                new_control(before, own, &key.circuit, inherited).or(for_all.filter(|_| !is_apart))
            {
                table.control(&key, control, named);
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
