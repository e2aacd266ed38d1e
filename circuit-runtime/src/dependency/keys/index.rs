//! Finds a key by its label. Sharded, so that calls on different keys rarely touch the same lock.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use rapidhash::fast::RandomState;

use super::Key;
use crate::base::sync::{OwnLine, RwLock, unpoisoned};

const SHARDS: usize = 64;

/// Keys come from outside, so it has the standard library's hash, which resists chosen keys.
type Map = HashMap<Arc<str>, Arc<Key>>;

pub(super) struct Index {
    /// It only picks a shard, where keys that collide cost no more than a shared lock.
    hasher: RandomState,
    shards: [OwnLine<RwLock<Map>>; SHARDS],
}

impl Index {
    pub(super) fn new() -> Self {
        let shards = std::array::from_fn(|_| OwnLine(RwLock::new(Map::default())));
        Self { hasher: RandomState::new(), shards }
    }

    pub(super) fn get(&self, label: &str) -> Option<Arc<Key>> {
        unpoisoned(self.shard(label).read()).get(label).cloned()
    }

    pub(super) fn insert(&self, key: &Arc<Key>) {
        unpoisoned(self.shard(&key.label).write()).insert(Arc::clone(&key.label), Arc::clone(key));
    }

    /// Removes a key unless a call or a handle holds it. `key` is a copy of the queue's reference.
    pub(super) fn remove_if_idle(&self, key: &Arc<Key>) -> bool {
        let mut shard = unpoisoned(self.shard(&key.label).write());
        // New references come only through this shard or the queue, and both are locked.
        Arc::strong_count(key) == 3 && shard.remove(&key.label).is_some()
    }

    fn shard(&self, label: &str) -> &RwLock<Map> {
        &self.shards[self.hasher.hash_one(label) as usize % SHARDS].0
    }
}
