//! How things stand between this replica and the store, and who is told when that changes.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::command::FleetError;
use super::records::Census;
use super::silence::SILENCE;
use super::store::{Store, Trouble};
use super::view::View;
use crate::base::sync::{shielded, unpoisoned};

const CONNECTING: &str = "still connecting";
pub(super) const LEFT: &str = "this replica has left the fleet";
pub(super) const STOPPED: &str =
    "the tokio runtime that joined the fleet has stopped: call `join` on one that keeps running";
/// No turn takes this long, however slow the store is.
const STALLED: Duration = Duration::from_secs(20);

pub(super) struct Contact {
    pub(super) view: View,
    pub(super) store: Option<Store>,
    settled: Instant,
    /// How many replicas there were when the store was lost, and until when they may be reconnecting.
    expected: (usize, Instant),
}

impl Contact {
    pub(super) fn new(service: &str, id: &str) -> Self {
        let (service, replica, now) = (service.to_owned(), id.to_owned(), Instant::now());
        let view =
            View { service, replica, problem: Some(CONNECTING.to_owned()), ..View::default() };
        Self { view, store: None, settled: now, expected: (0, now) }
    }

    pub(super) fn view(&self) -> View {
        let mut view = self.view.clone();
        if view.connected && self.settled.elapsed() > STALLED {
            (view.connected, view.problem) = (false, Some(STOPPED.to_owned()));
        }
        view
    }

    /// The task's connection, for reads that need not wait for their turn.
    pub(super) fn store(&self) -> Result<Store, FleetError> {
        let problem = || self.view.problem.clone().unwrap_or_else(|| CONNECTING.to_owned());
        self.store.clone().ok_or_else(|| FleetError::Store(problem()))
    }

    /// There are at least this many replicas, whether or not the store has their reports yet.
    pub(super) fn expected_replicas(&self) -> usize {
        if Instant::now() < self.expected.1 { self.expected.0 } else { 0 }
    }
}

impl Contact {
    /// Tells the view, the log and the metrics how things stand. It logs after it has released the lock.
    pub(super) fn settle(this: &Mutex<Self>, problem: Option<Trouble>, census: Census) {
        let Census { replicas, breakers, refused_settings, skipped_records: skipped, silence } =
            census;
        let newest_silent = silence.troubles.first().cloned();
        let old = {
            let (mut contact, now) = (unpoisoned(this.lock()), Instant::now());
            contact.settled = now;
            if problem.is_some() {
                // The next connection may well be to another master.
                contact.store = None;
                let expected = replicas.max(contact.expected_replicas());
                contact.expected = (expected, now + Duration::from_millis(SILENCE));
            }
            let new = View {
                service: contact.view.service.clone(),
                replica: contact.view.replica.clone(),
                connected: problem.is_none(),
                problem: problem.clone(),
                replicas,
                silent_replicas: silence.replicas,
                silent: silence.troubles,
                replaced: silence.replaced,
                breakers,
                controls: std::mem::take(&mut contact.view.controls),
                refused_settings,
                skipped_records: skipped,
            };
            std::mem::replace(&mut contact.view, new)
        };
        let service = old.service.as_str();
        let newly_silent = newest_silent.filter(|it| old.connected && !old.silent.contains(it));
        shielded(|| {
            let is_first = old.problem.as_deref() == Some(CONNECTING);
            match problem.as_deref() {
                // Every program that exits comes this way.
                Some(problem @ (LEFT | STOPPED)) => tracing::info!(service, "{problem}"),
                Some(problem) if old.connected || is_first => tracing::error!(
                    service,
                    problem,
                    "the fleet's store is out of reach; calls go on under the last known controls"
                ),
                None if !old.connected => tracing::info!(service, "the fleet's store is connected"),
                _ => {}
            }
            if let Some(trouble) = newly_silent {
                let (replica, cause) = (trouble.replica.as_str(), trouble.cause.as_str());
                tracing::warn!(service, replica, cause, "a replica of the fleet is in trouble");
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
}
