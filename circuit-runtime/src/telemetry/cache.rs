//! Each thread's own references to the handles that breakers keep.
//!
//! Reaching a breaker's handles takes a lock and a reference count, which all its callers share.
//! A thread does that once for each lease, and from then on finds them here.

use std::cell::RefCell;
use std::sync::Arc;

use super::instruments::Instruments;
use crate::base::sync::shielded;
use crate::base::time::Moment;

/// Breakers that share an entry displace each other, which only costs time.
const ENTRIES: usize = 64;

struct Entry(RefCell<Option<Arc<Instruments>>>);

impl Drop for Entry {
    fn drop(&mut self) {
        // Dropping a handle runs the recorder's code, and a panic would abort an exiting thread.
        shielded(|| drop(self.0.take()));
    }
}

thread_local! {
    static CACHE: [Entry; ENTRIES] = const { [const { Entry(RefCell::new(None)) }; ENTRIES] };
}

/// Calls `write` with this thread's handles for the meter with this id, if they are good at `now`.
#[inline]
pub(super) fn with(meter: usize, now: Moment, write: impl FnOnce(&Arc<Instruments>)) -> bool {
    let is_good = |it: &&Arc<Instruments>| it.kept_by() == Some(meter) && it.is_leased(now);
    let written = CACHE.try_with(|entries| {
        write(entries[meter % ENTRIES].0.try_borrow().ok()?.as_ref().filter(is_good)?);
        Some(())
    });
    matches!(written, Ok(Some(())))
}

/// Leaves handles for this thread's next call, if their meter keeps them. The entry is in use only
/// if a recorder makes guarded calls.
pub(super) fn put(instruments: Arc<Instruments>) {
    if let Some(meter) = instruments.kept_by() {
        // Dropped after the borrow, because dropping a handle runs the recorder's code.
        let _expired = CACHE.try_with(|entries| {
            entries[meter % ENTRIES].0.try_borrow_mut().ok()?.replace(instruments)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put_new(kept_by: Option<usize>) {
        put(Arc::new(Instruments::new(&"cached".into(), Moment(0)..Moment(10), kept_by)));
    }

    #[test]
    fn a_meter_gets_back_only_the_handles_that_it_keeps_while_they_are_leased() {
        let is_found = |meter, now| with(meter, Moment(now), |_| ());
        put_new(None);
        assert!(!is_found(0, 0));
        put_new(Some(1));
        assert_eq!(
            [is_found(1, 9), is_found(1, 10), is_found(1 + ENTRIES, 9)],
            [true, false, false]
        );
    }

    #[test]
    fn handles_that_are_in_use_stay_in_their_entry() {
        put_new(Some(1));
        assert!(with(1, Moment(0), |_| put_new(Some(1 + ENTRIES))));
        assert!(with(1, Moment(0), |_| ()));
    }
}
