//! Real replicas around a store in memory, on a paused clock.

mod cases;
#[cfg(feature = "inject")]
mod faults;
mod random;
mod rates;
mod scripts;
mod store;
mod traces;
mod troubles;

use std::time::Duration;

use tokio::runtime::Handle;

use super::address::Address;
use super::request::Request;
use super::{Fleet, Receipt, join_at};
use crate::base::state::State;
use crate::control::testing::isolate;
use crate::dependency::Breaker;
use crate::options::Config;
use crate::registry::api::register;
pub(super) use store::Link;
use store::Server;

/// A replica with one breaker, `pay`, and a registry of its own. Dropping it is a crash.
struct Process {
    pay: Breaker,
    fleet: Fleet,
    link: Link,
}

impl Process {
    async fn start(server: &Server) -> Self {
        let config = Config::builder().open_for(Duration::from_secs(600)).build().unwrap();
        Self::start_with(server.link(), config).await
    }

    async fn start_with(link: Link, config: Config) -> Self {
        let _guard = isolate();
        let pay = register("pay", config).unwrap();
        let fleet =
            join_at(Address::simulated(link.clone()), "shop".to_owned(), Handle::current()).await;
        Self { pay, fleet, link }
    }

    fn cut(&self, is_cut: bool) {
        self.link.wire().is_cut = is_cut;
    }

    fn state(&self, key: Option<&str>) -> State {
        self.pay.for_optional_key(key).state()
    }
}

impl Drop for Process {
    /// The task ends, and the store hears nothing of it.
    fn drop(&mut self) {
        self.cut(true);
        let _ =
            self.fleet.shared.requests.try_send(Request::Leave(tokio::sync::oneshot::channel().0));
        // This ends the thread that waits for expiries.
        self.fleet.shared.enforcer().ledger = Default::default();
    }
}

async fn start<const N: usize>() -> (Server, [Process; N]) {
    let (server, mut all) = (Server::new(), Vec::new());
    for _ in 0..N {
        all.push(Process::start(&server).await);
    }
    wait(3.0).await;
    (server, all.try_into().ok().unwrap())
}

async fn wait(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

fn counts(receipt: &Receipt) -> [usize; 3] {
    [receipt.applied, receipt.pending, receipt.replicas]
}
