//! Each thread's own references to the handles that breakers keep.
//!
//! Reaching a breaker's handles takes a lock and a reference count, which all its callers share.
//! A thread does that once for each lease, and from then on finds them here.

use std::cell::Cell;
use std::sync::Arc;

use super::instruments::Instruments;
use crate::base::sync::shielded;

/// Breakers that share a slot displace each other, which only costs time.
const SLOTS: usize = 64;

struct Slot(Cell<Option<Arc<Instruments>>>);

impl Drop for Slot {
    fn drop(&mut self) {
        // Dropping a handle runs the recorder's code, and a panic would abort an exiting thread.
        shielded(|| drop(self.0.take()));
    }
}

thread_local! {
    static CACHE: [Slot; SLOTS] = const { [const { Slot(Cell::new(None)) }; SLOTS] };
}

/// Takes out this thread's handles for the meter with this id, if it has any.
#[inline(always)]
pub(super) fn take(meter: usize) -> Option<Arc<Instruments>> {
    let taken = CACHE.try_with(|slots| slots[meter % SLOTS].0.take()).ok()?;
    taken.filter(|instruments| instruments.kept_by() == Some(meter))
}

/// Leaves handles for this thread's next call, if their meter keeps them.
#[inline(always)]
pub(super) fn put(instruments: Arc<Instruments>) {
    if let Some(meter) = instruments.kept_by() {
        let _ = CACHE.try_with(|slots| slots[meter % SLOTS].0.set(Some(instruments)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::Moment;

    fn put_new(kept_by: Option<usize>) {
        put(Arc::new(Instruments::new(&"cached".into(), Moment(0)..Moment::NEVER, kept_by)));
    }

    #[test]
    fn a_meter_gets_back_only_the_handles_that_it_keeps() {
        put_new(None);
        assert!(take(0).is_none());
        put_new(Some(1));
        assert_eq!(take(1).and_then(|it| it.kept_by()), Some(1));
        put_new(Some(1));
        assert!(take(1 + SLOTS).is_none());
    }
}
