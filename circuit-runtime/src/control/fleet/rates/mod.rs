//! The task that carries the requests of shared rates to the store, and the answers back.
//!
//! `policies/rate/share/` decides what to ask and when, and `draw.lua` answers. Requests that are due together go in
//! one command. Calls wait for this task, so it has a connection and a thread of its own: neither a slow exchange of
//! orders nor a call that blocks the application's runtime can hold it up.

mod view;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use once_cell::sync::Lazy;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::address::Address;
use super::store::{Store, Trouble};
use super::target::Target;
use crate::base::sync::shielded;
use crate::base::time::{Moment, doubled, jittered};
use crate::dependency::Breaker;
use crate::dependency::fleet::{Errand, WeakBreaker, open_mailbox, post};
use crate::policies::rate::share::{Answer, Link, PATIENCE, Request};
use crate::registry::Registry;
pub(super) use view::read;
pub use view::{RateShare, RateView};

const SCRIPT: &str = include_str!("draw.lua");
/// The most rates in one command, during which the store serves nobody else.
const BATCH: usize = 64;
/// The time between an idle replica's commands.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// How often the keys are looked through for those that should remind the store of what they have spent.
const ROUND: Duration = Duration::from_secs(10);
/// A store that is this far behind with the requests is failing, however quickly it answers each command.
const BACKLOG: Duration = Duration::from_secs(1);
/// The first wait before a failing store is tried again. It doubles up to `HEARTBEAT`.
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Trouble is over once there has been none for this long, so a store that comes and goes is logged once.
const CALM: Duration = Duration::from_secs(10);

/// The runtime for this task. If the process can have no further thread, that is the caller's.
pub(super) fn runtime() -> Handle {
    static OWN: Lazy<Option<Handle>> = Lazy::new(|| {
        let (send, receive) = std::sync::mpsc::channel();
        let run = move || {
            let Ok(runtime) = Builder::new_current_thread().enable_all().build() else { return };
            let _ = send.send(runtime.handle().clone());
            runtime.block_on(std::future::pending::<()>());
        };
        std::thread::Builder::new().name("circuit-rates".to_owned()).spawn(run).ok()?;
        receive.recv().ok()
    });
    OWN.clone().unwrap_or_else(Handle::current)
}

/// Returns once the store has been given back all that is unused, and told of all that was spent, or has failed.
pub(super) async fn settle(link: &Link) {
    let (done, settled) = oneshot::channel();
    post(link, Errand::Settle(done));
    let _ = settled.await;
}

/// It outlives the process's membership, since calls may follow `leave`.
pub(super) struct Drawer {
    errands: mpsc::UnboundedReceiver<Errand>,
    /// The link keeps the mailbox open, and so this task running.
    link: Weak<Link>,
    address: Arc<Address>,
    service: String,
    id: String,
    store: Option<Store>,
    /// A token that changes when the store is emptied.
    began: String,
    /// Every breaker that has shared a rate.
    breakers: BTreeMap<usize, WeakBreaker>,
    /// The breakers and keys that have a request due, by its time and then in order. A key is not evicted meanwhile.
    agenda: BTreeMap<(Moment, u64), Breaker>,
    filed: u64,
    /// Each is dropped once the requests that were due by its moment have been made. It has no moment until all
    /// earlier errands are in the agenda.
    settling: Vec<(Moment, oneshot::Sender<()>)>,
    /// The keys that have yet to remind the store of what they have spent.
    reminders: Vec<Breaker>,
    /// When the next of each is due.
    heartbeat: Moment,
    reminder: Moment,
    round: Moment,
    failures: u32,
    /// When there last was trouble, until it is over.
    troubled: Option<Moment>,
}

impl Drawer {
    /// Shares the rates of the breakers of `registry` from now on. `id` names the replica.
    pub(super) fn new(registry: &Registry, address: Arc<Address>, service: &str, id: &str) -> Self {
        let (link, now) = (&registry.subscribers.fleet, Moment::now());
        let errands = open_mailbox(link);
        for breaker in registry.breakers() {
            breaker.with_share(now, |share| share.ask_by(now));
        }
        Self {
            errands,
            link: Arc::downgrade(link),
            address,
            service: service.to_owned(),
            id: id.to_owned(),
            store: None,
            began: String::new(),
            breakers: BTreeMap::new(),
            agenda: BTreeMap::new(),
            filed: 0,
            settling: Vec::new(),
            reminders: Vec::new(),
            heartbeat: Moment::LONG_AGO,
            reminder: now,
            round: now.plus(ROUND),
            failures: 0,
            troubled: None,
        }
    }

