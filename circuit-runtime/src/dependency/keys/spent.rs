//! What evicted keys have spent of their rate, so that eviction gives none of it back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::base::time::Moment;
use crate::policies::rate::Usage;

/// The records may take this much for each of `max_keys`, which is about what a key takes.
const BYTES_FOR_A_KEY: usize = 2_000;
/// What a record takes besides its label and its times.
const OVERHEAD: usize = 200;

#[derive(Default)]
pub(super) struct Spent {
    by_key: HashMap<Arc<str>, Usage>,
    by_expiry: BTreeSet<(Moment, Arc<str>)>,
    bytes: usize,
    /// For each rate, at least the usage of every key whose record did not fit. Any unknown key may
    /// be one of them.
    overflow: HashMap<(u32, Duration), Usage>,
}

impl Spent {
    /// Each new record clears away at most a few others, so its cost is flat.
    pub(super) fn keep(&mut self, label: &Arc<str>, usage: Usage, max_keys: usize, now: Moment) {
        // The key has an older record if it came back while its rate was switched off.
        let older = self.remove(label).filter(|it| it.rate == usage.rate);
        let usage = usage.or_more(older.as_ref());
        self.bytes += size(label, &usage);
        self.by_expiry.insert((usage.expires(), Arc::clone(label)));
        self.by_key.insert(Arc::clone(label), usage);
        for _ in 0..8 {
            let is_full = self.bytes > max_keys.saturating_mul(BYTES_FOR_A_KEY);
            let oldest = self.by_expiry.first().filter(|(expires, _)| is_full || *expires <= now);
            let Some(label) = oldest.map(|(_, label)| Arc::clone(label)) else { return };
            if let Some(usage) = self.remove(&label).filter(|it| it.expires() > now) {
                let others = self.overflow.get(&usage.rate);
                self.overflow.insert(usage.rate, usage.or_more(others));
            }
        }
    }

    pub(super) fn take(
        &mut self,
        label: &str,
        rate: (u32, Duration),
        now: Moment,
    ) -> Option<Usage> {
        self.overflow.retain(|_, it| it.expires() > now);
        self.remove(label).or_else(|| self.overflow.get(&rate).cloned())
    }

    fn remove(&mut self, label: &str) -> Option<Usage> {
        let (label, usage) = self.by_key.remove_entry(label)?;
        self.bytes -= size(&label, &usage);
        self.by_expiry.remove(&(usage.expires(), label));
        Some(usage)
    }
}

fn size(label: &str, usage: &Usage) -> usize {
    OVERHEAD + label.len() + usage.bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;
    use crate::policies::rate::RateLimiter;

    #[test]
    fn a_key_that_is_kept_twice_does_not_stop_old_records_from_being_cleared() {
        let mut spent = Spent::default();
        for (second, label) in [0, 0].into_iter().chain(1..100).enumerate() {
            let (now, mut rate) =
                (at(second as i64 * 1_000), RateLimiter::new((5, Duration::from_secs(3))));
            rate.take(1, now);
            spent.keep(&label.to_string().into(), rate.usage(now).unwrap(), 1_000, now);
        }
        assert_eq!((spent.by_key.len(), spent.by_expiry.len()), (3, 3));
    }
}
