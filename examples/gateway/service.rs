//! The gateway. This is the file to read.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use circuit_runtime::http::{SendError, send};
use circuit_runtime::{CircuitError, circuit_breaker, with_deadline};
use reqwest::{Client, Response};

/// What an answer may add to its prompt's tokens.
const MAX_TOKENS: usize = 200;
/// For the first token, whichever provider gives it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error(transparent)]
    Circuit(#[from] CircuitError),
}

impl IntoResponse for Error {
    fn into_response(self) -> axum::response::Response {
        match self {
            Self::Circuit(error) => error.into_response(),
            Self::Send(error) if error.status() == Some(StatusCode::BAD_REQUEST) => {
                StatusCode::BAD_REQUEST.into_response()
            }
            _ => StatusCode::BAD_GATEWAY.into_response(),
        }
    }
}

#[derive(Clone)]
struct Gateway {
    client: Client,
    urls: [String; 3],
}

fn tokens(prompt: &str) -> usize {
    prompt.len() / 4 + MAX_TOKENS
}

impl Gateway {
    #[circuit_breaker(
        name = "first", protocol = http, rate_limit = "200000/m", cost = tokens(prompt),
        first_item_timeout = "2s", idle_timeout = "10s", fallback = |_| self.second(prompt),
    )]
    async fn first(&self, prompt: &str) -> Result<Response, Error> {
        self.send(&self.urls[0], prompt).await
    }

    #[circuit_breaker(
        name = "second", protocol = http, rate_limit = "400000/m", cost = tokens(prompt),
        first_item_timeout = "2s", idle_timeout = "10s", fallback = |_| self.third(prompt),
    )]
    async fn second(&self, prompt: &str) -> Result<Response, Error> {
        self.send(&self.urls[1], prompt).await
    }

    /// With nobody left to turn to, it sits out a short `Retry-After`.
    #[circuit_breaker(
        name = "third", protocol = http, first_item_timeout = "5s", idle_timeout = "10s", retries = 1,
    )]
    async fn third(&self, prompt: &str) -> Result<Response, Error> {
        self.send(&self.urls[2], prompt).await
    }

    async fn send(&self, url: &str, prompt: &str) -> Result<Response, Error> {
        Ok(send(self.client.post(url).body(prompt.to_owned())).await?)
    }
}

async fn complete(State(gateway): State<Gateway>, prompt: String) -> Result<Body, Error> {
    let answer = with_deadline(PATIENCE, gateway.first(&prompt)).await?;
    Ok(Body::new(reqwest::Body::from(answer)))
}

pub fn app(client: Client, urls: [String; 3]) -> Router {
    Router::new().route("/", post(complete)).with_state(Gateway { client, urls })
}
