//! The options and predicates of a policy.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Policy;
use crate::base::error::CallError;
use crate::execution::Plan;
use crate::integrations::predicates::Predicates;
use crate::options::{self, ConfigError, Input, Opt, Unchecked};

type Predicate<A, R = bool> = Box<dyn Fn(&A) -> R + Send + Sync>;

/// Builds a [`Policy`].
#[must_use]
pub struct PolicyBuilder<T, E, const TIMED: bool = false> {
    unchecked: Unchecked,
    predicates: Closures<T, E>,
}

pub(super) struct Closures<T, E> {
    ignore: Option<Predicate<E>>,
    failure_if: Option<Predicate<Result<T, E>>>,
    retry_if: Option<Predicate<CallError<E>>>,
    retry_after: Option<Predicate<Result<T, E>, Option<Duration>>>,
}

impl<T, E> Closures<T, E> {
    fn given(&self) -> impl Iterator<Item = Opt> {
        let all = [
            self.ignore.as_ref().map(|_| Opt::Ignore),
            self.failure_if.as_ref().map(|_| Opt::FailureIf),
            self.retry_if.as_ref().map(|_| Opt::RetryIf),
            self.retry_after.as_ref().map(|_| Opt::RetryAfter),
        ];
        all.into_iter().flatten()
    }
}

impl<T, E> Predicates<T, E> for Closures<T, E> {
    fn ignore(&self, error: &E) -> bool {
        self.ignore.as_ref().is_some_and(|ask| ask(error))
    }

    fn failure_if(&self, result: &Result<T, E>) -> bool {
        self.failure_if.as_ref().map_or(result.is_err(), |ask| ask(result))
    }

    fn retry_if(&self, why: &CallError<E>) -> Option<bool> {
        self.retry_if.as_ref().map(|ask| ask(why))
    }

    fn retry_after(&self, result: &Result<T, E>) -> Option<Duration> {
        self.retry_after.as_ref()?(result)
    }
}

impl<T, E> Policy<T, E> {
    /// Starts with no timeout and no retries, counting every `Err` as a failure.
    pub fn builder() -> PolicyBuilder<T, E> {
        let predicates =
            Closures { ignore: None, failure_if: None, retry_if: None, retry_after: None };
        PolicyBuilder { unchecked: Unchecked::default(), predicates }
    }
}

impl<T, E, const TIMED: bool> PolicyBuilder<T, E, TIMED> {
    /// Drops an attempt that takes longer, as a failure. `None` means never.
    pub fn timeout(mut self, time: impl Into<Option<Duration>>) -> PolicyBuilder<T, E, true> {
        self.unchecked.set(Opt::Timeout, time.into().map(Input::Time));
        PolicyBuilder { unchecked: self.unchecked, predicates: self.predicates }
    }

    /// The limit on a whole call, with its waits, attempts and pauses. `None` means never.
    pub fn deadline(mut self, time: impl Into<Option<Duration>>) -> PolicyBuilder<T, E, true> {
        self.unchecked.set(Opt::Deadline, time.into().map(Input::Time));
        PolicyBuilder { unchecked: self.unchecked, predicates: self.predicates }
    }

    /// Further attempts after a failure. Default: none.
    pub fn retries(mut self, retries: u32) -> Self {
        self.unchecked.set(Opt::Retries, Some(Input::Number(retries.into())));
        self
    }

    /// The first pause. It doubles, and each pause is drawn from its upper half. Default: 100 ms.
    pub fn backoff(mut self, time: Duration) -> Self {
        self.unchecked.set(Opt::Backoff, Some(Input::Time(time)));
        self
    }

    /// The longest pause. Default: 10 s, or `backoff` if that is longer.
    pub fn max_backoff(mut self, time: Duration) -> Self {
        self.unchecked.set(Opt::MaxBackoff, Some(Input::Time(time)));
        self
    }

    /// Errors that count neither way and go to the caller. Asked before `failure_if`.
    pub fn ignore(mut self, ask: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.ignore = Some(Box::new(ask));
        self
    }

    /// What counts as a failure. Default: every `Err`.
    pub fn failure_if(
        mut self,
        ask: impl Fn(&Result<T, E>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.predicates.failure_if = Some(Box::new(ask));
        self
    }

    /// The failures that are worth another attempt. Default: all but timeouts.
    pub fn retry_if(mut self, ask: impl Fn(&CallError<E>) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.retry_if = Some(Box::new(ask));
        self
    }

    /// The wait that the server asked for. A pause is never shorter.
    pub fn retry_after(
        mut self,
        ask: impl Fn(&Result<T, E>) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.predicates.retry_after = Some(Box::new(ask));
        self
    }

    /// Checks the options.
    ///
    /// # Errors
    ///
    /// Names every option that is out of range or lacks one that it needs, with what to write instead.
    pub fn build(self) -> Result<Policy<T, E, TIMED>, ConfigError> {
        let stated = self.unchecked.check()?;
        let given = stated.iter().map(|(option, _)| *option).chain(self.predicates.given());
        ConfigError::check(options::function_problems(&stated, given))?;
        Ok(Policy {
            plan: Plan::of(&stated),
            stated: stated.into(),
            predicates: Arc::new(self.predicates),
        })
    }
}

impl<T, E, const TIMED: bool> fmt::Debug for PolicyBuilder<T, E, TIMED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyBuilder").field("options", &self.unchecked).finish_non_exhaustive()
    }
}
