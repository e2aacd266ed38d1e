//! What the handles, the task and the registry have in common.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::contact::Contact;
use super::enforce::{self, Enforcer};
use super::records::Census;
use super::request::Request;
use super::store::Trouble;
use super::view;
use crate::base::sync::unpoisoned;
use crate::policies::rate::share::Link;
use crate::registry::{Current, member::Member};

/// How often timed controls are checked for their end.
const LOOK: Duration = Duration::from_millis(250);

/// No lock is ever held across I/O, and the enforcer's
/// is taken first.
pub(super) struct Shared {
    pub(super) service: String,
    pub(super) id: String,
    pub(super) registry: Current,
    pub(super) runtime: Handle,
    pub(super) requests: mpsc::Sender<Request>,
    pub(super) enforcer: Mutex<Enforcer>,
    pub(super) is_watching_expiries: AtomicBool,
    pub(super) contact: Mutex<Contact>,
}

impl Shared {
    pub(super) fn enforcer(&self) -> MutexGuard<'_, Enforcer> {
        unpoisoned(self.enforcer.lock())
    }

    pub(super) fn contact(&self) -> MutexGuard<'_, Contact> {
        unpoisoned(self.contact.lock())
    }

    pub(super) fn link(&self) -> &Arc<Link> {
        &self.registry.subscribers.fleet
    }

    pub(super) fn settle(&self, problem: Option<Trouble>, census: Census) {
        Contact::settle(&self.contact, problem, census);
    }

    /// Brings the breakers and the view up to date with the ledger and the time.
    pub(super) fn enforce(self: &Arc<Self>, mut enforcer: MutexGuard<'_, Enforcer>) {
        enforcer.enforce(&self.registry);
        self.contact().view.controls = view::controls(&enforcer.ledger);
        if enforcer.ledger.next_expiry().is_some() {
            watch_expiries(self);
        }
    }
}

impl Member for Shared {
    fn adopt(&self) {
        if !enforce::IS_ENFORCING.get() {
            self.enforcer().adopt(&self.registry);
        }
    }
}

/// Timed controls end on a thread of their own, since the fleet's task may be waiting for the store, may have
/// left the fleet, or may have gone with its runtime. This starts that thread, unless it runs. The caller holds the enforcer's lock, which guards the flag.
fn watch_expiries(shared: &Arc<Shared>) {
    if !shared.is_watching_expiries.swap(true, Relaxed) {
        let (own, thread) =
            (Arc::clone(shared), thread::Builder::new().name("circuit-expiry".to_owned()));
        // If there is no thread to be had, the next turn ends what has expired and tries again.
        shared.is_watching_expiries.store(thread.spawn(move || end_on_time(&own)).is_ok(), Relaxed);
    }
}

/// Returns once no control is left to expire.
fn end_on_time(shared: &Arc<Shared>) {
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
