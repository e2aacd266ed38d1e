//! A refusal as the answer of an axum server.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, CircuitError, circuit_breaker};
use circuit_tests::*;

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
