//! For testing code that uses breakers. Needs the feature `test-util`.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tokio::runtime::Builder;

use crate::registry::isolation::Isolated;

/// Gives this thread fresh breakers, settings and subscribers until the guard is dropped.
///
/// Tests run in parallel, and would otherwise share each breaker. Tasks spawned under
/// `#[tokio::test]` run on the test's thread and are isolated with it; for other threads,
/// see [`Isolation::extend_to`].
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
    let isolated = Isolated::new();
    isolated.enter();
    Isolation(isolated, PhantomData)
}

/// Ends the isolation when dropped. From [`isolate`].
#[must_use = "the isolation ends when this is dropped: bind it with `let _guard = ...`"]
pub struct Isolation(Arc<Isolated>, PhantomData<*const ()>);

impl Isolation {
    /// Gives every thread of a runtime these same breakers, its blocking threads too.
    ///
    /// This sets the builder's `on_thread_start`. A builder keeps only one such hook, so this replaces any earlier
    /// hook, and a later hook replaces this one.
    pub fn extend_to<'a>(&self, runtime: &'a mut Builder) -> &'a mut Builder {
        let isolated = Arc::clone(&self.0);
        runtime.on_thread_start(move || isolated.enter())
    }
}

impl Drop for Isolation {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl fmt::Debug for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Isolation").finish_non_exhaustive()
    }
}
