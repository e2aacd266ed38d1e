//! Captures what is logged.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use tracing::Level;
use tracing::subscriber::DefaultGuard;

/// This thread's log, as text.
#[derive(Clone)]
pub struct Log {
    text: Arc<Mutex<Vec<u8>>>,
    on_line: Arc<dyn Fn() + Send + Sync>,
}

impl Log {
    /// Captures until the guard is dropped, and calls `on_line` from inside the subscriber.
    pub fn capture(on_line: impl Fn() + Send + Sync + 'static) -> (Self, DefaultGuard) {
        Self::capture_at(Level::INFO, on_line)
    }

    /// Like [`Self::capture`], down to `level`.
    pub fn capture_at(
        level: Level,
        on_line: impl Fn() + Send + Sync + 'static,
    ) -> (Self, DefaultGuard) {
        // With only one subscriber in the process, tracing caches the interest of whichever thread
        // logs first, and a test without a subscriber would silence this one.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let log = Self { text: Arc::default(), on_line: Arc::new(on_line) };
        let writer = log.clone();
        let subscriber =
            tracing_subscriber::fmt().with_max_level(level).without_time().with_target(false);
        let subscriber = subscriber.with_ansi(false).with_writer(move || writer.clone()).finish();
        (log, tracing::subscriber::set_default(subscriber))
    }

    /// The lines so far.
    pub fn lines(&self) -> Vec<String> {
        let text = self.text.lock().unwrap().clone();
        String::from_utf8(text).unwrap().lines().map(|line| line.trim().to_owned()).collect()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.text.lock().unwrap().extend(bytes);
        (self.on_line)();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
