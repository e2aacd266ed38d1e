//! The options of a policy, a layer or a middleware: one way to set them, and one check.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;

use crate::base::sync::shielded;
use crate::dependency::Breaker;
use crate::execution::Plan;
use crate::options::{self, ConfigError, Input, Opt, Stated, Unchecked};

/// When a second attempt starts, if the first is still out. A `Duration` converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HedgeAfter {
    /// At the 95th percentile of the recent successes, once 20 are known.
    Auto,
    /// After this long.
    Time(Duration),
}

impl From<Duration> for HedgeAfter {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

#[derive(Clone, Default)]
pub(super) struct FunctionOptions(Arc<Given>);

/// The option `classify_event`, as a response carries it.
#[cfg(feature = "http")]
pub(super) type EventRule = super::http::events::OwnRule;
#[cfg(not(feature = "http"))]
pub(super) type EventRule = std::convert::Infallible;

#[derive(Default)]
struct Given {
    values: Unchecked,
    /// The predicates that need another option.
    predicates: Vec<Opt>,
    event_rule: Option<EventRule>,
    in_force: OnceCell<(Box<Stated>, Plan)>,
}

impl FunctionOptions {
    /// `None` switches the option off.
    pub(super) fn set_time(&mut self, option: Opt, time: Option<Duration>) {
        self.edit(|it| it.values.set(option, time.map(Input::Time)));
    }

    pub(super) fn set_hedge(&mut self, after: HedgeAfter) {
        let input = match after {
            HedgeAfter::Auto => Input::Text("auto"),
            HedgeAfter::Time(time) => Input::Time(time),
        };
        self.edit(|it| it.values.set(Opt::HedgeAfter, Some(input)));
    }

    pub(super) fn set_retries(&mut self, retries: u32) {
        self.edit(|it| it.values.set(Opt::Retries, Some(Input::Number(retries.into()))));
    }

    pub(super) fn note_predicate(&mut self, option: Opt) {
        self.edit(|it| it.predicates.push(option));
    }

    #[cfg(all(feature = "http", any(feature = "reqwest", feature = "tower")))]
    pub(super) fn set_event_rule(&mut self, rule: super::http::ClassifyEvent) {
        self.edit(|it| it.event_rule = Some(super::http::events::OwnRule(rule)));
    }

    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(super) fn event_rule(&self) -> Option<EventRule> {
        self.0.event_rule
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Given)) {
        let (values, predicates) = (self.0.values.clone(), self.0.predicates.clone());
        let mut given =
            Given { values, predicates, event_rule: self.0.event_rule, in_force: OnceCell::new() };
        edit(&mut given);
        self.0 = Arc::new(given);
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        self.sort_out().1
    }

    /// The options that are sound, and what is wrong with the rest.
    fn sort_out(&self) -> (Box<Stated>, Result<(), ConfigError>) {
        let (stated, mut problems) = self.0.values.sort_out();
        let given = stated.iter().map(|(option, _)| *option).chain(self.0.predicates.clone());
        problems.extend(options::function_problems(&stated, given));
        let is_sound = |(option, _): &(Opt, _)| options::too_short(&stated, *option).is_none();
        (stated.iter().copied().filter(is_sound).collect(), ConfigError::check(problems))
    }

    /// Options that nobody has checked may be wrong. Those are logged and left out, to fail no call.
    fn in_force(&self) -> &(Box<Stated>, Plan) {
        self.0.in_force.get().unwrap_or_else(|| {
            let (stated, checked) = self.sort_out();
            let plan = Plan::of(&stated);
            let kept = self.0.in_force.try_insert((stated, plan));
            if let (Ok(_), Err(error)) = (&kept, checked) {
                shielded(|| {
                    tracing::error!(
                        why = error.to_string(),
                        "a circuit breaker option was not applied"
                    )
                });
            }
            kept.unwrap_or_else(|(winner, _)| winner)
        })
    }

    pub(super) fn stated(&self) -> &Stated {
        &self.in_force().0
    }

