//! The options of a policy, a layer or a middleware: one way to set them, and one check.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;

use crate::base::sync::shielded;
use crate::dependency::Breaker;
use crate::execution::Plan;
use crate::options::{self, ConfigError, Input, Opt, Stated, Unchecked};

/// When to start a second attempt, if the first is still running. A `Duration` converts to this type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HedgeAfter {
    /// Once the first attempt has run longer than 95% of recent successes. No hedge starts until 20 successes are
    /// known.
    Auto,
    /// Once the first attempt has run for this long.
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

    /// The options that calls use. If the user skipped `build`, some options may be invalid. Invalid options are
    /// logged once and left out, so that they do not make calls fail.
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
        /// Drops an attempt that takes longer than `time`, and counts it as a failure. `None` means no timeout.
        ///
        /// For HTTP, the timeout lasts until the response's headers arrive. `idle_timeout` covers the body.
        pub fn timeout(mut self, time: impl Into<Option<Duration>>) -> Self {
            self.options.set_time(Opt::Timeout, time.into());
            self
        }
    };
    (deadline) => {
        /// Limits the time of a whole call, including all its attempts, backoffs and other waits. `None` means no
        /// deadline.
        pub fn deadline(mut self, time: impl Into<Option<Duration>>) -> Self {
            self.options.set_time(Opt::Deadline, time.into());
            self
        }
    };
    (wait_while_open) => {
        /// Lets a call wait instead of being refused, when the breaker is open or a limit is reached. `time` is the
        /// most that one call waits in total, and `None` means no waiting.
        ///
        /// Attempts that fail during an outage do not use up the call's `retries`.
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
        /// Makes an attempt wait for the first item of a good response, so that a response that fails before that
        /// item can be retried. `time` limits the wait for the response and its first item together.
        ///
        /// The first item is the body's first chunk, or its first server-sent event with content. The caller still
        /// reads the whole body.
        pub fn first_item_timeout(mut self, time: impl Into<Option<Duration>>) -> $out {
            self.options.set_time(Opt::FirstItemTimeout, time.into());
            $finish(self)
        }
    };
    (classify_event) => {
        /// Sets your own rule for what a server-sent event means. Where the rule returns `None`, the built-in rules
        /// apply.
        pub fn classify_event(mut self, rule: crate::integrations::http::ClassifyEvent) -> Self {
            self.options.set_event_rule(rule);
            self
        }
    };
    (hedge_after -> $out:ty, $finish:path) => {
        /// Starts a second attempt if the first is still running at `after`, and takes whichever answer comes
        /// first.
        ///
        /// Each second attempt counts against the retry budget. An HTTP request is hedged only if it has a safe
        /// method or an `Idempotency-Key`.
        pub fn hedge_after(mut self, after: impl Into<crate::integrations::function_options::HedgeAfter>) -> $out {
            self.options.set_hedge(after.into());
            $finish(self)
        }
    };
    (backoffs) => {
        /// The wait before the first retry, which doubles for each further retry. The actual wait is chosen at
        /// random between half of that time and all of it. Default: 100 ms.
        pub fn backoff(mut self, time: Duration) -> Self {
            self.options.set_time(Opt::Backoff, Some(time));
            self
        }

        /// The longest wait before a retry, even if the server asks for more.
        ///
        /// Default: 10 s, or `backoff` if that is longer. If this option is not set, a wait that the server asks
        /// for is limited by the breaker's `max_pause` instead.
        pub fn max_backoff(mut self, time: Duration) -> Self {
            self.options.set_time(Opt::MaxBackoff, Some(time));
            self
        }
    };
    (predicates $(<$($generic:ident),*>)? for $value:ty, $error:ty => $out:ty $(where $own:ty: $bound:path)?) => {
        /// Chooses errors that count as neither a success nor a failure, such as "not found". They go straight to
        /// the caller. `ask` is consulted before `failure_if`.
        pub fn ignore$(<$($generic),*>)?(self, ask: impl Fn(&$error) -> bool + Send + Sync + 'static) -> $out
        $(where $own: $bound)?
        {
            self.with_predicates(|it| it.ignore = Some(Arc::new(ask)))
        }

        /// Says which results are failures. For HTTP or gRPC it names further ones, beside those of the protocol.
        /// Otherwise it is the whole rule, in place of "every `Err`".
        pub fn failure_if$(<$($generic),*>)?(
            self,
            ask: impl Fn(&Result<$value, $error>) -> bool + Send + Sync + 'static,
        ) -> $out
        $(where $own: $bound)?
        {
            self.with_predicates(|it| it.failure_if = Some(Arc::new(ask)))
        }

        /// Chooses the failures that are worth another attempt. Default: all but timeouts. The middleware and the
        /// HTTP layer ask it only about requests that are safe to repeat.
        pub fn retry_if$(<$($generic),*>)?(
            mut self,
            ask: impl Fn(&crate::base::error::CallError<$error>) -> bool + Send + Sync + 'static,
        ) -> $out
        $(where $own: $bound)?
        {
            self.options.note_predicate(Opt::RetryIf);
            self.with_predicates(|it| it.retry_if = Some(Arc::new(ask)))
        }

        /// Reads from a failure how long the server asks callers to wait. A retry waits that long. If many failures
        /// ask for a wait, the breaker also stays open for that wait. Where `ask` gives `None`, a protocol's
        /// `Retry-After` and the like still count.
        pub fn retry_after$(<$($generic),*>)?(
            self,
            ask: impl Fn(&Result<$value, $error>) -> Option<Duration> + Send + Sync + 'static,
        ) -> $out
        $(where $own: $bound)?
        {
            self.with_predicates(|it| it.retry_after = Some(Arc::new(ask)))
        }
    };
    (build) => {
        /// Checks the options. If you skip this step, an invalid option is logged at the first call and left out.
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
