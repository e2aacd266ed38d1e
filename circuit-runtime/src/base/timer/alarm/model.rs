//! What the model checker needs of an alarm.

use super::*;

/// An alarm that belongs to no thread.
#[derive(Clone, Copy)]
pub struct Model(&'static Arc<Alarm>);

impl Default for Model {
    fn default() -> Self {
        Self(Box::leak(Box::new(Arc::new(Alarm::new()))))
    }
}

impl Model {
    /// Holds an entry, if it gets one, for as long as the result lives.
    pub fn register(self, seconds: u64, waker: Waker) -> Option<impl Send> {
        let limit = Moment::now().plus(std::time::Duration::from_secs(seconds));
        Registration::with(self.0, None, limit, waker, || true)
    }

    /// As its timer does.
    pub fn ring(self) {
        self.0.ring();
    }

    /// Whether it has a timer that will ring it, and how many entries are held.
    pub fn read(self) -> (bool, u32) {
        let is_running = !matches!(**unpoisoned(self.0.timer.lock()), Timer::Stopped);
        (is_running, self.0.lock().free.count_zeros())
    }
}
