//! One table of HTTP exchanges, which must count alike for the attribute, the middleware and the layer,
//! over HTTP/1 and HTTP/2.

use axum::body::Bytes;
use axum::http::Request;
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, State, circuit_breaker};
use circuit_tests::*;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::{Layer, ServiceExt};

use crate::server::{Server, breaks_off};

thread_local!(static IS_HTTP_2: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

#[tokio::test]
async fn the_verdicts_are_the_same_over_http_2() {
    IS_HTTP_2.set(true);
    let version =
        client().get(Server::start().await.url("status/200")).send().await.unwrap().version();
    assert_eq!(version, axum::http::Version::HTTP_2);
    check_the_table().await;
    check_a_broken_upload().await;
}

#[tokio::test]
async fn every_way_gives_the_same_verdict_on_an_exchange() {
    check_the_table().await;
}

#[tokio::test]
async fn an_upload_that_breaks_by_itself_is_not_the_servers_failure() {
    check_a_broken_upload().await;
}

fn client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy();
    if IS_HTTP_2.get() { builder.http2_prior_knowledge() } else { builder }.build().unwrap()
}

fn hyper<B: hyper::body::Body<Data: Send> + Send>() -> Client<HttpConnector, B> {
    Client::builder(TokioExecutor::new()).http2_only(IS_HTTP_2.get()).build_http()
}

#[circuit_breaker(name = "table", protocol = http, timeout = "500ms", idle_timeout = "200ms", first_item_timeout = "700ms", retries = 1, backoff = "0s")]
async fn annotated(url: &str) -> anyhow::Result<reqwest::Response> {
    Ok(client().get(url).send().await?)
}

#[circuit_breaker(name = "table", protocol = http)]
async fn send(request: reqwest::RequestBuilder) -> anyhow::Result<reqwest::Response> {
    Ok(request.send().await?)
}

fn guarded(options: impl FnOnce(BreakerMiddleware) -> BreakerMiddleware) -> ClientWithMiddleware {
    ClientBuilder::new(client())
        .with(options(BreakerMiddleware::new(named("table")).no_key()))
        .build()
}

/// The body, if all of it arrives.
async fn get(way: &str, url: &str) -> Option<Bytes> {
    macro_rules! options {
        ($it:expr) => {
            $it.timeout(ms(500))
                .idle_timeout(ms(200))
                .first_item_timeout(ms(700))
                .retries(1)
                .backoff(ms(0))
        };
    }
    match way {
        "attribute" => annotated(url).await.ok()?.bytes().await.ok(),
        "middleware" => guarded(|it| options!(it)).get(url).send().await.ok()?.bytes().await.ok(),
        _ => {
            let service =
                options!(BreakerLayer::http(named("table"))).layer(hyper::<Full<Bytes>>());
            let response =
                service.oneshot(Request::get(url).body(Full::default()).unwrap()).await.ok()?;
            Some(response.collect().await.ok()?.to_bytes())
        }
    }
}

async fn check_the_table() {
    let server = Server::start().await;
    let no_body = breaks_off("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n").await.0;
    // The body that is read, whether it is a failure, and the retries.
    let table = [
        (server.url("status/200"), Some("text"), 0, 0),
        (server.url("status/204"), Some(""), 0, 0),
        (server.url("status/404"), Some("text"), 0, 0),
        (server.url("status/429"), Some("text"), 1, 1),
        (server.url("status/501"), Some("text"), 1, 0),
        (server.url("status/503"), Some("text"), 1, 1),
        (server.url("status/999"), Some("text"), 1, 1),
        (server.url("stall/503"), None, 1, 1),
        (server.url("hang"), None, 1, 0),
        (server.url("silent"), None, 1, 0),
        (server.url("stall"), None, 1, 0),
        (server.closed_url(), None, 1, 1),
        (breaks_off("").await.0, None, 1, 1),
        (no_body, None, 1, 1),
    ];
    for way in ["attribute", "middleware", "layer"] {
        for (url, body, failed, retries) in &table {
            let (_guard, exporter) = (isolate(), Exporter::default());
            let _listening = exporter.listen();
            let read = get(way, url).await;
            let found =
                (read, counts(&named("table")), exporter.page("table").value("retries_total"));
            assert_eq!(
                found,
                (body.map(Bytes::from), (1, *failed, 0), f64::from(*retries)),
                "{way}: {url}"
            );
        }
    }
}

