//! The layer's ready-made forms for HTTP and gRPC.

use std::any::Any;
use std::error::Error;
use std::marker::PhantomData;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response};
use http_body::Body;

use super::forms::{BoxError, Form, Reads};
use super::{BreakerLayer, NoPredicates};
use crate::base::error::CircuitError;
use crate::base::text::ErrorText;
use crate::dependency::Breaker;
use crate::execution::{Call, Hint, Repeat};
use crate::integrations::function_options::{EventRule, option_methods};
use crate::integrations::http::{Reading, how_to_repeat, of_error, of_head};
use crate::integrations::stream::body::guard_body;
use crate::integrations::stream::lookahead::poll_first_item;
use crate::integrations::stream::{Dialect, Guarded};
use crate::options::{Opt, Stated};
use crate::policies::breaker::Outcome;

/// HTTP or gRPC.
pub trait Protocol {
    fn read<B>(response: &Response<B>) -> Reading;
    fn awaits_trailers<B>(response: &Response<B>) -> bool;
    fn how_to_repeat<B>(request: &Request<B>) -> Repeat;
    fn client_timeout<B>(_request: &Request<B>) -> Option<Duration> {
        None
    }
    fn pass_on_deadline<B>(_request: &mut Request<B>) {}
    /// The breaker's error as a server's answer.
    fn refusal<B: Default>(error: CircuitError) -> Response<B>;
    /// The breaker's error as a client's.
    fn error(error: CircuitError) -> BoxError {
        error.into()
    }
}

/// Transport errors, 5xx, 408, 429 and bodies that break or stall are failures.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Http;

impl Protocol for Http {
    fn read<B>(response: &Response<B>) -> Reading {
        of_head(response.status(), response.headers())
    }

    fn awaits_trailers<B>(_: &Response<B>) -> bool {
        false
    }

    fn how_to_repeat<B>(request: &Request<B>) -> Repeat {
        how_to_repeat(request.method(), request.headers())
    }

    fn refusal<B: Default>(error: CircuitError) -> Response<B> {
        error.into()
    }
}

/// Transport errors and the statuses that blame the server are failures, in headers or trailers.
#[cfg(feature = "tonic")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Grpc;

#[cfg(feature = "tonic")]
impl Protocol for Grpc {
    fn read<B>(response: &Response<B>) -> Reading {
        if response.headers().contains_key("grpc-status") {
            return crate::integrations::http::of_trailers(Some(response.headers()));
        }
        // A proxy answered. These follow gRPC's own table of HTTP statuses.
        match response.status().as_u16() {
            200 | 401 | 403 | 404 => Reading::of(Outcome::Success),
            429 => of_head(response.status(), response.headers()),
            502..=504 => Reading::of(Outcome::Failure),
            _ => Reading::FINAL,
        }
    }

    fn awaits_trailers<B>(response: &Response<B>) -> bool {
        response.status() == 200 && !response.headers().contains_key("grpc-status")
    }

    /// Giving the layer retries is what says so.
    fn how_to_repeat<B>(_: &Request<B>) -> Repeat {
        Repeat::AtAnyTime
    }

    fn client_timeout<B>(request: &Request<B>) -> Option<Duration> {
        super::grpc_timeout::read(request.headers())
    }

    fn pass_on_deadline<B>(request: &mut Request<B>) {
        if let Some(left) = crate::execution::time_left() {
            super::grpc_timeout::shorten(request.headers_mut(), left);
        }
    }

    fn refusal<B: Default>(error: CircuitError) -> Response<B> {
        tonic::Status::from(error).into_http()
    }

    /// tonic reports any other type of error as `Unknown`.
    fn error(error: CircuitError) -> BoxError {
        tonic::Status::from(error).into()
    }
}

/// A service's error need not be an `Error` itself, so the usual ones are tried in turn.
fn as_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return Some(error);
    }
    match error.downcast_ref::<BoxError>() {
        Some(error) => Some(&**error),
        None => Some(error.downcast_ref::<hyper_util::client::legacy::Error>()?),
    }
}

impl<P: Protocol, B, E: 'static, const SERVES: bool, const PEEKS: bool> Reads<Response<B>, E>
    for Speaks<P, SERVES, PEEKS>
{
    fn hint(result: Result<&Response<B>, &E>) -> Hint {
        let reading = match result {
            // A first item that was read early may have said more than the head does.
            Ok(response) => {
                response.extensions().get().copied().unwrap_or_else(|| P::read(response))
            }
            Err(error) => as_error(error).map_or(Reading::of(Outcome::Failure), of_error),
        };
        if SERVES { reading.hint().for_the_server() } else { reading.hint() }
    }

    fn describe(error: &E) -> Option<ErrorText> {
        as_error(error).map(ErrorText::of)
    }
}

