//! Follows a settings file.
//!
//! It reads the file by its path again and again, which sees through a rename, a swapped symlink and
//! a network file system alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::apply::reload;
use super::{Settings, source};
use crate::options::{ConfigError, Source};
use crate::registry::Registry;

const INTERVAL: Duration = Duration::from_millis(250);

/// Loads a file, applies it, and goes on applying it whenever it changes.
///
/// An edit takes effect within a second, once the file has stopped changing. A bad one is logged
/// and leaves the last good settings in force. The environment is laid over the file each time.
///
/// ```no_run
/// circuit_runtime::watch("circuit.toml")?;
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
///
/// # Errors
///
/// As for [`Settings::load`] and [`configure`](crate::configure). The file is then not followed.
pub fn watch(path: impl AsRef<Path>) -> Result<Watcher, ConfigError> {
    let (registry, shown) = (Registry::current(), path.as_ref().to_owned());
    // The program may change its working directory later.
    let path: PathBuf = std::path::absolute(&shown).unwrap_or_else(|_| shown.clone());
    let first = source::read(&path);
    let apply = move |text: &Result<String, String>| {
        reload(&registry, Source::Local, Settings::of_file(&shown, text))
    };
    apply(&first)?;

    let is_stopped = Arc::new(AtomicBool::new(false));
    let (stop, mut edits) = (Arc::clone(&is_stopped), Edits { applied: first, pending: None });
    let follow = move || {
        while !stop.load(Relaxed) {
            // A refusal has been logged, and there is nobody else to tell.
            let _ = edits.settled(source::read(&path)).map(&apply);
            thread::park_timeout(INTERVAL);
        }
    };
    let thread = thread::Builder::new().name("circuit-settings".to_owned()).spawn(follow);
    let thread = thread
        .map_err(|error| format!("the settings were applied, but cannot be followed: {error}"))?;
    Ok(Watcher { thread, is_stopped })
}

/// From [`watch`]. Dropping it does not stop the watching.
#[derive(Debug)]
pub struct Watcher {
    thread: JoinHandle<()>,
    is_stopped: Arc<AtomicBool>,
}

impl Watcher {
    /// Stops following the file. The settings stay in force.
    pub fn stop(self) {
        self.is_stopped.store(true, Relaxed);
        self.thread.thread().unpark();
        let _ = self.thread.join();
    }
}

/// Waits for two equal readings, so that a file is not applied while it is half written.
struct Edits<T> {
    applied: T,
    pending: Option<T>,
}

impl<T: PartialEq> Edits<T> {
    fn settled(&mut self, reading: T) -> Option<&T> {
        let is_steady = self.pending.take().is_some_and(|pending| pending == reading);
        if reading == self.applied {
            return None;
        }
        if !is_steady {
            self.pending = Some(reading);
            return None;
        }
        self.applied = reading;
        Some(&self.applied)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reading_that_repeats_is_applied_and_only_once() {
        let mut edits = Edits { applied: "old", pending: None };
        let readings = ["old", "", "ne", "new", "new", "new", "", "new"];
        let applied: Vec<&str> =
            readings.into_iter().filter_map(|it| edits.settled(it).copied()).collect();
        assert_eq!(applied, ["new"]);
    }
}
