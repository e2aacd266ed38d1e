//! Keeps the ledger and the store's orders the same.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::command::FleetError;
use super::fault_order::FaultOrder;
use super::ledger::{DOUBT, Differences, Ledger, MEMORY};
use super::records::{self, Content, ControlOrder, Order};
use super::request::Draft;
use super::shared::Shared;
use super::store::{Edit, Store, Trouble, Version};
use super::target::Millis;
use super::turns::{HEARTBEAT, TURN};

/// How often the orders are read even if their version has not changed, in case somebody edited them by hand.
const REREAD: Duration = Duration::from_secs(60);
/// A replica that has not heard from the store for this long may have missed an order.
const AWAY: Duration = TURN.saturating_mul(3);
/// Every replica reads all the orders at each change, so their number needs a limit. At the limit, new orders for
/// keys are refused, but orders for whole breakers and settings are still taken.
const MOST_ORDERS: usize = 2_000;

pub(super) struct Orders {
    shared: Arc<Shared>,
    /// The version of the store's orders, if the ledger is known to match them.
    version: Option<Version>,
    /// The name of one field of the stored orders. The store can evict the orders and keep their version, so the
    /// loss is noticed by checking that this field still exists.
    witness: Option<Vec<u8>>,
    fetched: Instant,
    probed: Instant,
    heard: Instant,
    /// After losing the store for a while, this replica may have missed the end of an order. Until this time, the
    /// orders that it writes back to the store are marked as doubted.
    doubted_until: Millis,
    pub(super) skipped: usize,
}

impl Orders {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let now = Instant::now();
        Self {
            shared,
            version: None,
            witness: None,
            fetched: now,
            probed: now,
            heard: now,
            doubted_until: 0,
            skipped: 0,
        }
    }

    /// Fetches the orders if they have changed, or if the store has lost them. The replica that counts the reports
    /// checks for a loss at every turn, and the other replicas once per `HEARTBEAT`.
    pub(super) async fn follow(
        &mut self,
        store: &mut Store,
        version: Option<&Version>,
        is_counting: bool,
    ) -> Result<(), Trouble> {
        if self.fetched.elapsed() >= REREAD {
            store.find_nodes().await;
            return self.fetch(store).await;
        }
        if version.is_none() || version != self.version.as_ref() {
            return self.fetch(store).await;
        }
        let is_due = is_counting || self.probed.elapsed() >= Duration::from_millis(HEARTBEAT);
        if let Some(witness) = self.witness.as_ref().filter(|_| is_due) {
            if !store.has_order(witness).await? {
                return self.fetch(store).await;
            }
            self.probed = Instant::now();
        }
        self.heard = Instant::now();
        Ok(())
    }

    /// Reads the store's orders and puts them in force. Then writes back any orders that the store has lost.
    pub(super) async fn fetch(&mut self, store: &mut Store) -> Result<(), Trouble> {
        let (now, version, repairs) = self.read(store).await?;
        // An emptied store has no version, so write one even if there is nothing to repair. Otherwise a second loss
        // would look like no change.
        if repairs.is_empty() && !version.is_empty() {
            self.version = Some(version);
            return Ok(());
        }
        store.write_orders(&version, &repairs, now).await?;
        Ok(())
    }

    /// Stores an order after all that came before it, and only then puts it in force here.
    pub(super) async fn give(
        &mut self,
        store: &mut Store,
        draft: &mut Draft,
    ) -> Result<Millis, FleetError> {
        loop {
            let (now, version, mut edits) = self.read(store).await.map_err(FleetError::Store)?;
            if let Some(stamp) = self.landed(draft) {
                return Ok(stamp);
            }
            if !draft.has_time() {
                let cause = "it was too slow, or other orders kept coming first";
                return Err(FleetError::Store(cause.to_owned()));
            }
            let order = self.stamp(draft, now)?;
            edits.push((order.field(), Some(records::encode(&order))));
            draft.sent.push(order.stamp);
            let was_in_doubt = draft.in_doubt.swap(true, SeqCst);
            let written = store.write_orders(&version, &edits, now).await;
            if written.as_ref().map_or_else(|failure| failure.is_refusal, |is_written| !is_written)
            {
                draft.in_doubt.store(was_in_doubt, SeqCst);
            }
            if written.map_err(|failure| FleetError::Store(failure.into()))? {
                let (mut enforcer, stamp) = (self.shared.enforcer(), order.stamp);
                enforcer.ledger.add(order);
                self.shared.enforce(enforcer);
                return Ok(stamp);
            }
            sleep(Duration::from_millis(fastrand::u64(1..20))).await;
        }
    }

    /// Returns the store's time, its version, and the edits that would bring it up to date.
    async fn read(&mut self, store: &mut Store) -> Result<(Millis, Version, Vec<Edit>), Trouble> {
        let (now, version, stored) = store.read_orders().await?;
        let mut enforcer = self.shared.enforcer();
        // This replica has been away for longer than the store remembers resets. Its own orders may have been
        // lifted since, so it drops them and trusts the store.
        if enforcer.last_contact().is_some_and(|it| it + MEMORY < now) && !version.is_empty() {
            enforcer.ledger = Ledger::default();
        }
        enforcer.set_clock(now);
        let Differences { missing, forgotten, skipped } = enforcer.ledger.merge(&stored, now);
        self.shared.enforce(enforcer);

        if self.heard.elapsed() > AWAY {
            self.doubted_until = now + DOUBT;
        }
        let doubt = Some(self.doubted_until).filter(|until| now < *until);
        let restored = missing.into_iter().map(|mut order| {
            order.doubted_until = order.doubted_until.max(doubt).filter(|_| !order.is_lifting());
            (order.field(), Some(records::encode(&order)))
        });
        let edits = restored.chain(forgotten.into_iter().map(|field| (field, None))).collect();
        (self.version, self.skipped) = (None, skipped);
        self.witness = stored.into_iter().min_by_key(|(_, order)| order.len()).map(|it| it.0);
        [self.fetched, self.probed, self.heard] = [Instant::now(); 3];
        Ok((now, version, edits))
    }

    /// The stamp of an earlier write of the draft that reached the store after all.
    fn landed(&self, draft: &Draft) -> Option<Millis> {
        let enforcer = self.shared.enforcer();
        let mut own = enforcer.ledger.orders().filter(|order| order.by == self.shared.id);
        own.find(|order| draft.sent.contains(&order.stamp)).map(|order| order.stamp)
    }

    fn stamp(&self, draft: &Draft, now: Millis) -> Result<Order, FleetError> {
        let enforcer = self.shared.enforcer();
        let (ledger, mut content) = (&enforcer.ledger, draft.content.clone());
        if let Content::Control(ControlOrder { expires, .. })
        | Content::Fault(FaultOrder { expires, .. }) = &mut content
        {
            *expires = draft.expires_in.map(|time| now + time.as_millis() as Millis);
        }
        let stamp = now.max(ledger.latest_stamp() + 1);
        let order = Order { stamp, by: self.shared.id.clone(), doubted_until: None, content };
        let is_for_key = order.target().is_some_and(|it| it.key.is_some());
        if is_for_key && ledger.len() >= MOST_ORDERS && ledger.get(&order.field()).is_none() {
            return Err(FleetError::Invalid(format!(
                "{MOST_ORDERS} controls hold or ended this week: control the whole breaker"
            )));
        }
        Ok(order)
    }
}
