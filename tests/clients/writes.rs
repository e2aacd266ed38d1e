//! Under default settings no write is sent twice.

use std::sync::atomic::Ordering::Relaxed;

use axum::body::Bytes;
use axum::http::{Extensions, Request};
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, Config, circuit_breaker};
use circuit_tests::*;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tower::{Layer, ServiceExt};

use crate::server::{Server, breaks_off, client};

/// Keeps a copy of the request while it is out, as logging and retrying middlewares do.
struct KeepsACopy;

#[async_trait::async_trait]
impl Middleware for KeepsACopy {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let _copy = request.try_clone();
        next.run(request, extensions).await
    }
}

async fn post(way: &str, url: &str, header: &'static str) -> anyhow::Result<()> {
    let breaker = build(Config::builder());
    let status = if way == "middleware" {
        let guard = BreakerMiddleware::new(breaker).timeout(ms(300)).retries(2).backoff(ms(0));
        let client = ClientBuilder::new(client()).with(guard).with(KeepsACopy).build();
        let response = client.post(url).header(header, "7").body("pay").send().await?;
        let status = response.status();
        response
            .text()
            .await
            .inspect_err(|it| assert_eq!(it.is_timeout(), url.ends_with("stall")))?;
        status
    } else {
        let layer = BreakerLayer::http(breaker).timeout(ms(300)).retries(2).backoff(ms(0));
        let service =
            layer.layer(Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>());
        let request = Request::post(url).header(header, "7").body("pay".into())?;
        let response = service.oneshot(request).await.map_err(anyhow::Error::from_boxed)?;
        let status = response.status();
        response.collect().await.map_err(anyhow::Error::from_boxed)?;
        status
    };
    anyhow::ensure!(status.is_success());
    Ok(())
}

/// Hides every failure.
#[circuit_breaker(name = "between", fallback = |_| Ok(()))]
async fn between(way: &str, url: &str) -> anyhow::Result<()> {
    post(way, url, "x-order").await
}

#[circuit_breaker(name = "outer", retries = 2, backoff = "0s")]
async fn direct(way: &str, url: &str, header: &'static str) -> anyhow::Result<()> {
    post(way, url, header).await.map_err(|it| anyhow::anyhow!("reworded: {it}"))
}

#[circuit_breaker(name = "outer", retries = 2, backoff = "0s")]
async fn fails_later(way: &str, url: &str) -> anyhow::Result<()> {
    let _ = tokio::time::timeout(ms(100), between(way, url)).await;
    anyhow::bail!("the next step failed")
}

#[tokio::test]
async fn a_write_is_sent_once_wherever_its_exchange_breaks() {
    let (_guard, server) = (isolate(), Server::start().await);
    for way in ["middleware", "layer"] {
        let call = async |url: &str| {
            ["outer", "between"].map(named).iter().for_each(|it| it.reset());
            assert!(
                direct(way, url, "x-order").await.is_err() && fails_later(way, url).await.is_err()
            );
        };
        for answer in
            ["", "HTTP/1.1 200 OK\r\ncont", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf"]
        {
            let (url, hits) = breaks_off(answer).await;
            call(&url).await;
            assert_eq!(hits.load(Relaxed), 2, "{way}: {answer:?}");
        }
        for path in ["status/503", "hang", "stall", "reset", "away"] {
            call(&server.url(path)).await;
            assert_eq!(server.hits(), 2, "{way}: {path}");
        }
        assert!(direct(way, &server.url("status/503"), "idempotency-key").await.is_err());
        assert_eq!(server.hits(), 3, "{way}: one that is safe to repeat");
    }
}
