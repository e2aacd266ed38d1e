//! Guarded calls without the attribute.

mod builder;
#[cfg(feature = "http")]
mod protocols;

use std::fmt;
use std::future::ready;

use super::function_options::FunctionOptions;
use crate::base::error::CallError;
use crate::dependency::Breaker;
use crate::execution::{
    Call, Describe, Driver, Hint, Kept, NoRules, NotKept, Plan, Predicates, Rules,
};
pub use builder::PolicyBuilder;

/// Adapts a body that can run only once to the `FnMut` that the driver needs. Only for calls without retries,
/// because a second attempt panics.
fn once<F, R>(body: F, run: impl Fn(F) -> R) -> impl FnMut() -> R {
    let mut body = Some(body);
    move || run(body.take().expect("a call without retries makes one attempt"))
}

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
        let body = once(body, IntoFuture::into_future);
        Driver::new(Call::new(self, Plan::NONE), body, NoRules, NotKept).await.1.into_call_result()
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
        let body = once(body, |body| ready(body()));
        Driver::new(Call::new(self, Plan::NONE), body, NoRules, NotKept)
            .block()
            .1
            .into_call_result()
    }
}

/// A timeout, retries and predicates for calls that return `Result<T, E>`, without the attribute. A policy can be
/// used with any breaker.
///
/// Build a policy once and share it. Settings can override its timeout and retries, as they can for an annotated
/// function. `TIMED` is true if the policy has a timeout, a deadline or a hedge. A blocking body cannot be
/// interrupted, so such a policy has no blocking methods.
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
    options: FunctionOptions,
    rules: PolicyRules<T, E>,
    is_low: bool,
}

/// A policy's predicates, and its protocol.
struct PolicyRules<T, E> {
    predicates: Predicates<T, E>,
    hint: fn(&Result<T, E>) -> Hint,
    describe: Describe<E>,
}

impl<T, E> PolicyRules<T, E> {
    const NONE: Self =
        Self { predicates: Predicates::NONE, hint: |_| Hint::NONE, describe: |_| None };
}

impl<T, E> Rules<T, E> for &PolicyRules<T, E> {
    fn predicates(&self) -> Option<&Predicates<T, E>> {
        Some(&self.predicates)
    }

    fn hint(&self, result: &Result<T, E>) -> Hint {
        (self.hint)(result)
    }

    fn describer(&self) -> Describe<E> {
        self.describe
    }
}

impl<T, E> Policy<T, E> {
    /// Like [`Self::call`], for a blocking body. Waits between attempts block the thread.
    ///
    /// # Errors
    ///
    /// The last attempt's error, or the breaker's refusal.
    pub fn call_blocking(
        &self,
        breaker: &Breaker,
        mut body: impl FnMut() -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        self.drive(breaker, false, || ready(body())).block().1.into_call_result()
    }

    /// Like [`Self::call_or`], for a blocking body and fallback.
    ///
    /// # Errors
    ///
    /// An error that does not count as a failure, or the fallback's.
    pub fn call_blocking_or(
        &self,
        breaker: &Breaker,
        mut body: impl FnMut() -> Result<T, E>,
        fallback: impl FnOnce(CallError<E>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut call, verdict) = self.drive(breaker, true, || ready(body())).block();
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
        mut body: impl FnMut() -> F,
    ) -> Result<T, CallError<E>> {
        self.drive(breaker, false, move || body().into_future()).await.1.into_call_result()
    }

    /// Like [`Self::call`], and awaits `fallback` if the call is refused or fails in the end.
    ///
    /// # Errors
    ///
    /// An error that does not count as a failure, or the fallback's.
    pub async fn call_or<F, G>(
        &self,
        breaker: &Breaker,
        mut body: impl FnMut() -> F,
        fallback: impl FnOnce(CallError<E>) -> G,
    ) -> Result<T, E>
    where
        F: IntoFuture<Output = Result<T, E>>,
        G: IntoFuture<Output = Result<T, E>>,
    {
        let (mut call, answer) = {
            let (call, verdict) = self.drive(breaker, true, move || body().into_future()).await;
            match verdict.or_fall_back() {
                Ok(result) => return result,
                Err(why) => (call, fallback(why)),
            }
        };
        let result = answer.await;
        call.fell_back(result)
    }

    fn drive<'a, F, M: FnMut() -> F>(
        &'a self,
        breaker: &'a Breaker,
        has_fallback: bool,
        bodies: M,
    ) -> Driver<&'a Breaker, M, F, &'a PolicyRules<T, E>, Kept<T, E>> {
        let mut call = Call::new(breaker, self.options.plan(breaker).with_fallback(has_fallback));
        call.lower_priority_if(self.is_low);
        Driver::new(call, bodies, &self.rules, Kept::default()).hedge(self.options.hedging())
    }
}

impl<T, E, const TIMED: bool> Clone for Policy<T, E, TIMED> {
    fn clone(&self) -> Self {
        let rules = PolicyRules { predicates: self.rules.predicates.clone(), ..self.rules };
        Self { options: self.options.clone(), rules, ..*self }
    }
}

impl<T, E, const TIMED: bool> fmt::Debug for Policy<T, E, TIMED> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy").field("options", &self.options).finish_non_exhaustive()
    }
}
