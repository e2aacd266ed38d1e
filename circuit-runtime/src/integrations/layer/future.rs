//! The call of one request.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;

use super::forms::Reads;
use super::{BreakerLayer, Form, Given, PerRequest, Replay};
use crate::base::error::CallError;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::execution::{
    Bodies, Call, Describe, Driver, FirstItem, Hint, Keep, Opening, Peek, Predicates, Repeat,
    Rules, note_request,
};
use crate::integrations::function_options::{EventRule, FunctionOptions};
use crate::policies::breaker::Outcome;
use crate::policies::retry::Caveat;

/// The layer's `classify_event`, and how to leave it with a response.
type Attach<T> = Option<(EventRule, fn(&mut T, EventRule))>;

pin_project! {
    /// One attempt: the service is made ready unless it is, and then called.
    #[project = SendingProjection]
    enum Sending<S, Request>
    where
        S: Service<Request>,
    {
        Unsent { parts: Option<(S, Request)>, is_ready: bool, stamp: fn(&mut Request), attach: Attach<S::Response> },
        Sent { #[pin] response: S::Future, attach: Attach<S::Response> },
    }
}

impl<S: Service<Request>, Request> Future for Sending<S, Request> {
    type Output = Result<S::Response, S::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let (parts, is_ready, stamp, attach) = match self.as_mut().project() {
                SendingProjection::Sent { response, attach } => {
                    let mut response = ready!(response.poll(cx))?;
                    attach.iter().for_each(|(rule, attach)| attach(&mut response, *rule));
                    return Poll::Ready(Ok(response));
                }
                SendingProjection::Unsent { parts, is_ready, stamp, attach } => {
                    (parts, *is_ready, *stamp, *attach)
                }
            };
            if let (Some((service, _)), false) = (parts.as_mut(), is_ready) {
                ready!(service.poll_ready(cx))?;
            }
            let (mut service, mut request) = parts.take().expect("an attempt is sent once");
            stamp(&mut request);
            self.set(Self::Sent { response: service.call(request), attach });
        }
    }
}

type Body<S, Request> = FirstItem<
    Sending<S, Request>,
    <S as Service<Request>>::Response,
    <S as Service<Request>>::Error,
>;

struct Unsent<S: Service<Request>, Request> {
    /// What the next attempt sends, and whether that service is ready.
    next: Option<((S, Request), bool)>,
    copy: fn(&Request) -> Option<Request>,
    /// What the attempts around this call are told of its request.
    repeat: Repeat,
    /// Writes the time that is left into a request.
    stamp: fn(&mut Request),
    attach: Attach<S::Response>,
    opening: Option<Opening>,
    peek: Peek<S::Response, S::Error>,
}

impl<S: Service<Request> + Clone, Request> Bodies<Body<S, Request>> for Unsent<S, Request> {
    fn next(&mut self) -> Body<S, Request> {
        let (parts, is_ready) = self.next.take().expect("only a copy is retried");
        self.next = (self.copy)(&parts.1).map(|copy| ((parts.0.clone(), copy), false));
        note_request(self.repeat);
        FirstItem::new(
            Sending::Unsent {
                parts: Some(parts),
                is_ready,
                stamp: self.stamp,
                attach: self.attach,
            },
            self.opening,
            self.peek,
        )
    }

    fn idle(&mut self) {
        if let Some(((service, _), is_ready @ true)) = &mut self.next {
            (*service, *is_ready) = (service.clone(), false);
        }
    }
}

pin_project! {
    /// The response of a [`BreakerService`](super::BreakerService). It does nothing until it is polled.
    pub struct BreakerFuture<S, Request, P, F, Keeper>
    where
        S: Service<Request>,
    {
        #[pin]
        driver: Driver<Breaker, Unsent<S, Request>, Body<S, Request>, Exchange<P, F>, Keeper>,
        options: FunctionOptions,
    }
}

/// The rules for one request.
struct Exchange<P, F> {
    predicates: Arc<P>,
    may_be_retried: bool,
    /// When the caller's own timeout passes.
    gives_up: Moment,
    form: PhantomData<fn() -> F>,
}

impl<T, E, P: Given<Predicates<T, E>>, F: Reads<T, E>> Rules<T, E> for Exchange<P, F> {
    fn predicates(&self) -> Option<&Predicates<T, E>> {
        P::get(&self.predicates)
    }

    fn hint(&self, result: &Result<T, E>) -> Hint {
        match result {
            Err(_) if Moment::now() >= self.gives_up => Hint {
                outcome: Some(Outcome::ClientTimeout),
                caveat: Caveat::TimedOut,
                ..Hint::NONE
            },
            _ => F::hint(result.as_ref()),
        }
    }

    fn describer(&self) -> Describe<E> {
        F::describe
    }

    fn may_be_retried(&self) -> bool {
        self.may_be_retried
    }
}

impl<S, Request, P, F, Keeper> BreakerFuture<S, Request, P, F, Keeper>
where
    S: Service<Request>,
    F: Form<Request, S::Response, S::Error>,
    Keeper: Default,
{
    pub(super) fn new<K: Given<PerRequest<Request>>, R: Replay<Request, S::Response, S::Error>>(
        layer: &BreakerLayer<P, F, K, R>,
        (service, request): (S, Request),
        is_ready: bool,
    ) -> Self {
        let per_request = K::get(&layer.per_request);
        let breaker = per_request
            .map_or_else(|| layer.breaker.clone(), |it| it.breaker(&layer.breaker, &request));
        let plan = layer.options.plan(&breaker);
        let mut call = Call::new(breaker, plan);
        F::prepare(&mut call);
        call.lower_priority_if(per_request.is_some_and(|it| it.is_low(&request)));
        let repeat = F::how_to_repeat(&request);
        let gives_up =
            F::client_timeout(&request).map_or(Moment::NEVER, |it| Moment::now().plus(it));
        if F::SERVES {
            call.end_by(gives_up);
        }
        let rules = Exchange {
            predicates: Arc::clone(&layer.predicates),
            may_be_retried: repeat != Repeat::Never,
            form: PhantomData,
            gives_up,
        };
        let hedging = layer.options.hedging().filter(|_| repeat == Repeat::AtAnyTime);
        let unsent = Unsent {
            repeat: if F::SERVES { Repeat::AtAnyTime } else { repeat },
            opening: call.expect_first_item(layer.options.stated()),
            attach: layer.options.event_rule().zip(Some(F::attach)),
            stamp: if F::SERVES { |_| {} } else { F::pass_on_deadline },
            peek: F::poll_peek,
            next: Some(((service, request), is_ready)),
            copy: if plan.has_retries() || hedging.is_some() { R::copy } else { |_| None },
        };
        let driver = Driver::new(call, unsent, rules, Keeper::default()).hedge(hedging);
        Self { driver, options: layer.options.clone() }
    }
}

impl<S, Request, P, F, Keeper> Future for BreakerFuture<S, Request, P, F, Keeper>
where
    S: Service<Request> + Clone,
    P: Given<Predicates<S::Response, S::Error>>,
    F: Form<Request, S::Response, S::Error>,
    Keeper: Keep<S::Response, S::Error>,
{
    type Output = Result<F::Response, F::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut call, verdict) = ready!(this.driver.poll(cx));
        Poll::Ready(match verdict.into_call_result() {
            Ok(response) => Ok(F::response(response, &mut call, this.options.stated())),
            Err(CallError::Failed(error)) => Err(F::error(error)),
            Err(CallError::Circuit(error)) => F::refusal(error),
        })
    }
}
