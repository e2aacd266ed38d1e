//! The guarded service, and when it is ready.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::futures::OwnedNotified;
use tower_layer::Layer;
use tower_service::Service;

use super::forms::Reads;
use super::{
    BreakerFuture, BreakerLayer, CallErrors, Form, Given, NoKey, NoPredicates, Once, PerRequest,
    Predicates, Replay,
};
use crate::dependency::Watcher;
use crate::execution::Attempt;
use crate::policies::breaker::Outcome;
use crate::policies::queue::Needs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Readiness {
    Unknown,
    Inner,
    /// The breaker is open. If it admits the next call after all, that waits for the inner service.
    ToRefuse,
}

/// A service behind a breaker, from [`BreakerLayer`].
///
/// It is ready when the inner service is. An open breaker is ready at once and refuses the call,
/// so that callers do not queue for a service that they may not use.
pub struct BreakerService<S, P = NoPredicates, F = CallErrors, K = NoKey, R = Once> {
    inner: S,
    layer: BreakerLayer<P, F, K, R>,
    readiness: Readiness,
    transition: Option<Pin<Box<OwnedNotified>>>,
    watcher: Option<Watcher>,
}

impl<S, P, F, K, R> Layer<S> for BreakerLayer<P, F, K, R> {
    type Service = BreakerService<S, P, F, K, R>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService {
            inner,
            layer: self.clone(),
            readiness: Readiness::Unknown,
            transition: None,
            watcher: None,
        }
    }
}

impl<S: Clone, P, F, K, R> Clone for BreakerService<S, P, F, K, R> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S: fmt::Debug, P, F, K, R> fmt::Debug for BreakerService<S, P, F, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BreakerService")
            .field("inner", &self.inner)
            .field("layer", &self.layer)
            .finish()
    }
}

impl<S, P, F, K, R> BreakerService<S, P, F, K, R> {
    /// Has the task woken at the breaker's next transition. The state has to be read after this.
    fn wake_at_transition(&mut self, cx: &mut Context<'_>) {
        let changed = self.layer.breaker.dependency.changed.get_or_init(Arc::default);
        let next = || Box::pin(Arc::clone(changed).notified_owned());
        while self.transition.get_or_insert_with(next).as_mut().poll(cx).is_ready() {
            self.transition = None;
        }
    }

    /// Waits for the breaker alone. A call over a limit is refused or queues, as it does elsewhere.
    fn poll_breaker(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let watch = || Watcher::new(self.layer.breaker.clone(), Needs::of_a_watcher(0, false));
        self.watcher.get_or_insert_with(watch).poll(cx)
    }

    /// A service that cannot become ready has failed, although no request reached it.
    fn count_unreadiness<T, E>(&self, error: E) -> E
    where
        P: Given<Predicates<T, E>>,
        F: Reads<T, E>,
    {
        if !F::hint(Err(&error)).is_ignored()
            && !P::get(&self.layer.predicates).is_some_and(|it| it.ignores(&error))
            && let Ok(mut attempt) = Attempt::acquire(&self.layer.breaker)
        {
            attempt.finish(Outcome::Failure);
        }
        error
    }
}

impl<S, P, F, K, R, Request> Service<Request> for BreakerService<S, P, F, K, R>
where
    S: Service<Request> + Clone,
    P: Given<Predicates<S::Response, S::Error>>,
    F: Form<Request, S::Response, S::Error>,
    K: Given<PerRequest<Request>>,
    R: Replay<Request, S::Response, S::Error>,
{
    type Response = F::Response;
    type Error = F::Error;
    type Future = BreakerFuture<S, Request, P, F, R::Keeper>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), F::Error>> {
        match self.readiness {
            Readiness::Inner => return Poll::Ready(Ok(())),
            Readiness::Unknown if !self.layer.has_key && self.layer.is_unready_while_open => {
                ready!(self.poll_breaker(cx))
            }
            _ => {}
        }
        let is_open = |layer: &BreakerLayer<P, F, K, R>| {
            !layer.has_key && layer.breaker.state().refuses_all()
        };
        let was_open = is_open(&self.layer);
        let inner = if was_open { Poll::Pending } else { self.inner.poll_ready(cx) };
        self.readiness = match inner {
            Poll::Ready(Ok(())) => Readiness::Inner,
            Poll::Ready(Err(error)) => {
                return Poll::Ready(Err(F::error(self.count_unreadiness(error))));
            }
            // It has said that it is ready, and must not take that back.
            Poll::Pending if self.readiness == Readiness::ToRefuse || was_open => {
                Readiness::ToRefuse
            }
            Poll::Pending => {
                self.wake_at_transition(cx);
                if !is_open(&self.layer) {
                    return Poll::Pending;
                }
                Readiness::ToRefuse
            }
        };
        self.transition = None;
        Poll::Ready(Ok(()))
    }

    /// The response takes the service that was made ready, and calls it once it has been admitted.
    fn call(&mut self, request: Request) -> Self::Future {
        let is_ready =
            std::mem::replace(&mut self.readiness, Readiness::Unknown) != Readiness::ToRefuse;
        let unready = self.inner.clone();
        let service = std::mem::replace(&mut self.inner, unready);
        BreakerFuture::new(&self.layer, (service, request), is_ready)
    }
}
