//! The gateway. This is the file to read.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use circuit_runtime::http::{StatusError, error_for_status};
use circuit_runtime::{
    BreakerMiddleware, CallError, CircuitError, Config, circuit_breaker, register, with_deadline,
};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Client(#[from] reqwest_middleware::Error),
    #[error(transparent)]
    Status(#[from] StatusError),
    #[error(transparent)]
    Circuit(#[from] CircuitError),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        match self {
            Self::Circuit(error) => error.into_response(),
            Self::Client(error) => match CircuitError::find(&error) {
                Some(refusal) => refusal.clone().into_response(),
                None => StatusCode::BAD_GATEWAY.into_response(),
            },
            Self::Status(error) if error.status() == 404 => StatusCode::NOT_FOUND.into_response(),
            _ => StatusCode::BAD_GATEWAY.into_response(),
        }
    }
}

struct Gateway {
    upstream: SocketAddr,
    client: reqwest::Client,
    /// Stands for a generated client, whose functions cannot be annotated.
    partner: ClientWithMiddleware,
    cache: Mutex<HashMap<String, String>>,
}

impl Gateway {
    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.upstream)
    }

    /// With no retries and no timeout, a payment is sent once and never dropped halfway.
    #[circuit_breaker(name = "payments", protocol = http)]
    async fn pay(&self) -> Result<String, Error> {
        Ok(error_for_status(self.client.post(self.url("pay")).send().await?)?.text().await?)
    }

    #[circuit_breaker(name = "catalogue", protocol = http, timeout = "5s", retries = 2, fallback = Self::stale)]
    async fn item(&self, id: &str) -> Result<String, Error> {
        let response = self.client.get(self.url("items")).header("item", id).send().await?;
        let item = error_for_status(response)?.text().await?;
        self.cache.lock().unwrap().insert(id.to_owned(), item.clone());
        Ok(item)
    }

    fn stale(&self, id: &str, why: CallError<Error>) -> Result<String, Error> {
        let item = self.cache.lock().unwrap().get(id).map(|item| format!("{item} (stale)"));
        item.ok_or_else(|| why.into_error())
    }

    #[circuit_breaker(name = "tenants", protocol = http, key = tenant)]
    async fn notify(&self, tenant: &str) -> Result<String, Error> {
        let response = self.client.post(self.url("hook")).header("tenant", tenant).send().await?;
        Ok(error_for_status(response)?.text().await?)
    }

    #[circuit_breaker(name = "model", protocol = http, idle_timeout = "10s")]
    async fn answer(&self) -> Result<reqwest::Response, Error> {
        Ok(error_for_status(self.client.get(self.url("answer")).send().await?)?)
    }

    async fn rates(&self) -> Result<String, Error> {
        Ok(error_for_status(self.partner.get(self.url("rates")).send().await?)?.text().await?)
    }
}

pub fn app(upstream: SocketAddr) -> anyhow::Result<Router> {
    type Shared = State<Arc<Gateway>>;

    let client = circuit_examples::client()?;
    let guard = BreakerMiddleware::new(register("partner", Config::default())?).retries(1);
    let partner = ClientBuilder::new(client.clone()).with(guard).build();
    let answer =
        async |gateway: Shared| gateway.answer().await.map(|it| Body::new(reqwest::Body::from(it)));
    let two_seconds =
        |request: Request, next: Next| with_deadline(Duration::from_secs(2), next.run(request));
    Ok(Router::new()
        .route("/pay", post(async |gateway: Shared| gateway.pay().await))
        .route(
            "/items/{id}",
            get(async |gateway: Shared, Path(id): Path<String>| gateway.item(&id).await),
        )
        .route(
            "/notify/{tenant}",
            post(async |gateway: Shared, Path(it): Path<String>| gateway.notify(&it).await),
        )
        .route("/answer", get(answer))
        .route("/rates", get(async |gateway: Shared| gateway.rates().await))
        .layer(from_fn(two_seconds))
        .with_state(Arc::new(Gateway { upstream, client, partner, cache: Mutex::default() })))
}
