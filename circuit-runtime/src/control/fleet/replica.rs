//! The task that keeps one replica in step with the store.
//!
//! A turn is one read, and a write if the report has changed or is due. That holds for the replica
//! that counts the reports too: it reads more fields, and writes its verdict with its report. Once
//! there are orders, a second read at each beat checks that the store still has them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::address::Address;
use super::command::FleetError;
use super::contact::{LEFT, STOPPED};
use super::count::Reports;
use super::evidence::{self, Follower};
use super::records::{self, Census, Report, Verdict};
use super::request::{Draft, Request};
use super::search;
use super::shared::Shared;
use super::silence::SILENCE;
use super::store::{ANSWERING, CENSUS, Fields, KEYS, REPLICA, Store, Trouble, VERDICT, VERSION};
use super::sync::Orders;
use super::target::Millis;
use super::turns::{HEARTBEAT, TURN};
use crate::base::time::{doubled, jittered};

/// The wait between tries of a store that is down doubles up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A verdict this old is not acted on, and another replica takes over the counting.
const STALE: Millis = 4_500;

pub(super) struct Replica {
    shared: Arc<Shared>,
    address: Arc<Address>,
    orders: Orders,
    follower: Follower,
    report: Report,
    verdict: Verdict,
    census: Census,
    /// The number that the verdict gave to the census that is known.
    census_number: u64,
    is_verdict_unreadable: bool,
    /// The turns in a row that have failed.
    failures: u32,
    has_left: bool,
    /// The most replicas that have been counted lately, and when.
    most_replicas: (usize, Instant),
}

impl Replica {
    pub(super) fn new(shared: Arc<Shared>, address: Arc<Address>) -> Self {
        Self {
            orders: Orders::new(Arc::clone(&shared)),
            shared,
            address,
            follower: Follower::default(),
            report: Report::default(),
            verdict: Verdict::default(),
            census: Census::default(),
            census_number: 0,
            is_verdict_unreadable: false,
            failures: 0,
            has_left: false,
            most_replicas: (0, Instant::now()),
        }
    }

    pub(super) async fn run(
        mut self,
        mut requests: mpsc::Receiver<Request>,
        ready: oneshot::Sender<()>,
    ) {
        self.turn().await;
        let _ = ready.send(());
        // Replicas that start together take their turns apart.
        let mut next = Instant::now() + TURN.mul_f64(fastrand::f64());
        loop {
            match timeout_at(next, requests.recv()).await {
                Ok(Some(Request::Give(_, answer))) if answer.is_closed() => {}
                Ok(Some(Request::Give(draft, answer))) => {
                    if answer.send(self.give(draft).await).is_ok() && self.failures == 0 {
                        next = next.min(Instant::now() + TURN);
                    }
                }
                Ok(Some(Request::Leave(done))) => {
                    // If this fails, the report ages out.
                    let _ = timeout(ANSWERING, self.leave()).await;
                    self.has_left = true;
                    return drop((self, requests, done));
                }
                Ok(None) => return,
                Err(_) => {}
            }
            if Instant::now() >= next {
                next = Instant::now() + TURN;
                self.turn().await;
                if self.failures > 0 {
                    next = Instant::now()
                        + jittered(doubled(TURN, self.failures - 1, LONGEST_WAIT), 2);
                }
            }
        }
    }

    async fn turn(&mut self) {
        let result = match self.connection().await {
            Ok(mut store) => self.exchange(&mut store).await,
            Err(trouble) => Err(trouble),
        };
        self.settle(result.err());
    }

    /// A write whose reply is lost is followed up on a new connection, for as long as there is time.
    async fn give(&mut self, mut draft: Draft) -> Result<Millis, FleetError> {
        loop {
            let given = match self.connection().await {
                Ok(mut store) => self.orders.give(&mut store, &mut draft).await,
                Err(trouble) => Err(FleetError::Store(trouble)),
            };
            let Err(FleetError::Store(trouble)) = &given else {
                self.settle(None);
                return given;
            };
            self.settle(Some(trouble.clone()));
            if !draft.is_in_doubt() || !draft.has_time() {
                return given;
            }
            sleep(TURN / 2).await;
        }
    }

    async fn leave(&mut self) -> Result<(), Trouble> {
        let mut store = self.connection().await?;
        // It may be the last that remembers an order.
        self.orders.fetch(&mut store).await?;
        let is_counting = self.verdict.by == self.shared.id;
        let fields = [Some(self.field()), is_counting.then(|| VERDICT.to_owned())];
        store.delete_status(&fields.into_iter().flatten().collect::<Vec<_>>()).await
    }

    async fn connection(&mut self) -> Result<Store, Trouble> {
        if let Some(store) = self.shared.contact().store.clone() {
            return Ok(store);
        }
        let mut store = Store::connect(&self.address, &self.shared.service).await?;
        self.orders.fetch(&mut store).await?;
        self.shared.contact().store = Some(store.clone());
        Ok(store)
    }