    /// An idle replica asks the store after each `pause` whether it is well, and still has its records.
    pub(super) async fn run(mut self, pause: Duration) {
        loop {
            while let Ok(errand) = self.errands.try_recv() {
                self.file(errand);
            }
            let now = Moment::now();
            for (began, _) in self.settling.iter_mut().filter(|it| it.0 == Moment::NEVER) {
                for breaker in self.agenda.values() {
                    breaker.with_share(now, |share| share.settle(now));
                }
                *began = now;
            }
            let due = self.agenda.keys().next().map_or(Moment::NEVER, |it| it.0);
            if self.errands.is_empty() {
                self.settling.retain(|it| due <= it.0);
            }
            let reminder = if self.reminders.is_empty() { Moment::NEVER } else { self.reminder };
            if reminder <= now && self.failures == 0 {
                let batch =
                    self.reminders.split_off(self.reminders.len().saturating_sub(BATCH / 2));
                for key in batch {
                    key.with_share(now, |share| share.ask_by(now));
                }
                // The turn that follows sets the real time.
                self.reminder = now.plus(HEARTBEAT);
                continue;
            }
            let work = if self.failures > 0 { Moment::NEVER } else { due.min(reminder) };
            let next = self.heartbeat.min(work);
            if next <= now && !self.breakers.is_empty() {
                self.turn(pause, now).await;
                continue;
            }
            let rest = if self.breakers.is_empty() { Duration::MAX } else { next.since(now) };
            match timeout(rest, self.errands.recv()).await {
                Ok(Some(errand)) => self.file(errand),
                Ok(None) => return self.drop_the_agenda(Moment::now()),
                Err(_) => {}
            }
        }
    }

    fn file(&mut self, errand: Errand) {
        match errand {
            Errand::Request(due, breaker) => {
                self.breakers.extend([breaker.downgrade()]);
                self.filed += 1;
                self.agenda.insert((due, self.filed), breaker);
            }
            Errand::Settle(done) => self.settling.push((Moment::NEVER, done)),
        }
    }

    /// Tells all that wait for the store that no answer is coming.
    fn drop_the_agenda(&mut self, now: Moment) {
        for breaker in std::mem::take(&mut self.agenda).into_values() {
            breaker.update(now, |it| it.take_answer(None, now));
        }
        self.settling.clear();
    }

