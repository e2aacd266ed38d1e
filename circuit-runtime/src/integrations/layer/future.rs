//! Drives the call of one request.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tower_service::Service;

use super::{BreakerLayer, Classifier, Form, Replay};
use crate::base::error::{CallError, Refusal};
use crate::dependency::Breaker;
use crate::execution::{Call, Keep, Step, Timer};
use crate::integrations::predicates::Predicates;
use crate::options::Stated;

pin_project! {
    /// One attempt: the service is made ready unless it is, and then called.
    #[project = SendingProjection]
    enum Sending<S, Request>
    where
        S: Service<Request>,
    {
        Unsent { parts: Option<(S, Request)>, is_ready: bool },
        Sent { #[pin] response: S::Future },
    }
}

impl<S: Service<Request>, Request> Future for Sending<S, Request> {
    type Output = Result<S::Response, S::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let (parts, is_ready) = match self.as_mut().project() {
                SendingProjection::Sent { response } => return response.poll(cx),
                SendingProjection::Unsent { parts, is_ready } => (parts, *is_ready),
            };
            if let (Some((service, _)), false) = (parts.as_mut(), is_ready) {
                ready!(service.poll_ready(cx))?;
            }
            let (mut service, request) = parts.take().expect("an attempt is sent once");
            self.set(Self::Sent { response: service.call(request) });
        }
    }
}

pin_project! {
    /// The response of a [`BreakerService`](super::BreakerService). It does nothing until it is polled.
    pub struct BreakerFuture<S, Request, C, F, Keeper>
    where
        S: Service<Request>,
    {
        refusal: Option<Refusal>,
        // What the next attempt sends, and whether that service is ready.
        next: Option<((S, Request), bool)>,
        copy: fn(&Request) -> Option<Request>,
        #[pin]
        sending: Option<Sending<S, Request>>,
        #[pin]
        timer: Timer,
        call: Option<Call<Breaker>>,
        kept: Keeper,
        rules: Rules<C>,
        stated: Arc<Stated>,
        form: PhantomData<fn() -> F>,
    }

    impl<S, Request, C, F, Keeper> PinnedDrop for BreakerFuture<S, Request, C, F, Keeper>
    where
        S: Service<Request>,
    {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            if let Some(call) = this.call {
                call.drop_body(this.sending);
            }
        }
    }
}

struct Rules<C> {
    classifier: Arc<C>,
    is_repeatable: bool,
}

impl<T, E, C: Classifier<T, E>> Predicates<T, E> for Rules<C> {
    fn ignore(&self, error: &E) -> bool {
        self.classifier.is_ignored(error)
    }

    fn failure_if(&self, result: &Result<T, E>) -> bool {
        self.classifier.is_failure(result)
    }

    fn retry_if(&self, why: &CallError<E>) -> Option<bool> {
        let is_unsent =
            || matches!(why, CallError::Failed(error) if self.classifier.is_unsent(error));
        if self.is_repeatable || is_unsent() { self.classifier.retry_if(why) } else { Some(false) }
    }

    fn retry_after(&self, result: &Result<T, E>) -> Option<Duration> {
        self.classifier.retry_after(result)
    }
}

impl<S, Request, C, F, Keeper> BreakerFuture<S, Request, C, F, Keeper>
where
    S: Service<Request>,
    F: Form<Request, S::Response, S::Error>,
    Keeper: Default,
{
    pub(super) fn new<K, R: Replay<Request, S::Response, S::Error>>(
        layer: &BreakerLayer<C, F, K, R>,
        breaker: Breaker,
        (service, request): (S, Request),
        refusal: Option<Refusal>,
    ) -> Self {
        let plan = layer.options.plan(&breaker);
        let mut call = Call::new(breaker, plan);
        F::prepare(&mut call);
        Self {
            refusal,
            rules: Rules {
                classifier: Arc::clone(&layer.classifier),
                is_repeatable: F::is_repeatable(&request),
            },
            next: Some(((service, request), true)),
            copy: if plan.has_retries() { R::copy } else { |_| None },
            sending: None,
            timer: Timer::Stopped,
            call: Some(call),
            kept: Keeper::default(),
            stated: Arc::clone(&layer.options.stated),
            form: PhantomData,
        }
    }
}

impl<S, Request, C, F, Keeper> Future for BreakerFuture<S, Request, C, F, Keeper>
where
    S: Service<Request> + Clone,
    C: Classifier<S::Response, S::Error>,
    F: Form<Request, S::Response, S::Error>,
    Keeper: Keep<S::Response, S::Error>,
{
    type Output = Result<F::Response, F::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        // Held here while it runs, so that a panic ends it at once.
        let mut call = this.call.take().expect("a response was polled after it ended");
        if let Some(refusal) = this.refusal.take() {
            call.refuse(refusal);
        }
        let verdict = loop {
            let poll = match call.step() {
                Step::Wait => call.poll_wait(this.timer.as_mut(), cx).map(|()| None),
                Step::Refused => break call.refused(this.kept),
                Step::Run => {
                    if this.sending.is_none() {
                        this.kept.replace(None);
                        let (parts, is_ready) = this.next.take().expect("only a copy is retried");
                        *this.next =
                            (this.copy)(&parts.1).map(|copy| ((parts.0.clone(), copy), false));
                        this.sending.set(Some(Sending::Unsent { parts: Some(parts), is_ready }));
                    }
                    let ran = call.poll_body(this.sending.as_mut(), this.timer.as_mut(), cx);
                    ran.map(|ran| this.rules.conclude(&mut call, this.kept, ran))
                }
            };
            match poll {
                Poll::Ready(None) => {}
                Poll::Ready(Some(verdict)) => break verdict,
                Poll::Pending => {
                    *this.call = Some(call);
                    return Poll::Pending;
                }
            }
        };
        // A service that was made ready gives back what it reserved when it is dropped.
        *this.next = None;
        Poll::Ready(match verdict.into_call_result() {
            Ok(response) => Ok(F::response(response, &mut call, this.stated)),
            Err(CallError::Failed(error)) => Err(F::error(error)),
            Err(CallError::Circuit(error)) => F::refusal(error),
        })
    }
}
