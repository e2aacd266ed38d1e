//! What an operator asks of the fleet, and why it may fail.

use std::fmt::{self, Display};
use std::time::Duration;

#[cfg(feature = "inject")]
use super::fault_order::FaultOrder;
use super::records::{Content, ControlOrder};
use super::target::Target;
use crate::base::state::Control;
use crate::base::urls::safe_key;
#[cfg(feature = "inject")]
use crate::dependency::inject::Fault;
use crate::options::ConfigError;

/// The most bytes that a key or a reason may have.
const LONGEST_TEXT: usize = 1024;
const LONGEST_EXPIRY: Duration = Duration::from_secs(366 * 24 * 3600);

/// A control or a fault, with an optional key, reason and expiry, for [`Fleet::control`](super::Fleet::control).
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    pub(super) target: Target,
    action: Action,
    reason: Option<String>,
    pub(super) expires_in: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Control(Control),
    /// `None` stops it.
    #[cfg(feature = "inject")]
    Fault(Option<Fault>),
}

impl Command {
    /// Refuses every call.
    pub fn force_open(name: impl Into<String>) -> Self {
        Self::new(Control::ForceOpen, name.into())
    }

    /// Admits every call and records nothing.
    pub fn bypass(name: impl Into<String>) -> Self {
        Self::new(Control::Bypass, name.into())
    }

    /// Admits and records every call but never opens.
    pub fn observe_only(name: impl Into<String>) -> Self {
        Self::new(Control::ObserveOnly, name.into())
    }

    /// Lifts a control, and closes the breaker with an empty window.
    pub fn reset(name: impl Into<String>) -> Self {
        Self::new(Control::Reset, name.into())
    }

    /// Does what [`Breaker::inject`](crate::Breaker::inject) does on every replica that has the
    /// feature `inject`. The receipt names those that lack it.
    #[cfg(feature = "inject")]
    pub fn inject(name: impl Into<String>, fault: Fault, for_how_long: Duration) -> Self {
        Self::of(Action::Fault(Some(fault)), name.into()).expires_in(for_how_long)
    }

    /// Ends a key's fault, or the faults of a breaker and all its keys. A reset does not end faults.
    #[cfg(feature = "inject")]
    pub fn stop_injecting(name: impl Into<String>) -> Self {
        Self::of(Action::Fault(None), name.into())
    }

    pub(crate) fn new(control: Control, name: String) -> Self {
        Self::of(Action::Control(control), name)
    }

    fn of(action: Action, name: String) -> Self {
        Self { target: Target { name, key: None }, action, reason: None, expires_in: None }
    }

    /// Limits the command to one key, of at most 1,024 bytes. No replica needs to have used the key yet.
    pub fn key(mut self, key: impl Display) -> Self {
        self.target.key = Some(safe_key(&key.to_string()));
        self
    }

    /// Says why, for the logs and the status page. At most 1,024 bytes.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Ends the control after `time`, even if the store cannot be reached then. `time` is at most a year.
    pub fn expires_in(mut self, time: Duration) -> Self {
        self.expires_in = Some(time);
        self
    }

    /// The order, once it has been checked.
    pub(super) fn content(&self) -> Result<Content, FleetError> {
        let Self { target, action, reason, expires_in } = self.clone();
        let is_long =
            |text: &Option<String>| text.as_ref().is_some_and(|it| it.len() > LONGEST_TEXT);
        let remedy = match (action, expires_in) {
            _ if is_long(&target.key) => "a key may have at most 1,024 bytes",
            _ if is_long(&reason) => "a reason may have at most 1,024 bytes",
            (Action::Control(Control::Reset), Some(_)) => {
                "a reset cannot expire: leave out the expiry"
            }
            (Action::Control(_), Some(time)) if time.is_zero() || time > LONGEST_EXPIRY => {
                "an expiry must be above zero and at most a year"
            }
            (Action::Control(action), _) => {
                return Ok(Content::Control(ControlOrder {
                    target,
                    action,
                    reason,
                    expires: None,
                }));
            }
            #[cfg(feature = "inject")]
            (Action::Fault(None), Some(_)) => "a stop cannot expire: leave out the expiry",
            #[cfg(feature = "inject")]
            (Action::Fault(fault), time) => {
                let checked = fault.map_or(Ok(()), |it| it.check(time.unwrap_or_default()));
                checked.map_err(|error| FleetError::Invalid(error.to_string()))?;
                let effect = fault.map(Into::into);
                return Ok(Content::Fault(FaultOrder { target, effect, reason, expires: None }));
            }
        };
        Err(FleetError::Invalid(remedy.to_owned()))
    }
}

/// Why the fleet was not joined, or an order was not stored. It never holds a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FleetError {
    /// The request was invalid, and nothing was changed. The text says how to correct it.
    Invalid(String),
    /// The settings were refused, and nothing was changed.
    Settings(ConfigError),
    /// The store is out of reach or refused, and nothing was changed.
    Store(String),
    /// The order was sent, but the store did not confirm it. The order may have been stored, and if so it will take
    /// effect.
    Unconfirmed(String),
}

impl Display for FleetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(remedy) => f.write_str(remedy),
            Self::Settings(error) => error.fmt(f),
            Self::Store(cause) => write!(f, "the fleet's store is not available: {cause}"),
            Self::Unconfirmed(cause) => {
                write!(f, "the order was sent, but the fleet's store did not confirm it: {cause}")
            }
        }
    }
}

// `main` and `unwrap` print `Debug`, and that is where people read this error.
impl fmt::Debug for FleetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for FleetError {}
