//! The handle through which a fleet is read and controlled.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::command::{Command, FleetError};
use super::contact::{LEFT, STOPPED};
use super::rates::{self, RateView};
use super::receipt::Receipt;
use super::records::Content;
use super::request::{Draft, Request};
use super::shared::Shared;
use super::store::ANSWERING;
use super::target::{Millis, Target};
use super::view::View;
use crate::control::settings::{Settings, source};

/// The longest wait for the store to confirm an order.
const STORING: Duration = Duration::from_secs(10);

/// One replica's place in a fleet, from [`join`](super::join). Clones are cheap, and dropping them
/// all does not end the membership.
///
/// An *order* is a control, a fault or settings for the whole fleet. Each order is checked, stored and then
/// applied, and reaches every replica within a second. If the store does not confirm an order, the method that gave
/// the order fails within ten seconds.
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

    /// Gives a control with a key, a reason or an expiry, or injects a fault.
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
        let (content, Target { name, key }) = (command.content()?, &command.target);
        if !self.knows(name) {
            // A replica that has lost the store cannot tell what the others have.
            self.shared.contact().store()?;
            return Err(FleetError::Invalid(format!("no replica has a breaker named {name:?}")));
        }
        let ends_keys = key.is_none() && matches!(content, Content::Control(_));
        let controls = self.view().controls.into_iter();
        let ended = controls.filter(|it| ends_keys && it.name == *name && it.fault.is_none());
        let ended_keys = ended.filter_map(|it| it.key).collect();
        let stamp = self.give(content, command.expires_in).await?;
        Ok(Receipt { ended_keys, ..self.shared.first_receipt(stamp).await })
    }

    /// An up-to-date receipt for the order with the number [`Receipt::order`]. Any replica can be asked, not only
    /// the replica that gave the order.
    ///
    /// # Errors
    ///
    /// The store does not answer, or the order is unknown or has been replaced by a later one.
    pub async fn receipt(&self, order: u64) -> Result<Receipt, FleetError> {
        self.shared.receipt(order).await
    }

    /// Publishes settings in TOML, in place of those published before. `"[default]"` clears them.
    ///
    /// A breaker's section wins over each replica's file and environment.
    ///
    /// # Errors
    ///
    /// The settings are invalid, they name a breaker that no replica has, or the store did not confirm them.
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
        self.shared.contact().view()
    }

    /// What each replica has spent of the rate of a breaker, or of one key, and how many of its calls that rate has
    /// refused or delayed. `None` if no replica shares it.
    ///
    /// # Errors
    ///
    /// The store does not answer.
    pub async fn rate(
        &self,
        name: &str,
        key: Option<&str>,
    ) -> Result<Option<RateView>, FleetError> {
        let (mut store, target) = (
            self.shared.contact().store()?,
            Target { name: name.to_owned(), key: key.map(str::to_owned) },
        );
        rates::read(&mut store, &target).await.map_err(FleetError::Store)
    }

    /// Leaves the fleet, so that this replica is not counted while it shuts down.
    ///
    /// Before leaving, the replica writes back any order that the store has lost. The fleet's controls stay in
    /// force on this replica until they expire. It gives back what it has drawn of shared rates and not used. Later
    /// calls still draw on those rates.
    pub async fn leave(self) {
        let (done, left) = oneshot::channel();
        if self.shared.requests.send(Request::Leave(done)).await.is_ok() {
            let _ = timeout(ANSWERING, rates::settle(self.shared.link())).await;
            let _ = left.await;
        }
    }

    async fn publish(&self, file: String, text: String) -> Result<Receipt, FleetError> {
        Settings::of_fleet(&file, &text)
            .and_then(|settings| settings.check_for_fleet(&self.shared.registry, &self.names()))
            .map_err(FleetError::Settings)?;
        let stamp = self.give(Content::Settings { file, text }, None).await?;
        Ok(self.shared.first_receipt(stamp).await)
    }

    /// Whether any replica has this breaker, or it is under a control.
    pub(crate) fn knows(&self, name: &str) -> bool {
        let is_here = self.shared.registry.breaker(name).is_some();
        let view = &self.shared.contact().view;
        is_here
            || view.breakers.contains_key(name)
            || view.controls.iter().any(|it| it.name == name)
    }

    /// The breakers of this replica and of all the others.
    fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.view().breakers.into_keys().collect();
        names.extend(self.shared.registry.breakers().iter().map(|it| it.name().to_owned()));
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Returns the stamp under which the order was stored.
    async fn give(
        &self,
        content: Content,
        expires_in: Option<Duration>,
    ) -> Result<Millis, FleetError> {
        let (deadline, in_doubt) = (Instant::now() + STORING, Arc::new(AtomicBool::new(false)));
        let draft = Draft::new(content, expires_in, deadline, Arc::clone(&in_doubt));
        let (answer, answered) = oneshot::channel();
        let asked = async {
            self.shared.requests.send(Request::Give(draft, answer)).await.ok()?;
            answered.await.ok()
        };
        let answer = match timeout_at(deadline, asked).await {
            Ok(Some(answer)) => answer,
            Ok(None) if self.view().problem.as_deref() == Some(LEFT) => {
                Err(FleetError::Invalid(LEFT.to_owned()))
            }
            Ok(None) => Err(FleetError::Store(STOPPED.to_owned())),
            Err(_) => Err(FleetError::Store(format!("no answer within {STORING:?}"))),
        };
        answer.map_err(|error| match error {
            FleetError::Store(cause) if in_doubt.load(SeqCst) => FleetError::Unconfirmed(cause),
            error => error,
        })
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shared { service, id, .. } = &*self.shared;
        f.debug_struct("Fleet").field("service", service).field("replica", id).finish()
    }
}