fn dialect<P: Protocol, B>(response: &Response<B>) -> Dialect {
    if P::awaits_trailers(response) { Dialect::Grpc } else { Dialect::Plain }
}

/// A layer for the protocol `P`, which watches bodies to their end. `SERVES` is true after `serving`, and `PEEKS`
/// after `first_item_timeout`.
#[derive(Debug)]
pub struct Speaks<P, const SERVES: bool = false, const PEEKS: bool = false>(PhantomData<P>);

macro_rules! watches_bodies {
    () => {
        type Response = Response<Guarded<B>>;

        fn prepare(call: &mut Call<Breaker>) {
            call.expect_stream();
        }

        fn attach(response: &mut Response<B>, rule: EventRule) {
            response.extensions_mut().insert(rule);
        }

        fn how_to_repeat(request: &Request<In>) -> Repeat {
            P::how_to_repeat(request)
        }

        fn client_timeout(request: &Request<In>) -> Option<Duration> {
            P::client_timeout(request)
        }

        fn pass_on_deadline(request: &mut Request<In>) {
            P::pass_on_deadline(request);
        }

        fn response(
            response: Response<B>,
            call: &mut Call<Breaker>,
            stated: &Stated,
        ) -> Self::Response {
            let dialect = dialect::<P, B>(&response);
            let serves = <Self as Form<Request<In>, Response<B>, E>>::SERVES;
            guard_body(response, call.stream_guard(stated).serving(serves), dialect)
        }
    };
}

impl<P: Protocol, In, B: Body, E: Into<BoxError> + 'static> Form<Request<In>, Response<B>, E>
    for Speaks<P>
{
    type Error = BoxError;

    watches_bodies!();

    fn error(error: E) -> BoxError {
        error.into()
    }

    fn refusal(error: CircuitError) -> Result<Self::Response, BoxError> {
        Err(P::error(error))
    }
}

impl<P: Protocol, In, B, E: Into<BoxError> + 'static> Form<Request<In>, Response<B>, E>
    for Speaks<P, false, true>
where
    B: Body<Data: Send + 'static, Error: Into<BoxError>> + Unpin,
{
    type Error = BoxError;

    watches_bodies!();

    fn poll_peek(response: &mut Response<B>, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        poll_first_item(response, dialect::<P, B>(response), cx).map(Ok)
    }

    fn error(error: E) -> BoxError {
        error.into()
    }

    fn refusal(error: CircuitError) -> Result<Self::Response, BoxError> {
        Err(P::error(error))
    }
}

impl<P: Protocol, In, B: Body + Default, E: 'static> Form<Request<In>, Response<B>, E>
    for Speaks<P, true>
{
    type Error = E;

    const SERVES: bool = true;

    watches_bodies!();

    fn error(error: E) -> E {
        error
    }

    fn refusal(error: CircuitError) -> Result<Self::Response, E> {
        Ok(P::refusal(error))
    }
}

impl BreakerLayer {
    /// For an HTTP client. Its error is boxed, and it repeats only requests that are safe to repeat.
    pub fn http(breaker: Breaker) -> BreakerLayer<NoPredicates, Speaks<Http>> {
        Self::new(breaker).retype()
    }

    /// For a gRPC client, such as tonic's `Channel`, which reports a refusal as `Unavailable`. Each request carries
    /// the [time left](crate::time_left) as its `grpc-timeout`.
    #[cfg(feature = "tonic")]
    pub fn grpc(breaker: Breaker) -> BreakerLayer<NoPredicates, Speaks<Grpc>> {
        Self::new(breaker).retype()
    }
}

impl<C, P, K, R> BreakerLayer<C, Speaks<P>, K, R> {
    /// For the routes of a server. A refusal becomes a 503 or `Unavailable`, and the error type stays.
    ///
    /// The server's own 429 or `ResourceExhausted` is its caller's fault, and no `Retry-After` pauses the breaker.
    /// For gRPC, a request's `grpc-timeout` is the deadline of the guarded calls that its handler makes.
    pub fn serving(self) -> BreakerLayer<C, Speaks<P, true>, K, R> {
        self.retype()
    }

    option_methods!(first_item_timeout -> BreakerLayer<C, Speaks<P, false, true>, K, R>, Self::retype);
}

impl<C, P, K, R, const SERVES: bool, const PEEKS: bool>
    BreakerLayer<C, Speaks<P, SERVES, PEEKS>, K, R>
{
    option_methods!(idle_timeout, classify_event);
}
