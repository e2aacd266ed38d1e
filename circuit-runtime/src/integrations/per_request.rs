//! What a layer or a middleware works out from each request: its key, its cost and its priority.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::dependency::Breaker;

type Read<Request, R> = Option<Arc<dyn Fn(&Request) -> R + Send + Sync>>;
type KeyOf<Request> = Option<Arc<dyn Fn(&Breaker, &Request) -> Breaker + Send + Sync>>;

/// Holds `key`, `cost` and `low_priority` for requests of one type.
pub struct PerRequest<Request> {
    pub(super) key: KeyOf<Request>,
    pub(super) cost: Read<Request, u64>,
    pub(super) is_low: Read<Request, bool>,
}

impl<Request> PerRequest<Request> {
    pub(super) const NONE: Self = Self { key: None, cost: None, is_low: None };

    pub(super) fn set_key<K: Display>(
        &mut self,
        key: impl Fn(&Request) -> K + Send + Sync + 'static,
    ) {
        self.key = Some(Arc::new(move |breaker, request| breaker.for_key(key(request))));
    }

    /// The breaker, or one key of it, with the request's cost.
    pub(super) fn breaker(&self, named: &Breaker, request: &Request) -> Breaker {
        let mut breaker =
            self.key.as_ref().map_or_else(|| named.clone(), |key| key(named, request));
        if let Some(cost) = &self.cost {
            breaker.cost = cost(request);
        }
        breaker
    }

    pub(super) fn is_low(&self, request: &Request) -> bool {
        self.is_low.as_ref().is_some_and(|ask| ask(request))
    }
}

impl<Request> Clone for PerRequest<Request> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), cost: self.cost.clone(), is_low: self.is_low.clone() }
    }
}

impl<Request> fmt::Debug for PerRequest<Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerRequest").finish_non_exhaustive()
    }
}
