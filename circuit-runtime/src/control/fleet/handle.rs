//! The handle through which a fleet is read and controlled.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::count::Reports;
use super::records::{Content, Millis, Report};
use super::replica::{Request, TURN};
use super::store::Store;
use super::sync::Draft;
use super::{Command, FleetError, LEFT, Receipt, Shared, View};
use crate::base::sync::unpoisoned;
use crate::control::settings::{Settings, source};

/// The longest wait for the store to confirm an order.
const STORING: Duration = Duration::from_secs(10);
/// The longest wait for the replicas to apply it, and the time between looks.
const SPREADING: Duration = Duration::from_secs(2);
const LOOK: Duration = Duration::from_millis(200);

/// One replica's place in a fleet, from [`join`](super::join). Clones are cheap, and dropping them
/// all does not end the membership.
///
/// Each order is checked, stored and then applied, and reaches every replica within a second. It
/// fails within ten seconds if the store does not confirm it.
#[derive(Clone)]
pub struct Fleet {
    pub(super) shared: Arc<Shared>,
}

impl Fleet {
    /// Makes every replica refuse the calls of this breaker. Fails as [`Self::control`] does.
    pub async fn force_open(&self, name: &str) -> Result<Receipt, FleetError> {
        self.control(Command::force_open(name)).await
    }

    /// Makes every replica admit all calls and record nothing. Fails as [`Self::control`] does.
    pub async fn bypass(&self, name: &str) -> Result<Receipt, FleetError> {
        self.control(Command::bypass(name)).await
    }

    /// Makes every replica record calls but never open. Fails as [`Self::control`] does.
    pub async fn observe_only(&self, name: &str) -> Result<Receipt, FleetError> {
        self.control(Command::observe_only(name)).await
    }

    /// Lifts the controls of a breaker and its keys on every replica. Fails as [`Self::control`] does.
    pub async fn reset(&self, name: &str) -> Result<Receipt, FleetError> {
        self.control(Command::reset(name)).await
    }

    /// Gives a control with a key, a reason or an expiry.
    ///
    /// ```no_run
    /// # use circuit_runtime::fleet::{Command, Fleet, FleetError};
    /// # async fn cut_off(fleet: Fleet) -> Result<(), FleetError> {
    /// let hour = std::time::Duration::from_secs(3600);
    /// fleet.control(Command::force_open("search").key("acme").reason("abuse").expires_in(hour)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// No replica has the breaker, the command is past a limit, or the store did not confirm it.
    pub async fn control(&self, command: Command) -> Result<Receipt, FleetError> {
        command.check()?;
        let Command { order, expires_in } = command;
        let name = order.target.name.clone();
        let is_controlled = self.view().controls.iter().any(|control| control.name == name);
        if !is_controlled && !self.names().contains(&name) {
            return Err(FleetError::Invalid(format!("no replica has a breaker named {name:?}")));
        }
        let (stamp, store) = self.give(Content::Control(order), expires_in).await?;
        let has_it = |report: &Report| report.circuits.iter().any(|it| it.target.name == name);
        let own = self.shared.registry.breaker(&name).map(|_| true);
        Ok(self.receipt(store, stamp, own, |report| has_it(report).then_some(true)).await)
    }

    /// Publishes settings in TOML, in place of those published before. `"[default]"` clears them.
    ///
    /// A breaker's section wins over each replica's file and environment.
    ///
    /// # Errors
    ///
    /// They are wrong, they name a breaker that no replica has, or the store did not confirm them.
    pub async fn publish_settings(&self, toml: &str) -> Result<Receipt, FleetError> {
        self.publish("fleet.toml".to_owned(), toml.to_owned()).await
    }

    /// Like [`Self::publish_settings`], from a `.toml`, `.yaml`, `.yml` or `.json` file.
    pub async fn publish_settings_file(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<Receipt, FleetError> {
        let path = path.as_ref();
        let text = source::read(path).map_err(|remedy| {
            FleetError::Settings(format!("{}: {remedy}", path.display()).into())
        })?;
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        self.publish(format!("fleet.{extension}"), text).await
    }

    /// The fleet as this replica last saw it. It does not ask the store.
    pub fn view(&self) -> View {
        unpoisoned(self.shared.view.lock()).clone()
    }

    /// Leaves the fleet, so that it is not counted while it shuts down. Controls stay as they are.
    pub async fn leave(self) {
        let (done, left) = oneshot::channel();
        if self.shared.requests.send(Request::Leave(done)).await.is_ok() {
            let _ = left.await;
        }
    }

    async fn publish(&self, file: String, text: String) -> Result<Receipt, FleetError> {
        Settings::of_fleet(&file, &text)
            .and_then(|settings| settings.check_for_fleet(&self.shared.registry, &self.names()))
            .map_err(FleetError::Settings)?;
        let content = Content::Settings { file, text };
        let (stamp, store) = self.give(content, None).await?;
        let own = Some(self.shared.enforcer().refused.is_empty());
        Ok(self.receipt(store, stamp, own, |report| Some(report.refused.is_empty())).await)
    }

    /// The breakers of this replica and of all the others.
    fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.view().breakers.into_keys().collect();
        names.extend(self.shared.registry.breakers().iter().map(|it| it.name().to_owned()));
        names.sort_unstable();
        names.dedup();
        names
    }

    async fn give(
        &self,
        content: Content,
        expires_in: Option<Duration>,
    ) -> Result<(Millis, Store), FleetError> {
        let draft = Draft { content, expires_in, deadline: Instant::now() + STORING };
        let (answer, answered) = oneshot::channel();
        let asked = async {
            self.shared.requests.send(Request::Give(draft, answer)).await.ok()?;
            answered.await.ok()
        };
        let answer = timeout(STORING, asked).await;
        let answer =
            answer.map_err(|_| FleetError::Store(format!("no answer within {STORING:?}")))?;
        answer.unwrap_or_else(|| Err(FleetError::Invalid(LEFT.to_owned())))
    }

    /// Waits until every replica has dealt with an order. `took` says whether one applied it, or
    /// `None` if the order is not for it, and `own` says the same of this one.
    async fn receipt(
        &self,
        mut store: Store,
        stamp: Millis,
        own: Option<bool>,
        took: impl Fn(&Report) -> Option<bool>,
    ) -> Receipt {
        let mut receipt = Receipt {
            applied: (own == Some(true)).into(),
            replicas: self.view().replicas.max(own.is_some().into()),
        };
        let end = Instant::now() + SPREADING;
        // A store that was just emptied lacks the reports of those that have not had their turn.
        sleep(TURN + LOOK).await;
        while let Ok(Ok(status)) = tokio::time::timeout_at(end, store.read_all_status()).await {
            let mut reports = Reports::of(&status, self.shared.enforcer().now()).live;
            reports.remove(&self.shared.id);
            let others = reports.values().filter_map(|it| Some((it.stamp >= stamp, took(it)?)));
            let all: Vec<(bool, bool)> = others.chain(own.map(|took| (true, took))).collect();
            let applied = all.iter().filter(|(has_seen, took)| *has_seen && *took).count();
            receipt = Receipt { applied, replicas: all.len() };
            if all.iter().all(|(has_seen, _)| *has_seen) || Instant::now() + LOOK >= end {
                break;
            }
            sleep(LOOK).await;
        }
        receipt
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shared { service, id, .. } = &*self.shared;
        f.debug_struct("Fleet").field("service", service).field("replica", id).finish()
    }
}
