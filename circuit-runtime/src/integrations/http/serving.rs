//! The breaker's errors as answers to a service's own callers, who see no name and no key.

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};

use crate::base::error::CircuitError;

impl CircuitError {
    pub(crate) fn http_status(&self) -> StatusCode {
        if self.is_out_of_time() {
            StatusCode::GATEWAY_TIMEOUT
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

/// A 504 for a call that ran out of time, and otherwise a 503 with `Retry-After`.
impl<B: Default> From<CircuitError> for Response<B> {
    fn from(error: CircuitError) -> Self {
        let mut response = Self::default();
        *response.status_mut() = error.http_status();
        if !error.is_out_of_time() {
            let seconds = error.retry_after().map_or(1, |wait| wait.as_secs_f64().ceil() as u64);
            response.headers_mut().insert(RETRY_AFTER, seconds.max(1).into());
        }
        response
    }
}

#[cfg(feature = "axum")]
mod axum {
    use axum_core::response::{IntoResponse, Response};

    use crate::base::error::{CallError, CircuitError};

    impl IntoResponse for CircuitError {
        fn into_response(self) -> Response {
            self.into()
        }
    }

    impl<E: IntoResponse> IntoResponse for CallError<E> {
        fn into_response(self) -> Response {
            match self {
                Self::Failed(error) => error.into_response(),
                Self::Circuit(error) => error.into(),
            }
        }
    }
}
