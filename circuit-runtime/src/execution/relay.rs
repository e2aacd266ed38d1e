//! Passes a stream's wake-ups on, and notes when they came, since its reader may be slow to come back.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use crate::base::sync::unpoisoned;
use crate::base::time::Moment;

pub(super) struct Relay {
    shared: Arc<Shared>,
    /// Wakes `shared`.
    own: Waker,
    /// A copy of the one in `shared`, so that a poll by the same task takes no lock.
    reader: Waker,
}

struct Shared {
    reader: Mutex<Waker>,
    /// When it was first woken since the last poll, or `Moment::NEVER`.
    woken: AtomicI64,
}

impl Relay {
    pub(super) fn new() -> Self {
        let reader = Waker::noop().clone();
        let woken = AtomicI64::new(Moment::NEVER.0);
        let shared = Arc::new(Shared { reader: Mutex::new(reader.clone()), woken });
        Self { own: Waker::from(Arc::clone(&shared)), shared, reader }
    }

    /// Comes before each poll. Returns since when the stream has been ready for it, if the stream has said so.
    #[inline]
    pub(super) fn listen(&mut self, reader: &Waker) -> Option<Moment> {
        if !self.reader.will_wake(reader) {
            self.change_reader(reader);
        }
        let woken = &self.shared.woken;
        (woken.load(Relaxed) != Moment::NEVER.0)
            .then(|| Moment(woken.swap(Moment::NEVER.0, Relaxed)))
    }

    /// What to poll the stream with.
    #[inline]
    pub(super) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.own)
    }

    fn change_reader(&mut self, reader: &Waker) {
        // The waker from before is dropped after the lock, as it may be the last of its task.
        let _before = std::mem::replace(&mut self.reader, reader.clone());
        *unpoisoned(self.shared.reader.lock()) = reader.clone();
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.fetch_min(Moment::now().0, Relaxed);
        let reader = unpoisoned(self.reader.lock()).clone();
        reader.wake();
    }
}