    /// The stated options, if they have a hedge.
    #[inline]
    pub(super) fn hedging(&self) -> Option<&Stated> {
        Some(self.stated()).filter(|it| options::find(it, Opt::HedgeAfter).is_some())
    }

    pub(super) fn plan(&self, breaker: &Breaker) -> Plan {
        let mut plan = self.in_force().1;
        plan.tune(breaker, self.stated());
        plan
    }
}

impl fmt::Debug for FunctionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.values.fmt(f)
    }
}

/// Writes the named builder methods, for a type with the field `options`.
macro_rules! option_methods {
    (timeout) => {
        /// Drops an attempt that takes longer, as a failure. `None` means never.
        ///
        /// For HTTP it covers the response's headers, and `idle_timeout` the body.
        pub fn timeout(mut self, time: impl Into<Option<Duration>>) -> Self {
            self.options.set_time(Opt::Timeout, time.into());
            self
        }
    };
    (deadline) => {
        /// The limit on a whole call, with its waits, attempts and backoffs. `None` means never.
        pub fn deadline(mut self, time: impl Into<Option<Duration>>) -> Self {
            self.options.set_time(Opt::Deadline, time.into());
            self
        }
    };
    (wait_while_open) => {
        /// How long a call may wait in all, for the breaker or its limits, in place of being refused.
        /// Failures during an outage use up none of its `retries`. `None` means never.
        pub fn wait_while_open(mut self, time: impl Into<Option<Duration>>) -> Self {
            self.options.set_time(Opt::WaitWhileOpen, time.into());
            self
        }
    };
    (idle_timeout) => {
        /// How long a body may stay silent. Default: as long as `timeout`.
        pub fn idle_timeout(mut self, time: impl Into<Option<Duration>>) -> Self {
            self.options.set_time(Opt::IdleTimeout, time.into());
            self
        }
    };
    (first_item_timeout -> $out:ty, $finish:path) => {
        /// Makes the first item of a good response part of its attempt, with this limit on the two.
        /// That is its first chunk, or its first server-sent event with content. An answer that fails
        /// before then can be retried. The reader still gets every byte.
        pub fn first_item_timeout(mut self, time: impl Into<Option<Duration>>) -> $out {
            self.options.set_time(Opt::FirstItemTimeout, time.into());
            $finish(self)
        }
    };
    (classify_event) => {
        /// Says what a server-sent event means. `None` leaves the event to the built-in rules.
        pub fn classify_event(mut self, rule: crate::integrations::http::ClassifyEvent) -> Self {
            self.options.set_event_rule(rule);
            self
        }
    };
    (hedge_after -> $out:ty, $finish:path) => {
        /// Starts a second attempt if the first is still out, and takes the first answer. It spends the
        /// retry budget. An HTTP request is hedged only if it has a safe method or an `Idempotency-Key`.
        pub fn hedge_after(mut self, after: impl Into<crate::integrations::function_options::HedgeAfter>) -> $out {
            self.options.set_hedge(after.into());
            $finish(self)
        }
    };
    (backoffs) => {
        /// The wait before the first retry. It doubles, and each wait is drawn from its upper half. Default: 100 ms.
        pub fn backoff(mut self, time: Duration) -> Self {
            self.options.set_time(Opt::Backoff, Some(time));
            self
        }

        /// The longest wait before a retry, even if the server asks for more. Default: 10 s, or `backoff` if that
        /// is longer, and the breaker's `max_pause` for a wait that the server asks for.
        pub fn max_backoff(mut self, time: Duration) -> Self {
            self.options.set_time(Opt::MaxBackoff, Some(time));
            self
        }
    };
    (build) => {
        /// Checks the options. Without this step, a wrong one is logged at the first call and left out.
        ///
        /// # Errors
        ///
        /// Names every option that is out of range or lacks one that it needs, with what to write instead.
        pub fn build(self) -> Result<Self, crate::options::ConfigError> {
            self.options.check().map(|()| self)
        }
    };
    ($($method:ident),+) => {
        $(option_methods!($method);)+
    };
}

pub(super) use option_methods;
