//! The tower layer's HTTP form, over hyper's client.

use axum::body::Bytes;
use axum::http::{Method, Request};
use circuit_runtime::{BreakerLayer, CircuitError, Config, State};
use circuit_tests::*;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tower::{Layer, ServiceBuilder, ServiceExt};

use crate::server::Server;

fn hyper() -> Client<HttpConnector, Full<Bytes>> {
    Client::builder(TokioExecutor::new()).build_http()
}

fn request(method: Method, url: String) -> Request<Full<Bytes>> {
    Request::builder().method(method).uri(url).body(Full::default()).unwrap()
}

#[tokio::test]
async fn it_counts_503s_for_each_key_and_composes_with_buffer_and_timeout() {
    let (server, breaker) = (Server::start().await, build(classic()));
    let layer =
        BreakerLayer::http(breaker.clone()).key(|it: &Request<_>| it.uri().path().to_owned());
    let client = ServiceBuilder::new().buffer(8).layer(layer).timeout(secs(60)).service(hyper());
    let get = |path| client.clone().oneshot(request(Method::GET, server.url(path)));
    for _ in 0..20 {
        assert_eq!(get("status/503").await.unwrap().status(), 503);
    }
    assert!(get("status/503").await.unwrap_err().is::<CircuitError>());
    assert_eq!(get("status/404").await.unwrap().collect().await.unwrap().to_bytes(), "text");
    assert_eq!(
        breaker.keys().iter().map(|it| it.state()).collect::<Vec<_>>(),
        [State::Closed, State::Open]
    );
}

#[tokio::test]
async fn it_repeats_only_what_is_safe() {
    let (server, exporter) = (Server::start().await, Exporter::default());
    let _listening = exporter.listen();
    let client =
        BreakerLayer::http(build(Config::builder())).retries(2).backoff(ms(0)).layer(hyper());
    for (method, path, hits) in [
        (Method::GET, "status/503", 3),
        (Method::POST, "status/503", 1),
        (Method::GET, "busy/300", 1),
    ] {
        client.clone().oneshot(request(method, server.url(path))).await.unwrap();
        assert_eq!(server.hits(), hits);
    }
    assert!(client.oneshot(request(Method::POST, server.closed_url())).await.is_err());
    assert_eq!(exporter.page("test").value("retries_total"), 2.0);
}

#[tokio::test]
async fn a_body_that_stalls_or_breaks_is_a_failure() {
    let (server, breaker) = (Server::start().await, build(Config::builder()));
    let client = BreakerLayer::http(breaker.clone()).idle_timeout(ms(30)).layer(hyper());
    for path in ["stall", "reset"] {
        let response =
            client.clone().oneshot(request(Method::GET, server.url(path))).await.unwrap();
        assert!(response.collect().await.is_err());
    }
    assert_eq!(counts(&breaker), (2, 2, 0));
}