    async fn exchange(&mut self, store: &mut Store) -> Result<(), Trouble> {
        let was_counting = self.verdict.by == self.shared.id;
        let mut status = match was_counting {
            true => store.read_all_status().await?,
            false => store.read_status(&[VERSION, VERDICT]).await?,
        };
        self.orders.follow(store, status.get(VERSION.as_bytes()), was_counting).await?;

        let now = self.shared.enforcer().now();
        let verdict = status.get(VERDICT.as_bytes()).map(|it| records::decode::<Verdict>(it));
        self.is_verdict_unreadable = matches!(verdict, Some(Err(_)));
        let verdict = verdict.and_then(Result::ok).filter(|it| it.at.abs_diff(now) < STALE);
        let counts = verdict.as_ref().is_none_or(|it| it.by == self.shared.id);
        self.verdict = verdict.unwrap_or_default();
        if counts && !was_counting {
            status = store.read_all_status().await?;
        } else if !counts && self.verdict.census != self.census_number {
            let census = store.read_status(&[CENSUS]).await?.into_values().next();
            self.census = census.and_then(|it| records::decode(&it).ok()).unwrap_or_default();
            self.census_number = self.verdict.census;
        }

        let mut writes = Vec::new();
        let mut report =
            Report { at: self.report.at, ..evidence::report(&self.shared, &self.verdict) };
        report.keep_details_of(&self.report, now);
        let mut is_news = report != self.report || now.abs_diff(self.report.at) >= HEARTBEAT;
        if counts {
            let (news, dead) =
                self.count(&status, Report { at: now, ..report.clone() }, &mut writes);
            is_news |= news;
            if !dead.is_empty() {
                store.delete_status(&dead).await?;
            }
        }
        self.follower.follow(&self.shared.registry, &self.verdict.outages, now);
        if is_news {
            let report = Report { at: now, ..report };
            writes.push((self.field(), records::encode(&report)));
            store.write_status(&writes).await?;
            self.report = report;
        }
        Ok(())
    }

    /// Returns whether the verdict has changed, and the fields of replicas to forget.
    fn count(
        &mut self,
        status: &Fields,
        own: Report,
        writes: &mut Vec<(String, String)>,
    ) -> (bool, Vec<String>) {
        let (at, by) = (own.at, self.shared.id.clone());
        let reports = Reports::of(status, (by.clone(), own), at);
        self.census = reports.census();
        let searches = search::running(status, at);
        let census = records::encode(&self.census);
        let keys = records::encode(&search::list(&reports, &searches));
        self.census_number = records::digest(&census);
        let verdict = Verdict {
            at: self.verdict.at,
            by,
            outages: reports.outages(&self.verdict.outages, at),
            census: self.census_number,
            keys: Some(records::digest(&keys)),
            searches,
        };
        let is_news = verdict != self.verdict;
        writes.extend(is_news.then(|| (CENSUS.to_owned(), census)));
        writes.extend((verdict.keys != self.verdict.keys).then(|| (KEYS.to_owned(), keys)));
        self.verdict = Verdict { at, ..verdict };
        writes.push((VERDICT.to_owned(), records::encode(&self.verdict)));
        (is_news, reports.dead)
    }

    fn settle(&mut self, problem: Option<Trouble>) {
        if problem.is_some() {
            (self.failures, self.report.at) = (self.failures.saturating_add(1), 0);
        } else {
            self.note_replicas();
            self.failures = 0;
        }
        self.shared.enforce(self.shared.enforcer());
        self.shared.settle(problem, self.census());
    }

    /// Tells shared rates how many equal parts there are. A store that was emptied or lost counts too few replicas
    /// until all have reported again, so a lower count has to last before it is believed.
    fn note_replicas(&mut self) {
        if self.failures > 0 {
            self.most_replicas.1 = Instant::now();
        }
        let (replicas, (most, counted)) = (self.census.replicas.max(1), self.most_replicas);
        if replicas >= most || counted.elapsed() > Duration::from_millis(SILENCE) {
            self.most_replicas = (replicas, Instant::now());
            self.shared.link().replicas.store(replicas.try_into().unwrap_or(u32::MAX), Relaxed);
        }
    }

    fn census(&self) -> Census {
        let mut census = self.census.clone();
        census.skipped_records += self.orders.skipped + usize::from(self.is_verdict_unreadable);
        census
    }

    fn field(&self) -> String {
        format!("{REPLICA}{}", self.shared.id)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let Shared { registry, .. } = &*self.shared;
        let is_member = |it: Arc<_>| std::ptr::addr_eq(Arc::as_ptr(&it), Arc::as_ptr(&self.shared));
        if self.has_left && registry.member().is_some_and(is_member) {
            registry.set_member(None);
        }
        let problem = if self.has_left { LEFT } else { STOPPED };
        self.shared.settle(Some(problem.to_owned()), self.census());
    }
}
