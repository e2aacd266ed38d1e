//! A circuit for each key of one breaker.
//!
//! Locks are taken in one order: the queue, a shard of the index, a circuit.

mod eviction;
mod index;
mod label;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use once_cell::race::OnceBox;
use once_cell::sync::Lazy;

use crate::base::state::{Control, State};
use crate::base::sync::{Mutex, MutexGuard, unpoisoned};
use crate::dependency::circuit::Circuit;
use eviction::EvictionQueue;
use index::Index;
use label::Label;

/// Orders the uses of keys. From the real clock, which keeps moving while tokio's is paused.
type Timestamp = u64;

fn now() -> Timestamp {
    static START: Lazy<Instant> = Lazy::new(Instant::now);
    START.elapsed().as_nanos() as Timestamp
}

/// In this order, all that a healthy call touches lies beside the reference count.
#[repr(C)]
pub(crate) struct Key {
    last_used: AtomicU64,
    pub(crate) circuit: Circuit,
    pub(crate) label: Arc<str>,
}

impl Key {
    fn last_used(&self) -> Timestamp {
        self.last_used.load(Relaxed)
    }

    fn touch(&self, stamp: Timestamp) {
        self.last_used.store(stamp, Relaxed);
    }
}

/// A key, and whether it had to be made.
pub(crate) enum Found {
    Known(Arc<Key>),
    New(Arc<Key>),
}

/// Both parts are made for the first key, since most breakers have none.
pub(crate) struct Keys {
    index: OnceBox<Index>,
    queue: Mutex<Option<Box<EvictionQueue>>>,
}

impl Keys {
    pub(crate) fn new() -> Self {
        Self { index: OnceBox::new(), queue: Mutex::new(None) }
    }

    /// Finds or makes a key. A new one takes its options and any manual control from `named`.
    pub(crate) fn get(&self, key: &dyn Display, named: &Circuit) -> Found {
        let index = self.index.get_or_init(|| Box::new(Index::new()));
        Label::with(key, |label| match index.get(label) {
            Some(key) => {
                key.touch(now());
                Found::Known(key)
            }
            None => self.add(label, index, named),
        })
    }

    #[cfg(feature = "admin")]
    pub(crate) fn find(&self, key: &str) -> Option<Arc<Key>> {
        Label::with(&key, |label| self.index.get()?.get(label))
    }

    fn add(&self, label: &str, index: &Index, named: &Circuit) -> Found {
        let mut queue = self.lock();
        if let Some(key) = index.get(label) {
            return Found::Known(key);
        }
        let queue: &mut EvictionQueue = queue.get_or_insert_default();
        let config = named.config();
        queue.trim(config.max_keys() as usize - 1, index);
        let key = Arc::new(Key {
            label: label.into(),
            circuit: Circuit::new(config, Control::behind(named.status().state())),
            last_used: AtomicU64::new(now()),
        });
        index.insert(&key);
        queue.insert(&key);
        Found::New(key)
    }

    /// Applies `change` to the named circuit and every key, with no key made in between.
    ///
    /// Returns the keys that now have transitions to announce.
    pub(crate) fn change_all(&self, named: &Circuit, change: impl Fn(&Circuit)) -> Vec<Arc<Key>> {
        let mut queue = self.lock();
        change(named);
        let (Some(queue), Some(index)) = (queue.as_deref_mut(), self.index.get()) else {
            return Vec::new();
        };
        queue.trim(named.config().max_keys() as usize, index);
        queue.keys().for_each(|key| change(&key.circuit));
        queue.keys().filter(|key| key.circuit.status().has_events()).cloned().collect()
    }

    /// Takes note that a key changed its state.
    pub(crate) fn update(&self, key: &Arc<Key>) {
        self.lock().get_or_insert_default().insert(key);
    }

    pub(crate) fn all(&self) -> Vec<Arc<Key>> {
        self.lock().iter().flat_map(|queue| queue.keys()).cloned().collect()
    }

    /// The number of keys in each state, or `None` if there has never been a key.
    pub(crate) fn by_state(&self) -> Option<[u32; State::ALL.len()]> {
        self.lock().as_ref().map(|queue| queue.by_state)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<EvictionQueue>>> {
        unpoisoned(self.queue.lock())
    }
}
