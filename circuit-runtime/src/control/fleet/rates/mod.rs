//! The task that leases this replica its shares of the rates that are stated for the whole fleet.
//!
//! 1. A replica admits a call only if that fits into its lease, with what it has spent in the last period.
//! 2. The store keeps what each replica *holds*: the greater of its lease and what it has spent. One script
//!    grants a lease only out of what the others do not hold. So all calls of any period fit into the rate.
//! 3. What to ask for is worked out here, by [`plan`]. A wrong plan can waste the rate, but cannot exceed it.
//! 4. A lease that is not renewed ends, and the replica falls back to an equal part. The store frees a silent
//!    replica's share one period after its lease has ended.
//! 5. A store that may have lost leases raises none for 1.5 s, in which the replicas tell it theirs. A replica that
//!    has been without the store asks for no more for five seconds, while the others find it again.
//!
//! This task has its own connection and its own pace, so that a lease does not run out while the task that syncs
//! orders and reports is slow.

mod plan;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::address::Address;
use super::store::{Store, Trouble};
use super::target::Target;
use crate::base::sync::shielded;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::policies::rate::share::{LEASE, Lease, Link, RENEWAL, Use};
use crate::registry::Current;
use plan::{Others, Planner, Wants};
pub(super) use view::of_entries;
pub use view::{RateShare, RateView};

const SCRIPT: &str = include_str!("lease.lua");
/// The keys for which one replica holds leases, over all its breakers.
const MOST_KEYS: usize = 256;
/// A key keeps its lease for this long after its last call, unless another needs its place.
const IDLE: Duration = Duration::from_secs(600);
/// The least time between two turns of this task, however often the task is woken.
const LEAST_GAP: Duration = Duration::from_millis(50);
const CAUTION: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[derive(Serialize)]
struct Request {
    /// The rate as this replica states it.
    calls: u32,
    millis: f64,
    has: u32,
    spent: u64,
    /// The store has known this rate before, so if it has no record, it has lost one.
    was_leased: bool,
    #[serde(flatten)]
    wants: Wants,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Answer {
    lease: f64,
    /// The lowest rate that any replica states.
    calls: f64,
    millis: f64,
    others: Others,
    is_quiet: bool,
}

/// A breaker or key whose rate is shared. The handle keeps a key from being forgotten.
struct Rate {
    breaker: Breaker,
    planner: Planner,
    answer: Option<Answer>,
    asked: Wants,
    usage: Use,
    used: Moment,
}

pub(super) struct Lessee {
    registry: Current,
    address: Arc<Address>,
    service: String,
    id: String,
    link: Arc<Link>,
    bell: Arc<Bell>,
    store: Option<Store>,
    rates: BTreeMap<Target, Rate>,
    cautious_until: Moment,
    has_too_many_keys: bool,
}

impl Lessee {
    pub(super) fn new(
        registry: Current,
        address: Arc<Address>,
        (service, id): (String, String),
    ) -> Self {
        let bell = Arc::new(Bell::default());
        let link =
            Arc::new(Link { waker: Waker::from(Arc::clone(&bell)), replicas: AtomicU32::new(0) });
        let (store, rates, cautious_until) = (None, BTreeMap::new(), Moment::LONG_AGO);
        Self {
            registry,
            address,
            service,
            id,
            link,
            bell,
            store,
            rates,
            cautious_until,
            has_too_many_keys: false,
        }
    }

    pub(super) fn link(&self) -> Arc<Link> {
        Arc::clone(&self.link)
    }

