//! What a layer needs of a request: its key, its cost, its priority, and a copy for a retry.

use std::fmt::Display;
use std::sync::Arc;

use crate::dependency::Breaker;

/// Chooses the breaker for a request. Any closure from `&Request` to a `Display` key implements this trait.
pub trait Key<Request> {
    /// Whether every request goes through the breaker itself.
    const IS_NONE: bool = false;

    /// The breaker, or one key of it.
    fn breaker(&self, named: &Breaker, request: &Request) -> Breaker;

    /// Whether the request gives way to all others.
    fn is_low(&self, _request: &Request) -> bool {
        false
    }
}

/// The default key.
#[derive(Clone, Copy, Debug)]
pub struct NoKey;

impl<Request> Key<Request> for NoKey {
    const IS_NONE: bool = true;

    fn breaker(&self, named: &Breaker, _: &Request) -> Breaker {
        named.clone()
    }
}

impl<Request, K: Display, F: Fn(&Request) -> K> Key<Request> for F {
    fn breaker(&self, named: &Breaker, request: &Request) -> Breaker {
        named.for_key(self(request))
    }
}

/// A [`Key`] `K` with the cost `P`, from [`BreakerLayer::cost`](super::BreakerLayer::cost).
#[derive(Debug)]
pub struct Costs<K, P>(pub(super) Arc<K>, pub(super) P);

impl<Request, K: Key<Request>, P: Fn(&Request) -> u64> Key<Request> for Costs<K, P> {
    const IS_NONE: bool = K::IS_NONE;

    fn breaker(&self, named: &Breaker, request: &Request) -> Breaker {
        self.0.breaker(named, request).with_cost(self.1(request))
    }

    fn is_low(&self, request: &Request) -> bool {
        self.0.is_low(request)
    }
}

/// A [`Key`] `K` with the predicate `P`, from [`BreakerLayer::low_priority`](super::BreakerLayer::low_priority).
#[derive(Debug)]
pub struct Ranks<K, P>(pub(super) Arc<K>, pub(super) P);

impl<Request, K: Key<Request>, P: Fn(&Request) -> bool> Key<Request> for Ranks<K, P> {
    const IS_NONE: bool = K::IS_NONE;

    fn breaker(&self, named: &Breaker, request: &Request) -> Breaker {
        self.0.breaker(named, request)
    }

    fn is_low(&self, request: &Request) -> bool {
        self.1(request)
    }
}

/// Whether a layer retries, and so what it holds between attempts.
pub trait Replay<Request, T, E> {
    type Keeper: crate::execution::Keep<T, E> + Default;

    fn copy(request: &Request) -> Option<Request>;
}

/// A layer without retries.
#[derive(Clone, Copy, Debug)]
pub struct Once;

impl<Request, T, E> Replay<Request, T, E> for Once {
    type Keeper = crate::execution::NotKept;

    fn copy(_: &Request) -> Option<Request> {
        None
    }
}

/// A layer with retries or a hedge, which clones its requests.
#[derive(Clone, Copy, Debug)]
pub struct Retrying;

impl<Request: Clone, T, E> Replay<Request, T, E> for Retrying {
    type Keeper = crate::execution::Kept<T, E>;

    fn copy(request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}
