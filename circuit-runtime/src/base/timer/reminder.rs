//! Runs a small job later, with no task and no runtime.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Instant;

use futures_timer::Delay;

use crate::base::sync::{shielded, unpoisoned};
use crate::base::time::Moment;

/// It owns the timer that wakes it, and so lives until that has rung.
struct Reminder<F> {
    job: Mutex<Option<F>>,
    delay: Mutex<Option<Delay>>,
}

/// Runs `job` at `moment`, on the helper thread that serves timers outside tokio.
///
/// Does nothing while tokio's clock is paused. The helper thread does not follow that clock, and a timer of tokio's
/// would make it jump whenever the test waits for I/O.
pub(crate) fn remind(moment: Moment, job: impl FnOnce() + Send + 'static) {
    if cfg!(circuit_loom) || is_clock_paused() {
        return;
    }
    let reminder = Arc::new(Reminder { job: Mutex::new(Some(job)), delay: Mutex::new(None) });
    let waker = Waker::from(Arc::clone(&reminder));
    // The timer panics if its thread could not be started.
    shielded(|| {
        let mut delay = Delay::new(moment.since(Moment::now()));
        if Pin::new(&mut delay).poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
        *unpoisoned(reminder.delay.lock()) = Some(delay);
    });
}

fn is_clock_paused() -> bool {
    let (before, real) = (Moment::now(), Instant::now());
    while Instant::now() == real {
        std::hint::spin_loop();
    }
    Moment::now() == before
}

impl<F: FnOnce()> Wake for Reminder<F> {
    fn wake(self: Arc<Self>) {
        let job = unpoisoned(self.job.lock()).take();
        job.and_then(shielded);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_job_runs_once_and_not_early() {
        let ((sender, ran), due) = (mpsc::channel(), Moment::now().plus(Duration::from_millis(20)));
        remind(due, move || sender.send(Moment::now()).unwrap());
        let long = Duration::from_secs(60);
        assert!(ran.recv_timeout(long).unwrap() >= due);
        assert_eq!(ran.recv_timeout(long), Err(RecvTimeoutError::Disconnected));
    }

    #[tokio::test(start_paused = true)]
    async fn on_a_paused_clock_the_job_is_dropped() {
        let (sender, ran) = mpsc::channel();
        remind(Moment::now(), move || sender.send(()).unwrap());
        assert_eq!(ran.try_recv(), Err(TryRecvError::Disconnected));
    }
}