    /// `ready` is dropped once the first leases have come, or cannot. It runs until `stop` resolves.
    pub(super) async fn run(mut self, ready: oneshot::Sender<()>, mut stop: oneshot::Receiver<()>) {
        let mut ready = Some(ready);
        loop {
            let is_quiet = self.turn().await
                && self.rates.values().any(|it| it.answer.is_some_and(|it| it.is_quiet));
            ready.take_if(|_| !is_quiet);
            sleep(LEAST_GAP).await;
            // Replicas that start together take their turns apart.
            let rest = if is_quiet {
                2 * LEAST_GAP
            } else {
                (RENEWAL - LEAST_GAP).mul_f64(1.0 - fastrand::f64() / 4.0)
            };
            let _ = timeout(rest, self.bell.0.notified()).await;
            match stop.try_recv() {
                Err(oneshot::error::TryRecvError::Empty) => {}
                // The others get its share once its lease has ended.
                Ok(()) => {
                    return self
                        .rates
                        .values()
                        .for_each(|it| it.edit_lease(|lease| lease.without_the_store = 0));
                }
                Err(oneshot::error::TryRecvError::Closed) => return,
            }
        }
    }

    /// Returns whether the store has answered.
    async fn turn(&mut self) -> bool {
        self.find_rates(Moment::now());
        // The store's answer may show that the plan used outdated sums of the other replicas. So plan once more,
        // and ask again for any rate whose plan has changed.
        for is_second in [false, true] {
            let now = Moment::now();
            let may_grow = now >= self.cautious_until;
            let requests = self.rates.iter_mut().filter_map(|(target, rate)| {
                let (before, request) = (rate.asked, rate.request(may_grow, now)?);
                (!is_second || request.wants != before).then(|| (target.clone(), request))
            });
            let requests: Vec<(Target, Request)> = requests.collect();
            if let Err(problem) = self.renew(requests, now).await {
                if self.store.take().is_some() {
                    let service = self.service.as_str();
                    shielded(|| {
                        tracing::error!(
                            service,
                            problem,
                            "shared rates were not renewed; each replica keeps to an equal part"
                        )
                    });
                }
                if self.rates.values().any(|it| it.answer.is_some()) {
                    self.cautious_until = Moment::now().plus(CAUTION);
                }
                return false;
            }
        }
        true
    }

    async fn renew(
        &mut self,
        requests: Vec<(Target, Request)>,
        asked: Moment,
    ) -> Result<(), Trouble> {
        if requests.is_empty() {
            return Ok(());
        }
        let store = match &mut self.store {
            Some(store) => store,
            none => none.insert(Store::connect(&self.address, &self.service).await?),
        };
        let encode = |(target, request): &(Target, Request)| {
            (target.field(), serde_json::json!(request).to_string())
        };
        let answers = store.lease(SCRIPT, &self.id, requests.iter().map(encode).collect()).await?;
        for ((target, _), answer) in requests.iter().zip(answers) {
            let answer: Answer =
                serde_json::from_str(&answer).map_err(|it| format!("a lease is damaged: {it}"))?;
            if let Some(rate) = self.rates.get_mut(target) {
                rate.grant(answer, asked);
            }
        }
        let replicas =
            self.rates.values().filter_map(|it| Some(it.answer?.others.replicas as u32 + 1)).max();
        self.link.replicas.store(replicas.unwrap_or(0), Relaxed);
        Ok(())
    }

    /// Takes on the breakers whose rate is shared, and those of their keys that are in use.
    fn find_rates(&mut self, now: Moment) {
        self.rates.retain(|target, rate| {
            let is_kept = rate.read(now) && (target.key.is_none() || now < rate.used.plus(IDLE));
            if !is_kept {
                rate.give_up();
            }
            is_kept
        });
        let mut has_too_many = false;
        for named in self.registry.breakers() {
            for breaker in named.that_may_share_a_rate() {
                let mut rate = Rate::new(breaker, now);
                let is_key = rate.breaker.key().is_some();
                if !rate.read(now) || is_key && rate.used != now {
                    continue;
                }
                let target = Target {
                    name: named.name().to_owned(),
                    key: rate.breaker.key().map(str::to_owned),
                };
                if self.rates.contains_key(&target) {
                    continue;
                } else if is_key && !self.make_room_for_a_key(now) {
                    has_too_many = true;
                    break;
                }
                self.rates.insert(target, rate);
            }
        }
        if has_too_many && !std::mem::replace(&mut self.has_too_many_keys, true) {
            shielded(|| {
                tracing::error!(
                    "{MOST_KEYS} keys are using a shared rate, so calls on further keys are refused"
                )
            });
        }
    }

