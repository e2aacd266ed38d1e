//! A breaker as a tower layer. Needs the feature `tower`.

use std::convert::identity;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::base::error::CallError;
use crate::dependency::Breaker;
use crate::execution::Verdict;
use crate::execution::attempt::{Attempt, count_refusal};
use crate::policies::breaker::Refusal;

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
/// The service's error becomes a [`CallError`], with the inner error whole in its `Failed`.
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
    S: Service<Request>,
    C: Classifier<S::Response, S::Error>,
{
    type Response = S::Response;
    type Error = CallError<S::Error>;
    type Future = BreakerFuture<S::Future, C>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.refusing = self.layer.breaker.state().refuses_all();
        if self.refusing {
            return Poll::Ready(Ok(()));
        }
        self.inner.poll_ready(cx).map_err(CallError::Failed)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let BreakerLayer { breaker, classifier } = self.layer.clone();
        let mut attempt = Attempt::new(breaker);
        let decision = if std::mem::take(&mut self.refusing) {
            let refusal = Refusal::Open(attempt.breaker().circuit().wait());
            count_refusal(attempt.breaker(), refusal);
            Err(refusal)
        } else {
            attempt.admit()
        };
        let call = match decision {
            Ok(()) => {
                let inner = self.inner.call(request);
                attempt.hand_over();
                Call::Admitted { inner }
            }
            Err(refusal) => Call::Refused { refusal },
        };
        BreakerFuture { call, attempt: Some(attempt), classifier }
    }
}

pin_project! {
    #[project = CallProjection]
    enum Call<F> {
        Admitted { #[pin] inner: F },
        Refused { refusal: Refusal },
    }
}

pin_project! {
    /// The response of a [`BreakerService`].
    pub struct BreakerFuture<F, C> {
        // First, so that it is dropped inside the attempt.
        #[pin]
        call: Call<F>,
        attempt: Option<Attempt<Breaker>>,
        classifier: Arc<C>,
    }

    impl<F, C> PinnedDrop for BreakerFuture<F, C> {
        fn drop(this: Pin<&mut Self>) {
            if let Some(attempt) = this.project().attempt {
                attempt.progress().discard();
            }
        }
    }
}

impl<F, C, T, E> Future for BreakerFuture<F, C>
where
    F: Future<Output = Result<T, E>>,
    C: Classifier<T, E>,
{
    type Output = Result<T, CallError<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        // Held here while it runs, so that a panic ends it at once.
        let mut attempt = this.attempt.take().expect("a response was polled after it ended");
        let verdict = match this.call.project() {
            CallProjection::Admitted { inner } => {
                attempt.take_back();
                let Poll::Ready(result) = inner.poll(cx) else {
                    attempt.progress().suspend();
                    *this.attempt = Some(attempt);
                    return Poll::Pending;
                };
                attempt.judge(Ok(result), |_| false, |it| this.classifier.is_failure(it))
            }
            CallProjection::Refused { refusal } => Verdict::refused(attempt.breaker(), *refusal),
        };
        Poll::Ready(verdict.into_result(CallError::Failed, identity))
    }
}
