//! Guarded calls without the attribute.

mod builder;

use std::convert::identity;
use std::fmt;
use std::sync::Arc;

use super::attribute::answered;
use crate::base::error::CallError;
use crate::dependency::Breaker;
use crate::execution::attempt::Attempt;
use crate::execution::{Plan, Verdict};
use crate::options::Stated;
pub use builder::PolicyBuilder;
use builder::Predicates;

impl Breaker {
    /// Awaits `body` if the breaker admits it, and counts an `Err` as a failure.
    ///
    /// For a timeout, retries or predicates, use a [`Policy`].
    ///
    /// # Errors
    ///
    /// The body's error, or the breaker's refusal.
    pub async fn call<T, E>(
        &self,
        body: impl IntoFuture<Output = Result<T, E>>,
    ) -> Result<T, CallError<E>> {
        let mut attempt = Attempt::new(self);
        let verdict = match attempt.admit() {
            Ok(()) => {
                let result = attempt.watch(body.into_future()).await;
                attempt.judge(Ok(result), |_| false, Result::is_err)
            }
            Err(refusal) => Verdict::refused(self, refusal),
        };
        verdict.into_result(CallError::Failed, identity)
    }

    /// Runs `body` if the breaker admits it, and counts an `Err` as a failure.
    ///
    /// # Errors
    ///
    /// The body's error, or the breaker's refusal.
    pub fn call_blocking<T, E>(
        &self,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        attempt_blocking(self, body, |_| false, Result::is_err)
            .into_result(CallError::Failed, identity)
    }
}

fn attempt_blocking<T, E>(
    breaker: &Breaker,
    body: impl FnOnce() -> Result<T, E>,
    ignore: impl FnOnce(&E) -> bool,
    failure_if: impl FnOnce(&Result<T, E>) -> bool,
) -> Verdict<T, E> {
    let mut attempt = Attempt::new(breaker);
    match attempt.admit() {
        Ok(()) => {
            let result = body();
            attempt.judge(Ok(result), ignore, failure_if)
        }
        Err(refusal) => Verdict::refused(breaker, refusal),
    }
}

/// The attribute's function options, for calls that return `Result<T, E>` through any breaker.
///
/// Build it once and share it. Settings reach its timeout and retries as they reach a function's.
/// `TIMED` says that it has a timeout, and so cannot make blocking calls.
///
/// ```
/// use circuit_runtime::{Breaker, CallError, Config, Policy};
/// use std::{io, time::Duration};
///
/// # async fn fetch(_: &str) -> io::Result<u32> { Ok(7) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let stock = Breaker::new("stock", Config::default());
/// let policy = Policy::<u32, io::Error>::builder()
///     .timeout(Duration::from_secs(1))
///     .retries(2)
///     .retry_if(|why| matches!(why, CallError::Failed(e) if e.kind() == io::ErrorKind::ConnectionReset))
///     .build()?;
///
/// assert_eq!(policy.call(&stock, || fetch("tea")).await?, 7);
/// # Ok(()) }
/// ```
pub struct Policy<T, E, const TIMED: bool = false> {
    stated: Arc<Stated>,
    predicates: Arc<Predicates<T, E>>,
}

impl<T, E> Policy<T, E> {
    /// Like [`Self::call`], for a blocking body. Pauses between attempts block the thread.
    ///
    /// # Errors
    ///
    /// The last attempt's error, or the breaker's refusal.
    pub fn call_blocking(
        &self,
        breaker: &Breaker,
        body: impl FnMut() -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        self.run_blocking(breaker, body).into_result(CallError::Failed, identity)
    }

    /// Like [`Self::call_or`], for a blocking body and fallback.
    ///
    /// # Errors
    ///
    /// An error that does not count as a failure, or the fallback's.
    pub fn call_blocking_or(
        &self,
        breaker: &Breaker,
        body: impl FnMut() -> Result<T, E>,
        fallback: impl FnOnce(CallError<E>) -> Result<T, E>,
    ) -> Result<T, E> {
        let verdict = self.run_blocking(breaker, body);
        verdict.or_fall_back().unwrap_or_else(|why| answered(breaker, fallback(why)))
    }

    fn run_blocking(
        &self,
        breaker: &Breaker,
        mut body: impl FnMut() -> Result<T, E>,
    ) -> Verdict<T, E> {
        let (mut plan, ask) = (Plan::new(breaker, &self.stated), &self.predicates);
        loop {
            let verdict =
                attempt_blocking(breaker, &mut body, |e| ask.ignore(e), |r| ask.failure_if(r));
            match plan.settle(verdict, |why| ask.retry_if(why)) {
                Some(verdict) => return verdict,
                None => plan.pause_blocking(),
            }
        }
    }
}

impl<T, E, const TIMED: bool> Policy<T, E, TIMED> {
    /// Makes a call through `breaker`. `body` makes the future of each attempt.
    ///
    /// # Errors
    ///
    /// The last attempt's error, its timeout, or the breaker's refusal. An `Ok` that `failure_if`
    /// rejected is returned as it is.
    pub async fn call<F: IntoFuture<Output = Result<T, E>>>(
        &self,
        breaker: &Breaker,
        body: impl FnMut() -> F,
    ) -> Result<T, CallError<E>> {
        self.run(breaker, body).await.into_result(CallError::Failed, identity)
    }

    /// Like [`Self::call`], and awaits `fallback` if the call is refused or fails in the end.
    ///
    /// # Errors
    ///
    /// An error that does not count as a failure, or the fallback's.
    pub async fn call_or<F, G>(
        &self,
        breaker: &Breaker,
        body: impl FnMut() -> F,
        fallback: impl FnOnce(CallError<E>) -> G,
    ) -> Result<T, E>
    where
        F: IntoFuture<Output = Result<T, E>>,
        G: IntoFuture<Output = Result<T, E>>,
    {
        let answer = match self.run(breaker, body).await.or_fall_back() {
            Ok(result) => return result,
            Err(why) => fallback(why),
        };
        answered(breaker, answer.await)
    }

    async fn run<F: IntoFuture<Output = Result<T, E>>>(
        &self,
        breaker: &Breaker,
        mut body: impl FnMut() -> F,
    ) -> Verdict<T, E> {
        let (mut plan, ask) = (Plan::new(breaker, &self.stated), &self.predicates);
        loop {
            let mut attempt = Attempt::new(breaker);
            let verdict = match attempt.admit() {
                Ok(()) => {
                    let ran = attempt.watch(plan.limit(body().into_future())).await;
                    attempt.judge(ran, |e| ask.ignore(e), |r| ask.failure_if(r))
                }
                Err(refusal) => Verdict::refused(breaker, refusal),
            };
            if let Some(verdict) = plan.settle(verdict, |why| ask.retry_if(why)) {
                return verdict;
            }
            plan.pause().await;
        }
    }
}

impl<T, E, const TIMED: bool> Clone for Policy<T, E, TIMED> {
    fn clone(&self) -> Self {
        Self { stated: Arc::clone(&self.stated), predicates: Arc::clone(&self.predicates) }
    }
}

impl<T, E, const TIMED: bool> fmt::Debug for Policy<T, E, TIMED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("options", &self.stated).finish_non_exhaustive()
    }
}
