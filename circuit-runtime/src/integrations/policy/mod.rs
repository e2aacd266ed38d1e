//! Guarded calls without the attribute.

mod builder;
pub(super) mod drivers;

use std::fmt;
use std::sync::Arc;

use super::predicates::Defaults;
use crate::base::error::CallError;
use crate::dependency::Breaker;
use crate::execution::{Call, Kept, NotKept, Plan};
use crate::options::Stated;
use builder::Closures;
pub use builder::PolicyBuilder;
use drivers::{drive, drive_blocking, once};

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
        drive(&mut Call::new(self, Plan::NONE), &Defaults, NotKept, once(body))
            .await
            .into_call_result()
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
        let mut body = once(body);
        drive_blocking(&mut Call::new(self, Plan::NONE), &Defaults, || body()()).into_call_result()
    }
}

/// The attribute's function options, for calls that return `Result<T, E>` through any breaker.
///
/// Build it once and share it. Settings reach its timeout and retries as they reach a function's.
/// `TIMED` says that it has a timeout or a deadline, and so cannot make blocking calls.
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
    plan: Plan,
    predicates: Arc<Closures<T, E>>,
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
        drive_blocking(&mut self.begin(breaker), &*self.predicates, body).into_call_result()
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
        let mut call = self.begin(breaker);
        let verdict = drive_blocking(&mut call, &*self.predicates, body);
        verdict.or_fall_back().unwrap_or_else(|why| call.fell_back(fallback(why)))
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
        drive(&mut self.begin(breaker), &*self.predicates, Kept::default(), body)
            .await
            .into_call_result()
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
        let mut call = self.begin(breaker);
        let answer =
            match drive(&mut call, &*self.predicates, Kept::default(), body).await.or_fall_back() {
                Ok(result) => return result,
                Err(why) => fallback(why),
            };
        let result = answer.await;
        call.fell_back(result)
    }

    fn begin<'a>(&self, breaker: &'a Breaker) -> Call<&'a Breaker> {
        Call::new(breaker, self.plan.tuned(breaker, &self.stated))
    }
}

impl<T, E, const TIMED: bool> Clone for Policy<T, E, TIMED> {
    fn clone(&self) -> Self {
        Self {
            stated: Arc::clone(&self.stated),
            plan: self.plan,
            predicates: Arc::clone(&self.predicates),
        }
    }
}

impl<T, E, const TIMED: bool> fmt::Debug for Policy<T, E, TIMED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("options", &self.stated).finish_non_exhaustive()
    }
}
