//! Keeps the ledger and the store's orders the same.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ledger::{Differences, Ledger, MEMORY};
use super::records::{self, Content, Millis, Order};
use super::store::{ANSWERING, Store, Trouble, Version};
use super::{FleetError, Shared};

/// The orders are read this often even if their version stands, in case they were evicted or edited.
const REREAD: Duration = Duration::from_secs(60);
/// Every replica reads all the orders at each change. Only controls of keys are refused past this.
const MOST_ORDERS: usize = 2_000;
const MOST_TRIES: usize = 50;

/// An order that has no stamp yet.
pub(super) struct Draft {
    pub(super) content: Content,
    pub(super) expires_in: Option<Duration>,
    /// When its caller will be told that it failed.
    pub(super) deadline: Instant,
}

pub(super) struct Orders {
    shared: Arc<Shared>,
    /// Of the store's orders, if the ledger is known to match them.
    version: Option<Version>,
    fetched: Instant,
    pub(super) skipped: usize,
}

impl Orders {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, version: None, fetched: Instant::now(), skipped: 0 }
    }

    pub(super) async fn follow(
        &mut self,
        store: &mut Store,
        version: Option<&Version>,
    ) -> Result<(), Trouble> {
        let is_known = self.version.as_deref() == Some(version.map_or(&[], Vec::as_slice));
        if is_known && self.fetched.elapsed() < REREAD { Ok(()) } else { self.fetch(store).await }
    }

    /// Takes what the store has, puts it in force, and gives back what the store has lost.
    pub(super) async fn fetch(&mut self, store: &mut Store) -> Result<(), Trouble> {
        let (now, version, stored) = store.read_orders().await?;
        let Differences { repairs, skipped } = {
            let mut enforcer = self.shared.enforcer();
            // The resets that it has missed may have been forgotten, so its own word is worthless.
            if enforcer.last_contact().is_some_and(|it| it + MEMORY < now) && !version.is_empty() {
                enforcer.ledger = Ledger::default();
            }
            enforcer.set_clock(now);
            let differences = enforcer.ledger.merge(&stored, now);
            enforcer.enforce(&self.shared.registry);
            differences
        };
        (self.version, self.fetched, self.skipped) = (None, Instant::now(), skipped);
        self.version = match repairs.is_empty() {
            true => Some(version),
            false => store.write_orders(&version, &repairs, now).await?,
        };
        Ok(())
    }

    /// Stores an order after all that came before it, and only then puts it in force here.
    pub(super) async fn give(
        &mut self,
        store: &mut Store,
        draft: Draft,
    ) -> Result<Millis, FleetError> {
        for _ in 0..MOST_TRIES {
            if Instant::now() + ANSWERING > draft.deadline {
                break;
            }
            if let Some(version) = &self.version {
                let (order, now) = self.stamp(&draft)?;
                let edit = [(order.field(), Some(records::encode(&order)))];
                self.version =
                    store.write_orders(version, &edit, now).await.map_err(FleetError::Store)?;
                if self.version.is_some() {
                    let (mut enforcer, stamp) = (self.shared.enforcer(), order.stamp);
                    enforcer.ledger.add(order);
                    enforcer.enforce(&self.shared.registry);
                    return Ok(stamp);
                }
                sleep(Duration::from_millis(fastrand::u64(..20))).await;
            }
            self.fetch(store).await.map_err(FleetError::Store)?;
        }
        Err(FleetError::Store("it was too slow, or other orders kept coming first".to_owned()))
    }

    fn stamp(&self, draft: &Draft) -> Result<(Order, Millis), FleetError> {
        let enforcer = self.shared.enforcer();
        let (ledger, now, mut content) = (&enforcer.ledger, enforcer.now(), draft.content.clone());
        if let Content::Control(control) = &mut content {
            let target = &control.target;
            if target.key.is_some() && ledger.len() >= MOST_ORDERS && !ledger.has(&target.field()) {
                return Err(FleetError::Invalid(format!(
                    "{MOST_ORDERS} controls hold or ended this week: control the whole breaker"
                )));
            }
            control.expires = draft.expires_in.map(|time| now + time.as_millis() as Millis);
        }
        let stamp = now.max(ledger.latest_stamp() + 1);
        Ok((Order { stamp, by: self.shared.id.clone(), content }, now))
    }
}
