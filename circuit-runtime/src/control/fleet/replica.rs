//! The task that keeps one replica in step with the store.
//!
//! A turn is one read, and a write if the report has changed or is due. That holds for the replica
//! that counts the reports too: it reads more fields, and writes its verdict with its report.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::address::Address;
use super::count::Reports;
use super::evidence::{self, Follower};
use super::records::{self, Census, Millis, Report, Verdict};
use super::store::{CENSUS, Fields, REPLICA, Store, Trouble, VERDICT, VERSION};
use super::sync::{Draft, Orders};
use super::{FleetError, Shared, view};
use crate::base::sync::{shielded, unpoisoned};

pub(super) const TURN: Duration = Duration::from_millis(700);
/// An unchanged report is written again at every fourth turn.
const HEARTBEAT: Millis = 2_500;
/// A verdict this old is not acted on, and another replica takes over the counting.
const STALE: Millis = 4_500;

pub(super) enum Request {
    /// The answer has the order's stamp, and a connection on which to watch it spread.
    Give(Draft, oneshot::Sender<Result<(Millis, Store), FleetError>>),
    Leave(oneshot::Sender<()>),
}

pub(super) struct Replica {
    shared: Arc<Shared>,
    address: Arc<Address>,
    store: Option<Store>,
    orders: Orders,
    follower: Follower,
    report: Report,
    verdict: Verdict,
    census: Census,
    /// The number that the verdict gave to the census that is known.
    census_number: u64,
    is_verdict_unreadable: bool,
}

impl Replica {
    pub(super) fn new(shared: Arc<Shared>, address: Address) -> Self {
        Self {
            orders: Orders::new(Arc::clone(&shared)),
            shared,
            address: Arc::new(address),
            store: None,
            follower: Follower::default(),
            report: Report::default(),
            verdict: Verdict::default(),
            census: Census::default(),
            census_number: 0,
            is_verdict_unreadable: false,
        }
    }

