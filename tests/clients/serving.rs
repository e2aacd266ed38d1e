//! A breaker on a server's own routes, and a refusal as its answer.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Request, Response, StatusCode};
use axum::routing::get;
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, CircuitError, Config, State, circuit_breaker, low_priority};
use circuit_tests::*;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

use crate::server::{client, serve};

#[circuit_breaker(name = "secret-name", key = "secret-key", open_for = "90s", timeout = "10ms")]
async fn handler() -> Result<(), CircuitError> {
    std::future::pending().await
}

#[circuit_breaker(name = "secret-name")]
async fn responding() -> axum::response::Result<&'static str> {
    Ok("well")
}

#[tokio::test]
async fn a_refusal_is_a_503_with_retry_after_that_names_nothing() {
    let (_guard, breaker) = (isolate(), named("secret-name"));
    let failing =
        get(async || StatusCode::BAD_GATEWAY).layer(BreakerLayer::http(breaker.clone()).serving());
    let app = Router::new()
        .route("/handler", get(handler))
        .route("/result", get(responding))
        .route("/layer", failing);
    let address = serve(app).await;
    let fetch = async |path| client().get(format!("http://{address}/{path}")).send().await.unwrap();
    assert_eq!(fetch("handler").await.status(), 504);
    for _ in 0..20 {
        assert_eq!(fetch("layer").await.status(), 502);
    }
    trip(&breaker.for_key("secret-key"));
    for path in ["handler", "result", "layer"] {
        let response = fetch(path).await;
        let wait: u32 = response.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!(response.status() == 503 && (30..=90).contains(&wait), "{response:?}");
        assert!(!format!("{:?}", response.headers()).contains("secret"));
        assert_eq!(response.text().await.unwrap(), "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_goes_on_serving_others_whatever_wait_it_names_to_one_caller() {
    let events = "data: a\n\ndata: {\"error\":{\"type\":\"rate_limit_error\"}}\n\n";
    // The status, how often it is given, and how many of those are failures.
    for (status, calls, failed) in
        [(429, 40, 0), (408, 40, 0), (403, 40, 0), (200, 40, 0), (503, 15, 15)]
    {
        let breaker = build(Config::builder());
        let headers = [("retry-after", "60"), ("content-type", "text/event-stream")];
        let busy = async move || (StatusCode::from_u16(status).unwrap(), headers, events);
        let app = Router::new().route("/busy", get(busy)).route("/", get(async || "well"));
        let app = app.layer(BreakerLayer::http(breaker.clone()).serving());
        let fetch = async |path| {
            let request = Request::get(path).body(Body::empty()).unwrap();
            let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
            tokio::time::advance(ms(1)).await;
            body.collect().await.unwrap();
            head.status
        };
        for _ in 0..calls {
            assert_eq!(fetch("/busy").await, status);
        }
        assert_eq!((fetch("/").await.as_u16(), counts(&breaker).1), (200, failed), "{status}");
    }
}

/// A server whose route `/` takes this long, and whose route `/busy` answers 429 at once.
fn throttling_server(work: Duration) -> Router {
    let busy = async || {
        tokio::task::yield_now().await;
        StatusCode::TOO_MANY_REQUESTS
    };
    Router::new()
        .route("/", get(async move || sleep(work).await))
        .route("/busy", get(busy))
        .layer(BreakerLayer::http(build(Config::builder())).serving())
}

/// Asks for `path` at a steady rate a second, and returns how many of the requests were refused.
async fn refusals(app: &Router, path: &str, rate: u32, seconds: u32) -> usize {
    let ask = async |nth: u32| {
        sleep(secs(1) * nth / rate).await;
        let request = Request::get(path).body(Body::empty()).unwrap();
        app.clone().oneshot(request).await.unwrap().status()
    };
    join_all((0..rate * seconds).map(ask)).await.into_iter().filter(|it| *it == 503).count()
}

#[tokio::test(start_paused = true)]
async fn one_callers_quick_429s_do_not_make_slow_answers_pass_for_a_hang() {
    let app = throttling_server(secs(3));
    let refused = tokio::join!(refusals(&app, "/", 50, 20), refusals(&app, "/busy", 500, 10));
    assert_eq!(refused, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn one_callers_quick_429s_do_not_hold_back_calls_of_low_priority() {
    let app = throttling_server(ms(20));
    let flood = async {
        sleep(secs(5)).await;
        refusals(&app, "/busy", 500, 10).await
    };
    let batch = async {
        sleep(secs(2)).await;
        low_priority(refusals(&app, "/", 20, 18)).await
    };
    assert_eq!(tokio::join!(refusals(&app, "/", 50, 20), flood, batch), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn calls_of_low_priority_get_the_room_while_all_others_are_rejected() {
    let app = throttling_server(ms(20));
    assert_eq!(refusals(&app, "/", 50, 1).await, 0);
    let batch = low_priority(async {
        refusals(&app, "/", 200, 5).await;
        refusals(&app, "/", 200, 10).await
    });
    assert_eq!(tokio::join!(refusals(&app, "/busy", 50, 15), batch), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_grpc_server_does_not_count_its_own_resource_exhausted_in_headers_or_trailers() {
    let answer = async |request: Request<bool>| {
        let mut status = HeaderMap::new();
        status.insert("grpc-status", 8.into());
        status.insert("grpc-retry-pushback-ms", 60_000.into());
        let mut response = Response::new(Body::empty());
        if request.into_body() {
            let trailers = std::future::ready(Some(Ok(status)));
            *response.body_mut() = Body::new(Body::from("item").with_trailers(trailers));
        } else {
            *response.headers_mut() = status;
        }
        std::io::Result::Ok(response)
    };
    for in_trailers in [false, true] {
        let breaker = build(Config::builder());
        let server = BreakerLayer::grpc(breaker.clone()).serving().layer(service_fn(answer));
        for _ in 0..40 {
            let response = server.clone().oneshot(Request::new(in_trailers)).await.unwrap();
            response.collect().await.unwrap();
        }
        assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (40, 0, 0)));
    }
}