#[tokio::test]
async fn a_redirect_loop_is_not_retried() {
    let (_guard, server) = (isolate(), Server::start().await);
    for way in ["attribute", "middleware"] {
        assert_eq!((get(way, &server.url("loop")).await, server.hits()), (None, 11), "{way}");
    }
}

async fn check_a_broken_upload() {
    let (_guard, server) = (isolate(), Server::start().await);
    let broken = || {
        stream::iter([Ok("half"), Err(Fault::Down)]).then(async |it| {
            tokio::task::yield_now().await;
            it
        })
    };
    let (url, body) = (server.url("upload"), || reqwest::Body::wrap_stream(broken()));
    assert!(send(client().put(&url).body(body())).await.is_err());
    assert!(guarded(|it| it).put(&url).body(body()).send().await.is_err());
    let layer = BreakerLayer::http(named("table")).layer(hyper());
    assert!(layer.oneshot(Request::put(&url).body(body()).unwrap()).await.is_err());
    assert_eq!(counts(&named("table")), (0, 0, 0));
}

#[tokio::test]
async fn a_callers_timeout_is_a_failure_unless_it_is_shorter_than_the_usual_time() {
    for (usual, failed) in [(60_000, 0), (1, 2)] {
        let (_guard, server) = (isolate(), Server::start().await);
        tokio::time::pause();
        accustom(&named("table"), usual).await;
        tokio::time::resume();
        let url = server.url("hang");
        assert!(send(client().get(&url).timeout(ms(20))).await.is_err());
        assert!(guarded(|it| it).get(&url).timeout(ms(20)).send().await.is_err());
        assert_eq!(counts(&named("table")).1, failed);
    }
}

#[tokio::test]
async fn quiet_event_streams_under_a_plain_timeout_leave_it_closed() {
    let (_guard, server) = (isolate(), Server::start().await);
    let client = guarded(|it| it.timeout(ms(500)));
    let listen = async |_| client.get(server.url("events")).send().await.unwrap().text().await;
    let ends = futures_util::future::join_all((0..25).map(listen)).await;
    assert!(ends.iter().all(|it| it.as_ref().is_err_and(reqwest::Error::is_timeout)));
    assert_eq!((named("table").state(), counts(&named("table"))), (State::Closed, (0, 0, 0)));
}

#[tokio::test]
async fn a_timeout_that_streams_outlast_is_a_failure_if_they_open_far_sooner() {
    #[circuit_breaker(name = "table", protocol = http, stream = true)]
    async fn long() -> Answer<stream::BoxStream<'static, Answer>> {
        Ok(stream::once(tokio::time::sleep(secs(60))).map(Ok).boxed())
    }

    let (_guard, server) = (isolate(), Server::start().await);
    tokio::time::pause();
    assert_eq!(long().await.unwrap().count().await, 1);
    tokio::time::resume();
    assert!(send(client().get(server.url("hang")).timeout(ms(1_050))).await.is_err());
    assert_eq!(counts(&named("table")), (2, 1, 0));
}

#[tokio::test]
async fn a_chunked_body_that_is_dropped_unread_is_a_success() {
    let (server, breaker) =
        (Server::start().await, build(circuit_runtime::Config::builder().consecutive_failures(5)));
    let client =
        ClientBuilder::new(client()).with(BreakerMiddleware::new(breaker.clone()).no_key()).build();
    for status in [[200; 9].as_slice(), &[503]].concat().repeat(10) {
        let response = client.get(server.url(&format!("stall/{status}"))).send().await.unwrap();
        assert_eq!((response.status().as_u16(), response.content_length()), (status, None));
    }
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (100, 10, 0)));
}
