//! A breaker as a tower layer. Needs the feature `tower`.

mod forms;
mod future;
mod given;
#[cfg(feature = "tonic")]
mod grpc_timeout;
#[cfg(feature = "http")]
mod protocols;
mod requests;
mod service;

use std::convert::identity;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::function_options::{FunctionOptions, option_methods};
pub use super::per_request::PerRequest;
use crate::dependency::Breaker;
pub use crate::execution::Predicates;
use crate::options::Opt;
use forms::Form;
pub use forms::{BoxErrors, CallErrors};
pub use future::BreakerFuture;
pub use given::{Given, NoKey, NoPredicates};
#[cfg(feature = "tonic")]
pub use protocols::Grpc;
#[cfg(feature = "http")]
pub use protocols::{Http, Speaks};
use requests::Replay;
pub use requests::{Once, Retrying};
pub use service::BreakerService;

/// Guards a tower service with a breaker, which annotated functions of the same name share.
///
/// For HTTP and gRPC, start from `BreakerLayer::http` or `BreakerLayer::grpc`. The service must be `Clone`, because
/// the future of each response holds its own copy of the service.
///
/// The type parameters record which methods were used. They are inferred, and none is a closure's own type, so a
/// struct can hold a layer or its [`BreakerService`].
///
/// | Parameter | At first | Becomes | After |
/// |---|---|---|---|
/// | `P` | [`NoPredicates`] | [`Predicates<Response, Error>`] | `ignore`, `failure_if`, `retry_if`, `retry_after` |
/// | `F` | [`CallErrors`] | [`BoxErrors`], `Speaks<Http>`, `Speaks<Grpc>` | `box_errors`, `http`, `grpc` |
/// | `K` | [`NoKey`] | [`PerRequest<Request>`] | `key`, `cost`, `low_priority` |
/// | `R` | [`Once`] | [`Retrying`] | `retries`, `hedge_after` |
///
/// ```
/// use circuit_runtime::{BreakerLayer, Config, layer::Predicates};
/// use std::{io, time::Duration};
///
/// let breaker = circuit_runtime::register("search", Config::default())?;
/// let layer: BreakerLayer<Predicates<u16, io::Error>> = BreakerLayer::new(breaker)
///     .failure_if(|result| !matches!(result, Ok(..500)))
///     .timeout(Duration::from_secs(1))
///     .build()?;
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
#[must_use]
pub struct BreakerLayer<P = NoPredicates, F = CallErrors, K = NoKey, R = Once> {
    breaker: Breaker,
    options: FunctionOptions,
    predicates: Arc<P>,
    per_request: Arc<K>,
    /// It has a `key`, so nothing is known about a request's breaker until the request is.
    has_key: bool,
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
            predicates: Arc::new(NoPredicates),
            per_request: Arc::new(NoKey),
            has_key: false,
            is_unready_while_open: false,
            types: PhantomData,
        }
    }
}

impl<P, K, R> BreakerLayer<P, CallErrors, K, R> {
    /// Makes the error a `Box<dyn Error + Send + Sync>`, which composes with tower's own layers.
    pub fn box_errors(self) -> BreakerLayer<P, BoxErrors, K, R> {
        self.retype()
    }
}

impl<P, F, K, R> BreakerLayer<P, F, K, R> {
    option_methods!(
        predicates<T, E> for T, E => BreakerLayer<Predicates<T, E>, F, K, R> where P: Given<Predicates<T, E>>
    );

    /// Gives each key, such as a host or a tenant, its own breaker state.
    pub fn key<Request, Key: Display>(
        mut self,
        key: impl Fn(&Request) -> Key + Send + Sync + 'static,
    ) -> BreakerLayer<P, F, PerRequest<Request>, R>
    where
        K: Given<PerRequest<Request>>,
    {
        self.has_key = true;
        self.with_per_request(|it| it.set_key(key))
    }

    /// Works out how much each attempt takes from `rate_limit`. Default: 1.
    pub fn cost<Request>(
        self,
        cost: impl Fn(&Request) -> u64 + Send + Sync + 'static,
    ) -> BreakerLayer<P, F, PerRequest<Request>, R>
    where
        K: Given<PerRequest<Request>>,
    {
        self.with_per_request(|it| it.cost = Some(Arc::new(cost)))
    }

    /// Chooses requests that give way to ordinary calls, as calls inside [`low_priority`](crate::low_priority) do.
    pub fn low_priority<Request>(
        self,
        ask: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> BreakerLayer<P, F, PerRequest<Request>, R>
    where
        K: Given<PerRequest<Request>>,
    {
        self.with_per_request(|it| it.is_low = Some(Arc::new(ask)))
    }

    option_methods!(timeout, deadline, wait_while_open, build);

    /// Further attempts after a failure. Requests have to be `Clone`.
    pub fn retries(mut self, retries: u32) -> BreakerLayer<P, F, K, Retrying> {
        self.options.set_retries(retries);
        self.retype()
    }

    option_methods!(hedge_after -> BreakerLayer<P, F, K, Retrying>, Self::retype);

    /// Makes the service report that it is not ready while the breaker would refuse calls, so that a load balancer
    /// picks another service.
    ///
    /// If the breakers of all the balancer's services are open, callers wait instead of being refused.
    pub fn unready_while_open(mut self) -> Self {
        self.is_unready_while_open = true;
        self
    }

    fn with_predicates<T, E>(
        self,
        edit: impl FnOnce(&mut Predicates<T, E>),
    ) -> BreakerLayer<Predicates<T, E>, F, K, R>
    where
        P: Given<Predicates<T, E>>,
    {
        let mut predicates = P::get(&self.predicates).cloned().unwrap_or(Predicates::NONE);
        edit(&mut predicates);
        self.map(|_| Arc::new(predicates), identity)
    }

    fn with_per_request<Request>(
        self,
        edit: impl FnOnce(&mut PerRequest<Request>),
    ) -> BreakerLayer<P, F, PerRequest<Request>, R>
    where
        K: Given<PerRequest<Request>>,
    {
        let mut per_request = K::get(&self.per_request).cloned().unwrap_or(PerRequest::NONE);
        edit(&mut per_request);
        self.map(identity, |_| Arc::new(per_request))
    }

    fn retype<F2, R2>(self) -> BreakerLayer<P, F2, K, R2> {
        self.map(identity, identity)
    }

    fn map<P2, F2, K2, R2>(
        self,
        predicates: impl FnOnce(Arc<P>) -> Arc<P2>,
        per_request: impl FnOnce(Arc<K>) -> Arc<K2>,
    ) -> BreakerLayer<P2, F2, K2, R2> {
        BreakerLayer {
            breaker: self.breaker,
            options: self.options,
            predicates: predicates(self.predicates),
            per_request: per_request(self.per_request),
            has_key: self.has_key,
            is_unready_while_open: self.is_unready_while_open,
            types: PhantomData,
        }
    }
}

impl<P, F, K> BreakerLayer<P, F, K, Retrying> {
    option_methods!(backoffs);
}

impl<P, F, K, R> Clone for BreakerLayer<P, F, K, R> {
    fn clone(&self) -> Self {
        Self {
            breaker: self.breaker.clone(),
            options: self.options.clone(),
            predicates: Arc::clone(&self.predicates),
            per_request: Arc::clone(&self.per_request),
            ..*self
        }
    }
}

impl<P, F, K, R> fmt::Debug for BreakerLayer<P, F, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BreakerLayer");
        fields
            .field("breaker", &self.breaker)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
