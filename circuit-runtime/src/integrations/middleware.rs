//! A breaker for a whole reqwest client. Needs the feature `reqwest`.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use http::Extensions;
use reqwest::{Request, Response, Url};
use reqwest_middleware::{Error, Middleware, Next};

use super::function_options::{FunctionOptions, option_methods};
use super::http::{how_to_repeat, of_error};
use super::per_request::PerRequest;
use super::reading::HttpResponse;
use super::stream::{Peek, Watch};
use crate::base::error::CallError;
use crate::base::text::ErrorText;
use crate::dependency::Breaker;
use crate::execution::{
    Call, Describe, Driver, FirstItem, Hint, Kept, Predicates, Repeat, Rules, note_request,
};
use crate::options::Opt;

type Answer = Result<Response, Error>;
type Fallback = Arc<dyn Fn(&Url, CallError<Error>) -> Answer + Send + Sync>;

/// Guards every request of a `reqwest-middleware` client, with a key for each host and port.
///
/// Transport errors, 5xx, 408, 429 and bodies that break or stall are failures. A failing response
/// still reaches the caller. The breaker's own errors arrive as `Error::Middleware`, in which
/// [`CircuitError::find`](crate::CircuitError::find) finds them.
///
/// ```
/// use circuit_runtime::{BreakerMiddleware, Config};
/// use std::time::Duration;
///
/// let breaker = circuit_runtime::register("partners", Config::default())?;
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(BreakerMiddleware::new(breaker).timeout(Duration::from_secs(2)).retries(2).build()?)
///     .build();
/// # Ok::<(), circuit_runtime::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct BreakerMiddleware {
    breaker: Breaker,
    options: FunctionOptions,
    per_request: PerRequest<Request>,
    predicates: Predicates<Response, Error>,
    fallback: Option<Fallback>,
}

impl BreakerMiddleware {
    /// Makes a middleware that sends requests through `breaker`, with no timeout and no retries.
    pub fn new(breaker: Breaker) -> Self {
        let by_host = |breaker: &Breaker, request: &Request| {
            let (host, port) = (request.url().host_str(), request.url().port_or_known_default());
            breaker.for_key(format_args!(
                "{}:{}",
                host.unwrap_or_default(),
                port.unwrap_or_default()
            ))
        };
        Self {
            breaker,
            options: FunctionOptions::default(),
            per_request: PerRequest { key: Some(Arc::new(by_host)), ..PerRequest::NONE },
            predicates: Predicates::NONE,
            fallback: None,
        }
    }

    /// Takes each request's key from `key`, in place of its host and port. Keys show in logs.
    pub fn key<K: Display>(mut self, key: impl Fn(&Request) -> K + Send + Sync + 'static) -> Self {
        self.per_request.set_key(key);
        self
    }

    /// Sends every request through the breaker itself, with no key.
    pub fn no_key(mut self) -> Self {
        self.per_request.key = None;
        self
    }

    /// Works out how much each attempt at a request takes from `rate_limit`. Default: 1.
    pub fn cost(mut self, cost: impl Fn(&Request) -> u64 + Send + Sync + 'static) -> Self {
        self.per_request.cost = Some(Arc::new(cost));
        self
    }

    /// Which requests give way to all others, as inside [`low_priority`](crate::low_priority).
    pub fn low_priority(mut self, ask: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.per_request.is_low = Some(Arc::new(ask));
        self
    }

    option_methods!(
        timeout,
        deadline,
        idle_timeout,
        backoffs,
        wait_while_open,
        classify_event,
        build
    );
    option_methods!(first_item_timeout -> Self, std::convert::identity);

    option_methods!(hedge_after -> Self, std::convert::identity);

    /// How many further attempts a request may make after a failure. A request is retried only if its body can be
    /// replayed, and it has an idempotent method or an `Idempotency-Key`.
    pub fn retries(mut self, retries: u32) -> Self {
        self.options.set_retries(retries);
        self
    }

    option_methods!(predicates for Response, Error => Self);

    fn with_predicates(mut self, edit: impl FnOnce(&mut Predicates<Response, Error>)) -> Self {
        edit(&mut self.predicates);
        self
    }

    /// Supplies the answer to a request that was refused, or whose last attempt failed.
    pub fn fallback(
        mut self,
        answer: impl Fn(&Url, CallError<Error>) -> Answer + Send + Sync + 'static,
    ) -> Self {
        self.fallback = Some(Arc::new(answer));
        self
    }
}

/// The rules for one request.
struct Exchange<'a> {
    predicates: &'a Predicates<Response, Error>,
    may_be_retried: bool,
}

impl Rules<Response, Error> for Exchange<'_> {
    fn predicates(&self) -> Option<&Predicates<Response, Error>> {
        Some(self.predicates)
    }

    fn hint(&self, answer: &Answer) -> Hint {
        answer.as_ref().map_or_else(|error| of_error(error), Response::read).hint()
    }

    fn describer(&self) -> Describe<Error> {
        |error| Some(ErrorText::of(error))
    }

    fn may_be_retried(&self) -> bool {
        self.may_be_retried
    }
}

#[async_trait::async_trait]
impl Middleware for BreakerMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Answer {
        let (breaker, url) =
            (self.per_request.breaker(&self.breaker, &request), request.url().clone());
        let plan = self.options.plan(&breaker).with_fallback(self.fallback.is_some());
        let repeat = how_to_repeat(request.method(), request.headers());
        let can_be_replayed = request.body().is_none_or(|body| body.as_bytes().is_some());
        let exchange = Exchange {
            predicates: &self.predicates,
            may_be_retried: repeat != Repeat::Never && can_be_replayed,
        };
        let mut call = Call::new(&breaker, plan);
        call.lower_priority_if(self.per_request.is_low(&request));
        call.expect_stream();
        let opening = call.expect_first_item(self.options.stated());
        let hedging =
            self.options.hedging().filter(|_| repeat == Repeat::AtAnyTime && can_be_replayed);
        let (repeats, spare) =
            (plan.has_retries() || hedging.is_some(), hedging.map(|_| extensions.clone()));
        // Only one attempt at a time can borrow the request's extensions, and the lock tracks which. A hedge that
        // runs beside that attempt gets a copy.
        let (mut request, extensions) = (Some(request), tokio::sync::Mutex::new(extensions));
        let attempt = || {
            let copy = request.as_ref().filter(|_| repeats).and_then(Request::try_clone);
            let request = std::mem::replace(&mut request, copy).expect("only a copy is retried");
            let (next, extensions) = (next.clone(), extensions.try_lock());
            let copy = spare.as_ref().filter(|_| extensions.is_err()).cloned();
            note_request(repeat);
            let send = async move {
                let mut response = match extensions {
                    Ok(mut extensions) => next.run(request, *extensions).await?,
                    Err(_) => next.run(request, &mut copy.unwrap_or_default()).await?,
                };
                if let Some(rule) = self.options.event_rule() {
                    response.extensions_mut().insert(rule);
                }
                Ok(response)
            };
            FirstItem::new(send, opening, Response::poll_peek)
        };
        let (mut call, verdict) =
            Driver::new(call, attempt, exchange, Kept::default()).hedge(hedging).await;
        let verdict = call.hand_to_stream(verdict, self.options.stated(), Watch::watch);
        match &self.fallback {
            Some(fallback) => {
                verdict.or_fall_back().unwrap_or_else(|why| call.fell_back(fallback(&url, why)))
            }
            None => verdict.or_error(Error::middleware),
        }
    }
}

impl fmt::Debug for BreakerMiddleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BreakerMiddleware");
        fields
            .field("breaker", &self.breaker)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
