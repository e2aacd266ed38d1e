//! What an operator asks of the fleet, and why it may fail.

use std::fmt::{self, Display};
use std::time::Duration;

use super::records::{ControlOrder, Target};
use crate::base::state::Control;
use crate::options::ConfigError;

/// In bytes, of a key or a reason.
const LONGEST_TEXT: usize = 1024;
const LONGEST_EXPIRY: Duration = Duration::from_secs(366 * 24 * 3600);

/// A control in its fuller form, for [`Fleet::control`](super::Fleet::control).
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    pub(super) order: ControlOrder,
    pub(super) expires_in: Option<Duration>,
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

    pub(crate) fn new(action: Control, name: String) -> Self {
        let target = Target { name, key: None };
        Self {
            order: ControlOrder { target, action, reason: None, expires: None },
            expires_in: None,
        }
    }

    /// Limits it to one key, which need not have been seen. At most 1,024 bytes.
    pub fn key(mut self, key: impl Display) -> Self {
        self.order.target.key = Some(key.to_string());
        self
    }

    /// Says why, for the logs and the status page. At most 1,024 bytes.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.order.reason = Some(reason.into());
        self
    }

    /// Lifts it after this time, of at most a year, even if the store is then away.
    pub fn expires_in(mut self, time: Duration) -> Self {
        self.expires_in = Some(time);
        self
    }

    pub(super) fn check(&self) -> Result<(), FleetError> {
        let ControlOrder { target, action, reason, .. } = &self.order;
        let is_long =
            |text: &Option<String>| text.as_ref().is_some_and(|it| it.len() > LONGEST_TEXT);
        let remedy = match self.expires_in {
            _ if is_long(&target.key) => "a key may have at most 1,024 bytes",
            _ if is_long(reason) => "a reason may have at most 1,024 bytes",
            Some(_) if *action == Control::Reset => "a reset cannot expire: leave out the expiry",
            Some(time) if time.is_zero() || time > LONGEST_EXPIRY => {
                "an expiry must be above zero and at most a year"
            }
            _ => return Ok(()),
        };
        Err(FleetError::Invalid(remedy.to_owned()))
    }
}

/// Why the fleet was not joined, or an order was not stored. It never holds a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FleetError {
    /// The request was wrong, and nothing was changed. With the remedy.
    Invalid(String),
    /// The settings were refused, and nothing was changed.
    Settings(ConfigError),
    /// The store is out of reach or refused, and nothing was changed.
    Store(String),
    /// The order was sent, and then the store was lost. If it was stored, it will take effect.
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
