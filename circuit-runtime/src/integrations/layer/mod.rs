//! A breaker as a tower layer. Needs the feature `tower`.

mod classify;
mod forms;
mod future;
#[cfg(feature = "http")]
mod protocols;
mod requests;
mod service;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::function_options::{FunctionOptions, option_methods};
use crate::dependency::Breaker;
use crate::options::Opt;
pub use classify::Classifier;
#[doc(hidden)]
pub use classify::EveryError;
use classify::{Ignore, RetryAfter, RetryIf, With};
use forms::Form;
#[doc(hidden)]
pub use forms::{BoxErrors, CallErrors};
pub use future::BreakerFuture;
#[cfg(feature = "tonic")]
#[doc(hidden)]
pub use protocols::Grpc;
#[cfg(feature = "http")]
#[doc(hidden)]
pub use protocols::{Http, Speaks};
use requests::Replay;
#[doc(hidden)]
pub use requests::{Costs, Key, NoKey, Once, Ranks, Retrying};
pub use service::BreakerService;

/// Guards a tower service with a breaker, which annotated functions of the same name share.
///
/// For HTTP and gRPC, start from `BreakerLayer::http` or `BreakerLayer::grpc`. The service must be `Clone`, because
/// the future of each response holds its own copy of the service.
///
/// The type parameters record which methods were used, and are inferred. To keep a guarded service in
/// a struct, box it with tower's `BoxCloneSyncService`.
///
/// ```
/// use circuit_runtime::{BreakerLayer, Config};
/// use std::time::Duration;
///
/// let breaker = circuit_runtime::register("search", Config::default())?;
/// let layer = BreakerLayer::new(breaker)
///     .failure_if(|result: &Result<u16, std::io::Error>| !matches!(result, Ok(..500)))
///     .timeout(Duration::from_secs(1))
///     .build()?;
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
#[must_use]
pub struct BreakerLayer<C = EveryError, F = CallErrors, K = NoKey, R = Once> {
    breaker: Breaker,
    options: FunctionOptions,
    classifier: Arc<C>,
    key: Arc<K>,
    is_unready_while_open: bool,
    types: PhantomData<fn() -> (F, R)>,
}

impl BreakerLayer {
    /// A layer that counts every `Err` as a failure. The guarded service's error is a
    /// [`CallError`](crate::CallError), whose `Failed` variant holds the inner service's error unchanged.
    pub fn new(breaker: Breaker) -> Self {
        Self {
            breaker,
            options: FunctionOptions::default(),
            classifier: Arc::new(EveryError),
            key: Arc::new(NoKey),
            is_unready_while_open: false,
            types: PhantomData,
        }
    }
}

impl<F, K, R> BreakerLayer<EveryError, F, K, R> {
    /// Says what counts as a failure. Call this before `ignore`, `retry_if` and `retry_after`.
    pub fn failure_if<C>(self, classifier: C) -> BreakerLayer<C, F, K, R> {
        self.map(|_| Arc::new(classifier), |key| key)
    }
}

impl<C, K, R> BreakerLayer<C, CallErrors, K, R> {
    /// Makes the error a `Box<dyn Error + Send + Sync>`, which composes with tower's own layers.
    pub fn box_errors(self) -> BreakerLayer<C, BoxErrors, K, R> {
        self.retype()
    }
}

impl<C, F, R> BreakerLayer<C, F, NoKey, R> {
    /// Gives each key, such as a host or a tenant, its own breaker state. `key` is a closure from `&Request` to
    /// anything that is `Display`.
    pub fn key<P>(self, key: P) -> BreakerLayer<C, F, P, R> {
        self.map(|classifier| classifier, |_| Arc::new(key))
    }
}

impl<C, F, K, R> BreakerLayer<C, F, K, R> {
    /// Chooses errors that count as neither a success nor a failure. `ask` is a closure from `&E` to `bool`.
    pub fn ignore<P>(self, ask: P) -> BreakerLayer<With<C, Ignore<P>>, F, K, R> {
        self.with(Ignore(ask))
    }

    /// Works out how much each attempt takes from `rate_limit`. `cost` is a closure from `&Request` to `u64`. If
    /// you use `key`, call it before this method.
    pub fn cost<P>(self, cost: P) -> BreakerLayer<C, F, Costs<K, P>, R> {
        self.map(|classifier| classifier, |key| Arc::new(Costs(key, cost)))
    }

    /// Chooses requests that give way to ordinary calls, as calls inside [`low_priority`](crate::low_priority) do.
    /// `ask` is a closure from `&Request` to `bool`. If you use `key`, call it before this method.
    pub fn low_priority<P>(self, ask: P) -> BreakerLayer<C, F, Ranks<K, P>, R> {
        self.map(|classifier| classifier, |key| Arc::new(Ranks(key, ask)))
    }

    /// Reads from a result how long the server asks callers to wait. `ask` is a closure from `&Result<T, E>` to
    /// `Option<Duration>`.
    pub fn retry_after<P>(self, ask: P) -> BreakerLayer<With<C, RetryAfter<P>>, F, K, R> {
        self.with(RetryAfter(ask))
    }

    option_methods!(timeout, deadline, wait_while_open, build);

    /// Further attempts after a failure. Requests have to be `Clone`.
    pub fn retries(mut self, retries: u32) -> BreakerLayer<C, F, K, Retrying> {
        self.options.set_retries(retries);
        self.retype()
    }

    option_methods!(hedge_after -> BreakerLayer<C, F, K, Retrying>, Self::retype);

    /// Makes the service report that it is not ready while the breaker would refuse calls, so that a load balancer
    /// picks another service.
    ///
    /// If the breakers of all the balancer's services are open, callers wait instead of being refused.
    pub fn unready_while_open(mut self) -> Self {
        self.is_unready_while_open = true;
        self
    }

    fn with<P>(self, predicate: P) -> BreakerLayer<With<C, P>, F, K, R> {
        self.map(|classifier| Arc::new(With(classifier, predicate)), |key| key)
    }

    fn retype<F2, R2>(self) -> BreakerLayer<C, F2, K, R2> {
        self.map(|classifier| classifier, |key| key)
    }

    fn map<C2, F2, K2, R2>(
        self,
        classifier: impl FnOnce(Arc<C>) -> Arc<C2>,
        key: impl FnOnce(Arc<K>) -> Arc<K2>,
    ) -> BreakerLayer<C2, F2, K2, R2> {
        BreakerLayer {
            breaker: self.breaker,
            options: self.options,
            classifier: classifier(self.classifier),
            key: key(self.key),
            is_unready_while_open: self.is_unready_while_open,
            types: PhantomData,
        }
    }
}

impl<C, F, K> BreakerLayer<C, F, K, Retrying> {
    option_methods!(backoffs);

    /// The failures to retry: a closure on `&CallError<E>`. Default: all but timeouts.
    pub fn retry_if<P>(self, ask: P) -> BreakerLayer<With<C, RetryIf<P>>, F, K, Retrying> {
        self.with(RetryIf(ask))
    }
}

impl<C, F, K, R> Clone for BreakerLayer<C, F, K, R> {
    fn clone(&self) -> Self {
        Self {
            breaker: self.breaker.clone(),
            options: self.options.clone(),
            classifier: Arc::clone(&self.classifier),
            key: Arc::clone(&self.key),
            ..*self
        }
    }
}

impl<C, F, K, R> fmt::Debug for BreakerLayer<C, F, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BreakerLayer");
        fields
            .field("breaker", &self.breaker)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
