//! A server in memory, and the three ways to guard a request to it. It needs no socket, so the clock can be paused.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use axum::body::{Body, Bytes};
use axum::http::{Extensions, Request, Response};
use circuit_runtime::BreakerMiddleware;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tower::util::BoxCloneService;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

use crate::server::client;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Attribute,
    Middleware,
    Layer,
}

pub const WAYS: [Way; 3] = [Way::Attribute, Way::Middleware, Way::Layer];

pub type Chunks = BoxStream<'static, io::Result<Bytes>>;
pub type Served = Response<reqwest::Body>;

#[derive(Clone)]
pub struct Provider {
    /// Takes the number of earlier requests.
    answer: Arc<dyn Fn(u32) -> Served + Send + Sync>,
    requests: Arc<AtomicU32>,
}

impl Provider {
    pub fn new(answer: impl Fn(u32) -> Served + Send + Sync + 'static) -> Self {
        Self { answer: Arc::new(answer), requests: Arc::default() }
    }

    pub fn answer(&self) -> Served {
        (self.answer)(self.requests.fetch_add(1, Relaxed))
    }

    pub fn requests(&self) -> u32 {
        self.requests.load(Relaxed)
    }

    /// Makes a request through a middleware. `None` if it gets no response.
    pub async fn behind_middleware(&self, guard: BreakerMiddleware) -> Option<Body> {
        static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(client);
        let client = ClientBuilder::new(CLIENT.clone()).with(guard.no_key()).with(self.clone());
        body_of(client.build().get("http://127.0.0.1/").send().await)
    }

    /// Makes a request through a layer. `None` if it gets no response.
    pub async fn behind_layer<L, B>(&self, layer: L) -> Option<Body>
    where
        L: Layer<BoxCloneService<Request<()>, Served, io::Error>>,
        L::Service: Service<Request<()>, Response = Response<B>>,
        B: hyper::body::Body<Data = Bytes, Error = BoxError> + Send + 'static,
    {
        let provider = self.clone();
        let service = service_fn(move |_| std::future::ready(Ok(provider.answer())));
        let response = layer.layer(BoxCloneService::new(service)).oneshot(Request::new(())).await;
        Some(Body::new(response.ok()?.into_body()))
    }
}

#[async_trait::async_trait]
impl Middleware for Provider {
    async fn handle(
        &self,
        _: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        Ok(self.answer().into())
    }
}

pub fn body_of<E>(response: Result<reqwest::Response, E>) -> Option<Body> {
    Some(Body::new(reqwest::Body::from(response.ok()?)))
}

pub fn event_stream(chunks: Chunks) -> Served {
    let head = Response::builder().header("content-type", "Text/Event-Stream; charset=utf-8");
    head.body(reqwest::Body::wrap_stream(chunks)).unwrap()
}

pub fn in_chunks(text: &str, size: usize) -> Chunks {
    let chunks: Vec<_> = text.as_bytes().chunks(size).map(Bytes::copy_from_slice).collect();
    stream::iter(chunks).map(Ok).boxed()
}
