//! An order to inject a fault, or to stop one, as it is stored.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::target::{Millis, Target};
#[cfg(feature = "inject")]
use crate::dependency::inject::Fault;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FaultOrder {
    #[serde(flatten)]
    pub(super) target: Target,
    /// `None` stops a key's fault, or those of a breaker and all its keys.
    pub(super) effect: Option<Effect>,
    pub(super) reason: Option<String>,
    pub(super) expires: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Effect {
    percent: f64,
    /// Without one, the attempts fail.
    delay: Option<Duration>,
}

impl FaultOrder {
    pub(super) fn field(&self) -> String {
        match (&self.effect, &self.target.key) {
            (None, None) => self.field_of_full_stop(),
            _ => format!("fault:{}", self.target.field()),
        }
    }

    /// A stop for the whole breaker has a field of its own, so that a later fault cannot take its
    /// place and bring back those of the keys.
    pub(super) fn field_of_full_stop(&self) -> String {
        format!("no_faults:{}", self.target.without_key().field())
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.delay {
            None => write!(f, "fail {}% of attempts", self.percent),
            Some(time) => write!(f, "delay {}% of attempts by {time:?}", self.percent),
        }
    }
}

#[cfg(feature = "inject")]
impl From<Fault> for Effect {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Fail { percent } => Self { percent, delay: None },
            Fault::Delay { percent, time } => Self { percent, delay: Some(time) },
        }
    }
}

#[cfg(feature = "inject")]
impl From<Effect> for Fault {
    fn from(Effect { percent, delay }: Effect) -> Self {
        delay.map_or(Self::Fail { percent }, |time| Self::Delay { percent, time })
    }
}
