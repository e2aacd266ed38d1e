//! For testing code that uses breakers. Needs the feature `test-util`.

use std::fmt;
use std::rc::Rc;

use crate::registry::isolation::{self, Isolated};

/// Gives this thread fresh breakers, settings and subscribers until the guard is dropped.
///
/// Tests run in parallel, and would otherwise share each breaker. Tasks spawned under
/// `#[tokio::test]` run on the test's thread and are isolated with it; other threads are not.
///
/// ```
/// use circuit_runtime::{Config, testing};
///
/// let guard = testing::isolate();
/// circuit_runtime::register("mail", Config::default())?;
/// drop(guard);
/// assert!(circuit_runtime::breaker("mail").is_none());
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
pub fn isolate() -> Isolation {
    Isolation(isolation::begin())
}

/// Ends the isolation when dropped. From [`isolate`].
#[must_use = "the isolation ends when this is dropped: bind it with `let _guard = ...`"]
pub struct Isolation(Rc<Isolated>);

impl Drop for Isolation {
    fn drop(&mut self) {
        isolation::end(&self.0);
    }
}

impl fmt::Debug for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Isolation").finish_non_exhaustive()
    }
}