    async fn turn(&mut self, pause: Duration, now: Moment) {
        let (began, mut asking, mut requests) = (now, Vec::new(), Vec::new());
        while asking.len() < BATCH
            && let Some(due) = self.agenda.first_entry().filter(|it| it.key().0 <= now)
        {
            let breaker = due.remove();
            if let Some(request) = breaker.update(now, |it| it.request_a_draw(now)) {
                requests.push(encode(&breaker, &request));
                asking.push(breaker);
            }
        }
        if asking.is_empty() && now < self.heartbeat {
            return;
        }
        let (link, was_failing) = (self.link.clone(), self.failures > 0);
        let set_failing = |is: bool| link.upgrade().map(|it| it.is_failing.store(is, Relaxed));
        let was_connected = self.store.is_some();
        let (result, is_late) = {
            let mut exchange = pin!(self.exchange(&requests));
            match timeout(PATIENCE, exchange.as_mut()).await {
                Ok(result) => (result, false),
                Err(_) => {
                    set_failing(true);
                    // By now the answers are out of date, and the calls have gone on without them.
                    (exchange.await.map(|(may_have_lost, _)| (may_have_lost, Vec::new())), true)
                }
            }
        };
        let now = Moment::now();
        let is_behind = self.agenda.keys().next().is_some_and(|it| it.0.plus(BACKLOG) < began);
        let is_late = is_late || is_behind && !was_failing;
        let is_failing = is_late || result.is_err();
        set_failing(is_failing);
        let (may_have_lost, answers) = result.unwrap_or_else(|trouble| {
            self.store = None;
            self.note_trouble(&trouble, now);
            (false, Vec::new())
        });
        let mut is_overdue = false;
        for (place, breaker) in asking.iter().enumerate() {
            breaker.update(now, |it| {
                is_overdue |= it.with_share(|share| share.is_overdue(now)) == Some(true);
                it.take_answer(answers.get(place), now);
            });
        }
        // Connecting takes several round trips, so it may be slow on a store that is well.
        if is_overdue || is_late && was_connected {
            self.note_trouble(&format!("no answer within {PATIENCE:?}"), now);
        } else if answers.iter().any(|it| it.was_lost) {
            self.note_trouble("it has lost or evicted the record of a rate", now);
        }
        if is_failing {
            self.heartbeat = now.plus(jittered(doubled(FIRST_RETRY, self.failures, HEARTBEAT), 2));
            self.failures = self.failures.saturating_add(1);
            return self.drop_the_agenda(now);
        }
        self.heartbeat = now.plus(pause);
        self.failures = 0;
        // After a loss, every replica has reminders to send. Together they must leave the store time for calls.
        let replicas = link.upgrade().map_or(0, |it| it.replicas.load(Relaxed));
        self.reminder = self.reminder.min(now.plus(now.since(began) * (replicas / 2).max(2)));
        if was_failing || may_have_lost || now >= self.round {
            self.remind(!was_failing && !may_have_lost, now);
        }
    }

    /// Returns whether the store may have lost records since the last exchange, and an answer for each request.
    async fn exchange(
        &mut self,
        requests: &[(String, String)],
    ) -> Result<(bool, Vec<Answer>), Trouble> {
        let store = match &mut self.store {
            Some(store) => store,
            none => none.insert(Store::connect(&self.address, &self.service).await?),
        };
        let mut replies = store.draw(SCRIPT, &self.id, requests).await?.into_iter();
        let before = std::mem::replace(&mut self.began, replies.next().unwrap_or_default());
        let answers = replies.map(|it| serde_json::from_str(&it)).collect::<Result<_, _>>();
        Ok((before != self.began, answers.map_err(|it| format!("a record is damaged: {it}"))?))
    }

    /// Has every rate tell the store what it has spent. See `Share::should_remind` for what is `routine`.
    fn remind(&mut self, routine: bool, now: Moment) {
        self.round = now.plus(ROUND);
        self.breakers.retain(|_, it| it.upgrade().is_some());
        let mut keys = Vec::new();
        for named in self.breakers.values().filter_map(WeakBreaker::upgrade) {
            // Even an idle replica states its rate, since the lowest holds for all.
            named.with_share(now, |share| share.ask_by(now));
            let is_due = |key: &Breaker| key.with_share(now, |it| it.should_remind(routine, now));
            keys.extend(named.all_keys().filter(|key| is_due(key) == Some(true)));
        }
        if !routine || self.reminders.is_empty() {
            self.reminders = keys;
        }
        if self.troubled.take_if(|it| now >= it.plus(CALM)).is_some() {
            shielded(|| tracing::info!(service = self.service, "rates are shared again"));
        }
        crate::telemetry::report_rates(&self.service, self.troubled.is_some());
    }

    fn note_trouble(&mut self, problem: &str, now: Moment) {
        if self.troubled.replace(now).is_none() {
            let (service, remedy) = (self.service.as_str(), "each replica keeps to a part of each");
            shielded(|| {
                tracing::error!(service, problem, "the store cannot share rates; {remedy}")
            });
        }
        crate::telemetry::report_rates(&self.service, true);
    }
}

/// The name of a rate in the store, and the request for it.
fn encode(breaker: &Breaker, request: &Request) -> (String, String) {
    let target = Target { name: breaker.name().to_owned(), key: breaker.key().map(str::to_owned) };
    // Only a map with keys that are not text could fail, and a request has none.
    (target.field(), serde_json::to_string(request).unwrap_or_default())
}