    fn make_room_for_a_key(&mut self, now: Moment) -> bool {
        let keys = || self.rates.iter().filter(|(target, _)| target.key.is_some());
        if keys().count() < MOST_KEYS {
            return true;
        }
        let idle = keys()
            .filter(|(_, it)| it.used < now)
            .min_by_key(|(_, it)| it.used)
            .map(|(target, _)| target.clone());
        let evicted = idle.and_then(|target| self.rates.remove(&target));
        evicted.inspect(Rate::give_up).is_some()
    }
}

impl Rate {
    fn new(breaker: Breaker, now: Moment) -> Self {
        let (asked, usage) = Default::default();
        Self {
            breaker,
            planner: Planner::new(now),
            answer: None,
            asked,
            usage,
            used: Moment::LONG_AGO,
        }
    }

    /// Returns whether its rate is still shared.
    fn read(&mut self, now: Moment) -> bool {
        let Some(usage) = self.breaker.circuit().take(|it| it.report_share(now)) else {
            return false;
        };
        self.usage = usage;
        if usage.spent != [0; 2] || usage.lacked != [0; 2] {
            self.used = now;
        }
        true
    }

    /// Plans the next request to the store. If the plan wants less than the current lease, the lease is lowered at
    /// once, so that the store can safely give the difference to another replica.
    fn request(&mut self, may_grow: bool, now: Moment) -> Option<Request> {
        self.breaker.update(now, |it| {
            let usage = it.report_share(now)?;
            let (stated, has) = it.allowance(now)?;
            let (rate, others) =
                self.answer.map_or((stated, Others::default()), |it| (it.rate(), it.others));
            let mut wants = self.planner.plan(usage, rate, others, now);
            // Before the store's first answer, this replica knows of no others, and would plan to take the whole
            // rate.
            if !may_grow || self.answer.is_none() {
                wants.wish = wants.wish.min(has);
            }
            it.lease_mut()?.calls = has.min(wants.wish);
            self.asked = wants;
            let (calls, millis, spent) =
                (stated.0, stated.1.as_secs_f64() * 1e3, usage.spent.iter().sum());
            Some(Request { calls, millis, has, spent, was_leased: self.answer.is_some(), wants })
        })
    }

    fn grant(&mut self, answer: Answer, asked: Moment) {
        let ((rate, period), calls) = (answer.rate(), answer.lease as u32);
        // Without the store, each replica falls back to an equal part. With more replicas than calls that part is
        // zero, so a replica that holds or has just spent a call keeps one call.
        let holds_one = calls > 0 || self.usage.spent != [0; 2];
        let equal_part = rate / (answer.others.replicas as u32 + 1);
        let without_the_store = if equal_part > 0 { equal_part } else { holds_one.into() };
        self.answer = Some(answer);
        self.edit_lease(|lease| {
            *lease = Lease { calls, period, ends: asked.plus(LEASE), without_the_store }
        });
    }

    fn give_up(&self) {
        self.edit_lease(|lease| (lease.calls, lease.without_the_store) = (0, 0));
    }

    fn edit_lease(&self, edit: impl FnOnce(&mut Lease)) {
        self.breaker.update(Moment::now(), |it| it.lease_mut().map(edit));
    }
}

impl Answer {
    fn rate(self) -> (u32, Duration) {
        let period = Duration::try_from_secs_f64(self.millis / 1e3).unwrap_or(Duration::MAX);
        (
            (self.calls as u32).max(1),
            period.clamp(Duration::from_nanos(1), Duration::from_secs(u32::MAX.into())),
        )
    }
}
