//! A local stand-in for an LLM provider, which streams its own name as each token.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};

pub const TOKENS: usize = 20;
const OPENING: &str = "event: message_start\ndata: {}\n\n";
const OVERLOADED: &str = "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Well,
    Down,
    /// Opens an answer, and then sends an error event.
    Overloaded,
    /// Asks for this many seconds of quiet.
    Busy(u32),
    /// Falls silent after this many tokens.
    HangsAfter(usize),
}

pub struct Provider {
    pub name: &'static str,
    pub time_for_a_token: Duration,
    pub health: Mutex<Health>,
    pub requests: AtomicU32,
}

impl Provider {
    pub fn app(self: &Arc<Self>) -> Router {
        Router::new().route("/", post(answer)).with_state(Arc::clone(self))
    }
}

async fn answer(State(provider): State<Arc<Provider>>, prompt: String) -> Response {
    provider.requests.fetch_add(1, Relaxed);
    let Provider { name, time_for_a_token, .. } = *provider;
    let health = *provider.health.lock().unwrap();
    let token = move |nth| async move {
        if health == Health::HangsAfter(nth) {
            pending::<()>().await;
        }
        tokio::time::sleep(time_for_a_token).await;
        Ok::<_, Infallible>(format!("data: {name}\n\n"))
    };
    match health {
        Health::Down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Health::Busy(seconds) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
        }
        _ if prompt.is_empty() => StatusCode::BAD_REQUEST.into_response(),
        _ => {
            let rest = match health {
                Health::Overloaded => stream::iter([Ok(OVERLOADED.to_owned())]).left_stream(),
                _ => stream::iter(0..TOKENS).then(token).right_stream(),
            };
            let events = Body::from_stream(stream::iter([Ok(OPENING.to_owned())]).chain(rest));
            ([("content-type", "text/event-stream")], events).into_response()
        }
    }
}
