//! The limits that hold calls back, and their names.

use crate::base::error::Refusal;
use crate::options::{Config, RateScope};
use crate::policies::queue::Obstacle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    Rate,
    Concurrency,
    Priority,
    Ramp,
    RetryBudget,
}

impl Limit {
    #[inline]
    pub(crate) fn behind(refusal: Refusal) -> Option<Self> {
        match refusal {
            Refusal::RateLimited(_) => Some(Self::Rate),
            Refusal::Full => Some(Self::Concurrency),
            Refusal::Priority => Some(Self::Priority),
            Refusal::Ramp(_) => Some(Self::Ramp),
            Refusal::Open(_) | Refusal::Deadline => None,
        }
    }

    /// A wait for the fleet's store has none, since the rate may well have room.
    pub(crate) fn waited_for(obstacle: Obstacle) -> Option<Self> {
        Self::behind(obstacle.refusal().filter(|_| !matches!(obstacle, Obstacle::Store(_)))?)
    }

    /// That it is reached, in words that name the option to change.
    pub(super) fn reached(self, config: &Config) -> String {
        let stated = match self {
            Self::Rate => config.rate_limit().map(|(calls, period)| {
                let is_shared = config.rate_scope() == RateScope::Fleet;
                let whose = if is_shared { "the fleet's " } else { "" };
                format!("{whose}rate_limit of {calls}/{period:?}")
            }),
            Self::Concurrency => {
                let own = config.max_concurrent().map(|it| format!("max_concurrent of {it}"));
                let all =
                    config.max_concurrent_total().map(|it| format!("max_concurrent_total of {it}"));
                own.into_iter().chain(all).reduce(|own, all| format!("{own} or {all}"))
            }
            Self::Priority => return "low-priority calls have to give way".to_owned(),
            Self::Ramp => return "the ramp after an overload is full".to_owned(),
            Self::RetryBudget => return "retry_budget is spent, so retries are skipped".to_owned(),
        };
        format!("{} is reached", stated.as_deref().unwrap_or("a limit"))
    }
}
