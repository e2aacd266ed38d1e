//! A breaker as a tower layer. Needs the feature `tower`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::predicates::Predicates;
use crate::base::error::{CallError, Refusal};
use crate::dependency::Breaker;
use crate::execution::{Call, NotKept, Plan, Step, Timer};

/// Decides which results of a service are failures. Closures on `&Result<T, E>` are classifiers.
pub trait Classifier<T, E> {
    /// Whether the result counts as a failure. It reaches the caller either way.
    fn is_failure(&self, result: &Result<T, E>) -> bool;
}

impl<T, E, F: Fn(&Result<T, E>) -> bool> Classifier<T, E> for F {
    fn is_failure(&self, result: &Result<T, E>) -> bool {
        self(result)
    }
}

/// The default [`Classifier`]: every `Err` is a failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct EveryError;

impl<T, E> Classifier<T, E> for EveryError {
    fn is_failure(&self, result: &Result<T, E>) -> bool {
        result.is_err()
    }
}

/// Guards a tower service with a breaker, which annotated functions of the same name share.
///
/// The service must be `Clone`, as each response takes a copy with it. Its error becomes a [`CallError`], with the inner error whole in its `Failed`.
///
/// ```
/// use circuit_runtime::{BreakerLayer, Config};
///
/// let breaker = circuit_runtime::register("search", Config::default())?;
/// let layer = BreakerLayer::new(breaker)
///     .failure_if(|result: &Result<u16, std::io::Error>| !matches!(result, Ok(..500)));
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
#[derive(Debug)]
pub struct BreakerLayer<C = EveryError> {
    breaker: Breaker,
    classifier: Arc<C>,
}

impl BreakerLayer {
    /// A layer that counts every `Err` as a failure.
    pub fn new(breaker: Breaker) -> Self {
        Self { breaker, classifier: Arc::new(EveryError) }
    }

    /// Says what counts as a failure, such as a response with status 503.
    pub fn failure_if<C>(self, classifier: C) -> BreakerLayer<C> {
        BreakerLayer { breaker: self.breaker, classifier: Arc::new(classifier) }
    }
}

impl<C> Clone for BreakerLayer<C> {
    fn clone(&self) -> Self {
        Self { breaker: self.breaker.clone(), classifier: Arc::clone(&self.classifier) }
    }
}

impl<S, C> Layer<S> for BreakerLayer<C> {
    type Service = BreakerService<S, C>;

    fn layer(&self, inner: S) -> Self::Service {
        BreakerService { inner, layer: self.clone(), refusing: false }
    }
}

/// A service behind a breaker, from [`BreakerLayer`].
///
/// It is ready when the inner service is. An open breaker is ready at once and refuses the call,
/// so that callers do not queue for a service that they may not use.
#[derive(Debug)]
pub struct BreakerService<S, C = EveryError> {
    inner: S,
    layer: BreakerLayer<C>,
    /// `poll_ready` did not ask the inner service, so the next call must not reach it.
    refusing: bool,
}

impl<S: Clone, C> Clone for BreakerService<S, C> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<S, C, Request> Service<Request> for BreakerService<S, C>
where
    S: Service<Request> + Clone,
    C: Classifier<S::Response, S::Error>,
{
    type Response = S::Response;
    type Error = CallError<S::Error>;
    type Future = BreakerFuture<S, C, Request>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.refusing = self.layer.breaker.state().refuses_all();
        if self.refusing {
            return Poll::Ready(Ok(()));
        }
        self.inner.poll_ready(cx).map_err(CallError::Failed)
    }

    /// The response takes the service that was made ready, and calls it once it has been admitted.
    fn call(&mut self, request: Request) -> Self::Future {
        let BreakerLayer { breaker, classifier } = self.layer.clone();
        let unready = self.inner.clone();
        let wait = || breaker.circuit().wait_left(breaker.circuit().status());
        BreakerFuture {
            refusal: std::mem::take(&mut self.refusing).then(|| Refusal::Open(wait())),
            unsent: Some((std::mem::replace(&mut self.inner, unready), request)),
            response: None,
            timer: Timer::Stopped,
            call: Some(Call::new(breaker, Plan::NONE)),
            classifier,
        }
    }
}

pin_project! {
    /// The response of a [`BreakerService`]. It does nothing until it is polled.
    pub struct BreakerFuture<S, C, Request>
    where
        S: Service<Request>,
    {
        refusal: Option<Refusal>,
        unsent: Option<(S, Request)>,
        #[pin]
        response: Option<S::Future>,
        #[pin]
        timer: Timer,
        call: Option<Call<Breaker>>,
        classifier: Arc<C>,
    }

    impl<S, C, Request> PinnedDrop for BreakerFuture<S, C, Request>
    where
        S: Service<Request>,
    {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            if let Some(call) = this.call {
                call.drop_body(this.response);
            }
        }
    }
}

struct Classified<'a, C>(&'a C);

impl<T, E, C: Classifier<T, E>> Predicates<T, E> for Classified<'_, C> {
    fn failure_if(&self, result: &Result<T, E>) -> bool {
        self.0.is_failure(result)
    }
}

impl<S, C, Request> Future for BreakerFuture<S, C, Request>
where
    S: Service<Request>,
    C: Classifier<S::Response, S::Error>,
{
    type Output = Result<S::Response, CallError<S::Error>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        // Held here while it runs, so that a panic ends it at once.
        let mut call = this.call.take().expect("a response was polled after it ended");
        if let Some(refusal) = this.refusal.take() {
            call.refuse(refusal);
        }
        loop {
            let poll = match call.step() {
                Step::Wait => call.poll_wait(this.timer.as_mut(), cx).map(|()| None),
                Step::Refused => Poll::Ready(Some(call.refused(&mut NotKept))),
                Step::Run => {
                    if let Some((mut service, request)) = this.unsent.take() {
                        this.response.set(Some(call.inside(|| service.call(request))));
                    }
                    let ran = call.poll_body(this.response.as_mut(), this.timer.as_mut(), cx);
                    ran.map(|ran| {
                        Classified(&**this.classifier).conclude(&mut call, &mut NotKept, ran)
                    })
                }
            };
            match poll {
                Poll::Ready(None) => {}
                Poll::Ready(Some(verdict)) => {
                    *this.unsent = None;
                    return Poll::Ready(verdict.into_call_result());
                }
                Poll::Pending => {
                    *this.call = Some(call);
                    return Poll::Pending;
                }
            }
        }
    }
}
