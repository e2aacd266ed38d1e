//! Hedges over HTTP.

use axum::http::Method;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, Config, circuit_breaker};
use circuit_tests::*;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::{Layer, ServiceExt, service_fn};

use crate::server::{client, serve};

/// Answers each request with its number, and the first only after a third of a second.
async fn slow_at_first() -> String {
    let requests = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0));
    let answer = async move || {
        let before = requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        tokio::time::sleep(ms(if before == 0 { 333 } else { 0 })).await;
        before.to_string()
    };
    format!("http://{}/", serve(axum::Router::new().fallback(answer)).await)
}

#[tokio::test]
async fn only_requests_that_are_safe_to_repeat_are_hedged() {
    for (method, answer) in
        [(Method::GET, "1"), (Method::POST, "0"), (Method::PUT, "0"), (Method::DELETE, "0")]
    {
        let hedged = BreakerMiddleware::new(build(Config::builder())).hedge_after(ms(20));
        let hedged = ClientBuilder::new(client()).with(hedged).build();
        let response = hedged.request(method.clone(), slow_at_first().await).send().await.unwrap();
        assert_eq!(response.text().await.unwrap(), answer);

        let send = async |request: axum::http::Request<String>| {
            client().execute(request.try_into()?).await.map(axum::http::Response::from)
        };
        let layer = BreakerLayer::http(build(Config::builder())).hedge_after(ms(20));
        let request = axum::http::Request::builder().method(method).uri(slow_at_first().await);
        let response = layer.layer(service_fn(send)).oneshot(request.body(String::new()).unwrap());
        let body = http_body_util::BodyExt::collect(response.await.unwrap().into_body()).await;
        assert_eq!(body.unwrap().to_bytes(), answer);
    }
}

#[tokio::test]
async fn a_hedged_function_does_not_repeat_a_write_that_it_has_sent() {
    #[circuit_breaker(name = "hedged write", hedge_after = "20ms", protocol = http, first_item_timeout = "9s")]
    async fn send(
        client: &ClientWithMiddleware,
        method: Method,
        url: &str,
    ) -> anyhow::Result<reqwest::Response> {
        Ok(client.request(method, url).send().await?)
    }

    let guarded =
        ClientBuilder::new(client()).with(BreakerMiddleware::new(build(Config::builder()))).build();
    for (method, answer) in
        [(Method::GET, "1"), (Method::POST, "0"), (Method::PUT, "0"), (Method::DELETE, "0")]
    {
        let response = send(&guarded, method, &slow_at_first().await).await.unwrap();
        assert_eq!(response.text().await.unwrap(), answer);
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_is_turned_down_does_not_beat_the_request_that_is_carried_out() {
    let answers = std::cell::RefCell::new(vec![(2, 409), (80, 201)]);
    let server = service_fn(async |_: axum::http::Request<()>| {
        let (millis, status) = answers.borrow_mut().pop().unwrap();
        tokio::time::sleep(ms(millis)).await;
        axum::http::Response::builder().status(status).body(String::new())
    });
    let layer = BreakerLayer::http(build(Config::builder())).hedge_after(ms(50));
    let request = axum::http::Request::post("/").header("idempotency-key", "7").body(()).unwrap();
    assert_eq!(
        (layer.layer(server).oneshot(request).await.unwrap().status().as_u16(), answers.take()),
        (201, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn only_one_attempt_gets_as_far_as_a_write() {
    let posts = std::cell::Cell::new(0);
    let server = service_fn(async |_: axum::http::Request<()>| {
        posts.update(|it| it + 1);
        tokio::time::sleep(ms(100)).await;
        axum::http::Response::builder().body(String::new())
    });
    let client = BreakerLayer::http(build(Config::builder())).layer(server);
    let policy = circuit_runtime::Policy::builder().hedge_after(ms(50)).build().unwrap();
    let read_then_write = || async {
        tokio::time::sleep(ms(60)).await;
        client.clone().oneshot(axum::http::Request::post("/").body(())?).await.map(drop)
    };
    policy.call(&build(Config::builder()), read_then_write).await.unwrap();
    assert_eq!(posts.get(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_hedges_not_found_does_not_wait_for_a_first_attempt_that_hangs() {
    #[circuit_breaker(name = "hedged miss", hedge_after = "50ms", timeout = "5s", ignore = |_| true)]
    async fn find(attempts: &std::cell::Cell<u64>) -> std::io::Result<()> {
        tokio::time::sleep(secs(attempts.replace(0))).await;
        Err(std::io::ErrorKind::NotFound.into())
    }

    let (result, took) = timed(find(&60.into())).await;
    assert_eq!((result.unwrap_err().kind(), took), (std::io::ErrorKind::NotFound, ms(50)));

    let waits = std::cell::Cell::new(60);
    let server = service_fn(async |_: axum::http::Request<()>| {
        tokio::time::sleep(secs(waits.replace(0))).await;
        axum::http::Response::builder().status(404).body(String::new())
    });
    let layer = BreakerLayer::http(build(Config::builder())).hedge_after(ms(50));
    let (response, took) = timed(layer.layer(server).oneshot(axum::http::Request::new(()))).await;
    assert_eq!((response.unwrap().status().as_u16(), took), (404, ms(50)));
}
