//! Controls, settings, rates and evidence that replicas share over Redis or Valkey. Needs the feature `fleet`.
//!
//! ```no_run
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), circuit_runtime::fleet::FleetError> {
//! let fleet = circuit_runtime::fleet::join("redis://localhost", "shop").await?;
//! let receipt = fleet.force_open("payments").await?;
//! println!("{} of {} replicas have cut it off", receipt.applied, receipt.replicas);
//! # Ok(()) }
//! ```
//!
//! The Redis or Valkey server is called the *store*. Only a call under a shared rate ever waits for the store, and
//! then for at most 250 ms. Anybody who can write to the store can control the breakers.

mod address;
mod applied;
mod census;
mod command;
mod contact;
mod count;
mod enforce;
mod evidence;
mod fault_order;
mod faults;
mod handle;
mod ledger;
mod rates;
mod receipt;
mod records;
mod replica;
mod request;
mod search;
mod shared;
mod silence;
#[cfg(all(test, feature = "test-util"))]
mod simulation;
mod store;
mod sync;
mod target;
mod troubles;
mod turns;
mod view;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::base::sync::shielded;
use crate::registry::Registry;
use address::Address;
pub use census::{BreakerView, OddOne, Refusal, TroubleView};
pub use command::{Command, FleetError};
use contact::Contact;
pub use handle::Fleet;
pub use rates::{RateShare, RateView};
pub use receipt::Receipt;
use replica::Replica;
pub use search::{FoundKeys, KeyView};
use shared::Shared;
pub use view::{ControlView, View};

const JOINING: Duration = Duration::from_secs(2);
const QUEUE: usize = 64;

/// Joins the replicas of `service`, with a task on the present tokio runtime. Call it once.
///
/// When this function returns, the stored controls and settings are in force, and rates with the scope `fleet` are
/// shared. If the store does not answer, the function still returns within two seconds. The replica then
/// logs a warning, and keeps trying in the background.
///
/// | Store | URL |
/// |---|---|
/// | one server | `redis://[user:password@]host[:port][/database]` |
/// | Sentinel | `redis+sentinel://[user:password@]host:port,host:port/master[/database]` |
/// | Cluster | `redis+cluster://[user:password@]host:port,host:port` |
///
/// Write `rediss` for TLS, with the feature `fleet-tls`.
///
/// # Errors
///
/// The URL is malformed, or the service's name is empty, over 128 bytes or has braces.
pub async fn join(url: impl AsRef<str>, service: impl AsRef<str>) -> Result<Fleet, FleetError> {
    let address = Address::parse(url.as_ref())
        .map_err(|remedy| FleetError::Invalid(format!("the fleet's URL is malformed: {remedy}")))?;
    let service = service.as_ref();
    if service.trim().is_empty() || service.len() > 128 || service.contains(['{', '}']) {
        let remedy = "a service's name must have 1 to 128 bytes and no braces";
        return Err(FleetError::Invalid(remedy.to_owned()));
    }
    Ok(join_at(address, service.to_owned(), rates::runtime()).await)
}

/// `for_rates` runs the task that draws shared rates.
async fn join_at(address: Address, service: String, for_rates: Handle) -> Fleet {
    let host = std::env::var("HOSTNAME").map(|host| host + "-").unwrap_or_default();
    let id = format!("{host}{}-{:08x}", std::process::id(), fastrand::u32(..));
    let ((requests, queue), (ready, first_turn)) = (mpsc::channel(QUEUE), oneshot::channel());
    let address = Arc::new(address);
    let shared = Arc::new(Shared {
        contact: Mutex::new(Contact::new(&service, &id)),
        service,
        id,
        registry: Registry::current(),
        runtime: Handle::current(),
        requests,
        enforcer: Mutex::default(),
        is_watching_expiries: AtomicBool::new(false),
    });
    shared.registry.set_member(Some(Arc::clone(&shared) as _));
    tokio::spawn(Replica::new(Arc::clone(&shared), Arc::clone(&address)).run(queue, ready));
    let drawer = rates::Drawer::new(&shared.registry, address, &shared.service, &shared.id);
    for_rates.spawn(drawer.run(rates::HEARTBEAT));
    let gives_up = tokio::time::Instant::now() + JOINING;
    let has_answered = tokio::time::timeout_at(gives_up, first_turn).await.is_ok();
    let _ = tokio::time::timeout_at(gives_up, rates::settle(shared.link())).await;
    if !has_answered {
        let service = shared.service.as_str();
        shielded(|| tracing::warn!(service, "the fleet's store has not answered yet; calls go on"));
        crate::telemetry::report_fleet(service, false, 0, 0);
    }
    Fleet { shared }
}

/// The fleet that this program is in.
#[cfg(feature = "admin")]
pub(crate) fn current() -> Option<Fleet> {
    let member: Arc<dyn std::any::Any + Send + Sync> = Registry::current().member()?;
    Some(Fleet { shared: member.downcast().ok()? })
}
