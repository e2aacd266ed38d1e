//! One server that stands for all of the gateway's dependencies.

use std::convert::Infallible;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::stream;

#[derive(Clone, Copy, Default)]
pub enum Health {
    #[default]
    Well,
    Down,
    /// Asks for 30 s of quiet.
    Busy,
    Hung,
}

#[derive(Default)]
pub struct Upstream {
    pub health: Mutex<Health>,
    pub requests: AtomicU32,
}

impl Upstream {
    pub fn app(self: &Arc<Self>) -> Router {
        Router::new().fallback(answer).with_state(Arc::clone(self))
    }
}

async fn answer(State(upstream): State<Arc<Upstream>>, uri: Uri, headers: HeaderMap) -> Response {
    upstream.requests.fetch_add(1, Relaxed);
    let health = *upstream.health.lock().unwrap();
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|it| it == value);
    let (has_no_item, is_broken_tenant) = (has("item", "unknown"), has("tenant", "broken"));
    let word = async |()| {
        tokio::time::sleep(Duration::from_millis(5)).await;
        Some((Ok::<_, Infallible>("word "), ()))
    };
    match health {
        Health::Down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Health::Busy => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "30")]).into_response(),
        Health::Hung => std::future::pending().await,
        Health::Well if has_no_item => StatusCode::NOT_FOUND.into_response(),
        Health::Well if is_broken_tenant => StatusCode::BAD_GATEWAY.into_response(),
        Health::Well if uri == "/answer" => {
            Body::from_stream(stream::unfold((), word)).into_response()
        }
        Health::Well => "ok".into_response(),
    }
}
