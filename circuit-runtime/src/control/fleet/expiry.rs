//! Ends timed controls on a thread of its own, since the fleet's task may be waiting for the store,
//! may have left the fleet, or may have gone with its runtime.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::Shared;

const LOOK: Duration = Duration::from_millis(250);

/// Starts the thread, unless it runs. The caller holds the enforcer's lock, which guards the flag.
pub(super) fn watch(shared: &Arc<Shared>) {
    if !shared.is_watching_expiries.swap(true, Relaxed) {
        let (own, thread) =
            (Arc::clone(shared), thread::Builder::new().name("circuit-expiry".to_owned()));
        // If there is no thread to be had, the next turn ends what has expired and tries again.
        shared.is_watching_expiries.store(thread.spawn(move || run(&own)).is_ok(), Relaxed);
    }
}

/// Returns once no control is left to expire.
fn run(shared: &Arc<Shared>) {
    // For its clock, which a test may have paused.
    let _runtime = shared.runtime.enter();
    loop {
        thread::sleep(LOOK);
        let enforcer = shared.enforcer();
        match enforcer.ledger.next_expiry() {
            None => return shared.is_watching_expiries.store(false, Relaxed),
            Some(end) if end <= enforcer.now() => shared.enforce(enforcer),
            Some(_) => {}
        }
    }
}
