//! The forms that every answer shares.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub(super) fn fresh(body: Value) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Json(body)).into_response()
}

/// RFC 3339, in UTC.
pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(UNIX_EPOCH)).to_string()
}

/// The moment that lies `time` back.
pub(super) fn ago(time: Duration) -> String {
    timestamp(SystemTime::now().checked_sub(time).unwrap_or(UNIX_EPOCH))
}

pub(super) struct Problem(StatusCode, String);

impl Problem {
    pub(super) fn new(status: StatusCode, remedy: impl Into<String>) -> Self {
        Self(status, remedy.into())
    }

    pub(super) fn bad_request(remedy: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, remedy)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let challenge =
            (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        // A proxy sends these statuses too, and then nothing is known.
        let body = json!({ "error": self.1, "unchanged": self.0 != StatusCode::GATEWAY_TIMEOUT });
        (self.0, challenge, fresh(body)).into_response()
    }
}