    pub(super) async fn run(
        mut self,
        mut requests: mpsc::Receiver<Request>,
        ready: oneshot::Sender<()>,
    ) {
        self.turn().await;
        let _ = ready.send(());
        let shared = Arc::clone(&self.shared);
        // Replicas that start together take their turns apart.
        let mut next = Instant::now() + TURN.mul_f64(fastrand::f64());
        loop {
            match timeout_at(next, requests.recv()).await {
                Ok(Some(Request::Give(_, answer))) if answer.is_closed() => {}
                Ok(Some(Request::Give(draft, answer))) => {
                    drop(answer.send(shared.enforcing_during(self.give(draft)).await))
                }
                Ok(Some(Request::Leave(done))) => {
                    self.leave().await;
                    drop((requests, done));
                    return;
                }
                Ok(None) => return,
                Err(_) => {}
            }
            if Instant::now() >= next {
                next = Instant::now() + TURN;
                shared.enforcing_during(self.turn()).await;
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

    async fn give(&mut self, draft: Draft) -> Result<(Millis, Store), FleetError> {
        let given = async {
            let mut store = self.connection().await.map_err(FleetError::Store)?;
            Ok((self.orders.give(&mut store, draft).await?, store))
        };
        let given = given.await;
        match &given {
            Ok(_) => self.settle(None),
            Err(FleetError::Store(trouble)) => self.settle(Some(trouble.clone())),
            Err(_) => {}
        }
        given
    }

    async fn leave(&mut self) {
        let is_counting = self.verdict.by == self.shared.id;
        let fields = [Some(self.field()), is_counting.then(|| VERDICT.to_owned())];
        if let Some(store) = &mut self.store {
            // If this fails, the report ages out.
            let _ = store.delete_status(&fields.into_iter().flatten().collect::<Vec<_>>()).await;
        }
        let mut view = unpoisoned(self.shared.view.lock());
        (view.connected, view.problem) = (false, Some(super::LEFT.to_owned()));
    }

    async fn connection(&mut self) -> Result<Store, Trouble> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        let mut store = Store::connect(&self.address, &self.shared.service).await?;
        self.orders.fetch(&mut store).await?;
        Ok(self.store.insert(store).clone())
    }

    async fn exchange(&mut self, store: &mut Store) -> Result<(), Trouble> {
        let was_counting = self.verdict.by == self.shared.id;
        let mut status = match was_counting {
            true => store.read_all_status().await?,
            false => store.read_status(&[VERSION, VERDICT]).await?,
        };
        self.orders.follow(store, status.get(VERSION.as_bytes())).await?;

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
        let report = self.observe();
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

    /// The report as it would be now, with the time of the last one.
    fn observe(&self) -> Report {
        let circuits = evidence::observe(&self.shared.registry, &self.verdict.outages);
        let enforcer = self.shared.enforcer();
        Report {
            at: self.report.at,
            stamp: enforcer.ledger.latest_stamp(),
            circuits,
            refused: enforcer.refused.clone(),
            skipped: enforcer.skipped.clone(),
        }
    }

    /// Returns whether the verdict has changed, and the fields of dead replicas.
    fn count(
        &mut self,
        status: &Fields,
        own: Report,
        writes: &mut Vec<(String, String)>,
    ) -> (bool, Vec<String>) {
        let (at, by) = (own.at, self.shared.id.clone());
        let mut reports = Reports::of(status, at);
        reports.live.insert(by.clone(), own);
        self.census = reports.census();
        let census = records::encode(&self.census);
        self.census_number = BuildHasherDefault::<DefaultHasher>::default().hash_one(&census) >> 11;
        let outages = reports.outages(&self.verdict.outages, at);
        let verdict = Verdict { at: self.verdict.at, by, outages, census: self.census_number };
        let is_news = verdict != self.verdict;
        self.verdict = Verdict { at, ..verdict };
        writes.push((VERDICT.to_owned(), records::encode(&self.verdict)));
        writes.extend(is_news.then(|| (CENSUS.to_owned(), census)));
        (is_news, reports.dead)
    }

    /// Ends expired controls, and tells the view, the log and the metrics how things stand.
    fn settle(&mut self, problem: Option<Trouble>) {
        if problem.is_some() {
            // The next connection may well be to another master.
            (self.store, self.report.at) = (None, 0);
        }
        let Shared { service, registry, .. } = &*self.shared;
        let controls = {
            let mut enforcer = self.shared.enforcer();
            enforcer.enforce(registry);
            view::controls(&enforcer.ledger, enforcer.now())
        };
        let Census { replicas, breakers, refused_settings, skipped_records } = self.census.clone();
        let skipped =
            skipped_records + self.orders.skipped + usize::from(self.is_verdict_unreadable);
        let new = view::View {
            service: service.clone(),
            replica: self.shared.id.clone(),
            connected: problem.is_none(),
            problem: problem.clone(),
            replicas,
            breakers,
            controls,
            refused_settings,
            skipped_records: skipped,
        };
        let old = std::mem::replace(&mut *unpoisoned(self.shared.view.lock()), new);
        shielded(|| {
            let is_first = old.problem.as_deref() == Some(super::CONNECTING);
            match &problem {
                Some(problem) if old.connected || is_first => tracing::error!(
                    service,
                    problem,
                    "the fleet's store is out of reach; calls go on under the last known controls"
                ),
                None if !old.connected => tracing::info!(service, "the fleet's store is connected"),
                _ => {}
            }
            if skipped > old.skipped_records {
                tracing::warn!(
                    service,
                    skipped,
                    "fleet records are damaged or of an unknown format"
                );
            }
        });
        crate::telemetry::report_fleet(service, problem.is_none(), replicas, skipped);
    }

    fn field(&self) -> String {
        format!("{REPLICA}{}", self.shared.id)
    }
}
