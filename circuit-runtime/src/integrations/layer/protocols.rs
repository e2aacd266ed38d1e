//! The layer's ready-made forms for HTTP and gRPC.

use std::any::Any;
use std::marker::PhantomData;
use std::time::Duration;

use http::{Request, Response};
use http_body::Body;

use super::forms::{BoxError, Form};
use super::{BreakerLayer, Classifier};
use crate::base::error::{CallError, CircuitError};
use crate::dependency::Breaker;
use crate::execution::Call;
use crate::integrations::function_options::option_methods;
use crate::integrations::http::{Reading, is_repeatable, of_error, of_head};
use crate::integrations::stream::Guarded;
use crate::options::{Opt, Stated};
use crate::policies::breaker::Outcome;

/// HTTP or gRPC.
pub trait Protocol {
    fn read<B>(response: &Response<B>) -> Reading;
    fn awaits_trailers<B>(response: &Response<B>) -> bool;
    fn is_repeatable<B>(request: &Request<B>) -> bool;
    fn refusal<B: Default>(error: CircuitError) -> Response<B>;
}

/// Transport errors, 5xx, 408, 429 and bodies that break or stall are failures.
#[derive(Clone, Copy, Debug)]
pub struct Http;

impl Protocol for Http {
    fn read<B>(response: &Response<B>) -> Reading {
        of_head(response.status(), response.headers())
    }

    fn awaits_trailers<B>(_: &Response<B>) -> bool {
        false
    }

    fn is_repeatable<B>(request: &Request<B>) -> bool {
        is_repeatable(request.method(), request.headers())
    }

    fn refusal<B: Default>(error: CircuitError) -> Response<B> {
        error.into()
    }
}

/// Transport errors and the statuses that blame the server are failures, in headers or trailers.
#[cfg(feature = "tonic")]
#[derive(Clone, Copy, Debug)]
pub struct Grpc;

#[cfg(feature = "tonic")]
impl Protocol for Grpc {
    fn read<B>(response: &Response<B>) -> Reading {
        if response.headers().contains_key("grpc-status") {
            return Reading::of(crate::integrations::http::grpc_trailers(Some(response.headers())));
        }
        // A proxy answered. gRPC takes any other status for `Unavailable`, `Internal` or `Unknown`.
        let is_healthy = matches!(response.status().as_u16(), 200 | 401 | 403 | 404);
        Reading::of(if is_healthy { Outcome::Success } else { Outcome::Failure })
    }

    fn awaits_trailers<B>(response: &Response<B>) -> bool {
        response.status() == 200 && !response.headers().contains_key("grpc-status")
    }

    /// Giving the layer retries is what says so.
    fn is_repeatable<B>(_: &Request<B>) -> bool {
        true
    }

    fn refusal<B: Default>(error: CircuitError) -> Response<B> {
        tonic::Status::from(error).into_http()
    }
}

/// A service's error need not be an `Error` itself, so the usual ones are tried in turn.
fn read_error(error: &dyn Any) -> Reading {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref::<reqwest::Error>() {
        return of_error(error);
    }
    match (
        error.downcast_ref::<BoxError>(),
        error.downcast_ref::<hyper_util::client::legacy::Error>(),
    ) {
        (Some(error), _) => of_error(&**error),
        (_, Some(error)) => of_error(error),
        (None, None) => Reading::of(Outcome::Failure),
    }
}

macro_rules! classifier {
    ($protocol:ty) => {
        impl<B, E: 'static> Classifier<Response<B>, E> for $protocol {
            fn is_failure(&self, result: &Result<Response<B>, E>) -> bool {
                result.as_ref().map_or(true, |response| Self::read(response).is_failure())
            }

            fn retry_if(&self, why: &CallError<E>) -> Option<bool> {
                if let CallError::Failed(error) = why {
                    read_error(error).may_repeat()
                } else {
                    None
                }
            }

            fn retry_after(&self, result: &Result<Response<B>, E>) -> Option<Duration> {
                Self::read(result.as_ref().ok()?).retry_after
            }

            fn is_unsent(&self, error: &E) -> bool {
                read_error(error).is_unsent
            }
        }
    };
}

classifier!(Http);
#[cfg(feature = "tonic")]
classifier!(Grpc);

/// The form for a client, or with `SERVES` for a server. Bodies are watched to their end.
#[derive(Debug)]
pub struct Speaks<P, const SERVES: bool = false>(PhantomData<P>);

macro_rules! watches_bodies {
    () => {
        type Response = Response<Guarded<B>>;

        fn prepare(call: &mut Call<Breaker>) {
            call.expect_stream();
        }

        fn is_repeatable(request: &Request<In>) -> bool {
            P::is_repeatable(request)
        }

        fn response(
            response: Response<B>,
            call: &mut Call<Breaker>,
            stated: &Stated,
        ) -> Self::Response {
            let is_grpc = P::awaits_trailers(&response);
            response.map(|body| Guarded::body(body, call.stream_guard(stated), is_grpc))
        }
    };
}

impl<P: Protocol, In, B: Body, E: Into<BoxError>> Form<Request<In>, Response<B>, E> for Speaks<P> {
    type Error = BoxError;

    watches_bodies!();

    fn error(error: E) -> BoxError {
        error.into()
    }

    fn refusal(error: CircuitError) -> Result<Self::Response, BoxError> {
        Err(error.into())
    }
}

impl<P: Protocol, In, B: Body + Default, E> Form<Request<In>, Response<B>, E> for Speaks<P, true> {
    type Error = E;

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
    pub fn http(breaker: Breaker) -> BreakerLayer<Http, Speaks<Http>> {
        Self::new(breaker).failure_if(Http).retype()
    }

    /// For a gRPC client, such as tonic's `Channel`, which reports a refusal as `Unavailable`.
    #[cfg(feature = "tonic")]
    pub fn grpc(breaker: Breaker) -> BreakerLayer<Grpc, Speaks<Grpc>> {
        Self::new(breaker).failure_if(Grpc).retype()
    }
}

impl<C, P, K, R> BreakerLayer<C, Speaks<P>, K, R> {
    /// For the routes of a server. A refusal becomes a 503 or `Unavailable`, and the error type stays.
    pub fn serving(self) -> BreakerLayer<C, Speaks<P, true>, K, R> {
        self.retype()
    }
}

impl<C, P, K, R, const SERVES: bool> BreakerLayer<C, Speaks<P, SERVES>, K, R> {
    option_methods!(idle_timeout);
}
