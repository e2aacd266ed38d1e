//! Passes a stream's wake-ups on, and notes how long its reader takes to come back.

use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use crate::base::sync::unpoisoned;
use crate::base::time::Moment;

/// The reader's waker, and when it was first woken since it last polled.
#[derive(Default)]
pub(super) struct Relay(Mutex<(Option<Waker>, Option<Moment>)>);

impl Relay {
    /// Comes before each poll. Returns how long the stream had been ready for it.
    pub(super) fn listen(&self, reader: &Waker) -> Duration {
        let fresh = (Some(reader.clone()), None);
        // The waker from before is dropped after the lock, as it may be the last of its task.
        let (_before, woken) = std::mem::replace(&mut *unpoisoned(self.0.lock()), fresh);
        woken.map_or(Duration::ZERO, |at| Moment::now().since(at))
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        let mut state = unpoisoned(self.0.lock());
        state.1.get_or_insert_with(Moment::now);
        let reader = state.0.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}
