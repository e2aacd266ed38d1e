//! How servers ask for a wait, and what a client does about it.

use std::cell::Cell;

use circuit_runtime::http::StatusError;
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, CircuitError, Config, circuit_breaker};
use circuit_tests::*;
use http_body_util::Empty;
use reqwest_middleware::ClientBuilder;
use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};

use crate::server::{Server, client};

#[tokio::test(start_paused = true)]
async fn a_status_that_names_a_wait_is_retried_after_it() {
    #[circuit_breaker(name = "throttled", protocol = http, retries = 1, backoff = "0s")]
    async fn get(status: u16, header: (&str, &str), sent: &Cell<u32>) -> anyhow::Result<()> {
        sent.set(sent.get() + 1);
        let headers = [(header.0.parse()?, header.1.parse()?)].into_iter().collect();
        Ok(StatusError::check(status.try_into()?, &headers)?)
    }

    for (status, header, expected) in [
        (429, ("retry-after", "33"), (2, 33_000, 1)),
        (503, ("retry-after-ms", "250"), (2, 250, 1)),
        (403, ("retry-after", "2"), (2, 2_000, 1)),
        (403, ("retry-after", "soon"), (1, 0, 0)),
        (404, ("retry-after", "2"), (1, 0, 0)),
        (429, ("retry-after", "99999999999999999999999"), (1, 0, 1)),
    ] {
        let (_guard, sent, began) = (isolate(), Cell::new(0), Instant::now());
        get(status, header, &sent).await.unwrap_err();
        let seen = (sent.get(), began.elapsed().as_millis(), counts(&named("throttled")).1);
        assert_eq!(seen, expected, "{status} {header:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_headers_of_well_known_apis_name_a_wait_or_forbid_the_retry() {
    #[circuit_breaker(name = "known", protocol = http, retries = 1, backoff = "0s")]
    async fn get(status: u16, headers: &str, sent: &Cell<u32>) -> anyhow::Result<()> {
        sent.set(sent.get() + 1);
        // 1,700,000,000 seconds after 1970.
        let headers = format!("date: Tue, 14 Nov 2023 22:13:20 GMT; {headers}");
        let pairs = headers.split("; ").filter_map(|it| it.split_once(": "));
        let headers = pairs.map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap())).collect();
        Ok(StatusError::check(status.try_into()?, &headers)?)
    }

    // The requests that are sent, the milliseconds between them, and whether it is a failure.
    #[rustfmt::skip]
    let table = [
        (403, "x-ratelimit-remaining: 0; x-ratelimit-reset: 1700000042", (2, 42_000, 1)),
        (403, "x-ratelimit-remaining: 0; x-ratelimit-reset: 1700003600", (1, 0, 1)),
        (403, "x-ratelimit-remaining: 9; x-ratelimit-reset: 1700000042", (1, 0, 0)),
        (404, "x-ratelimit-remaining: 0; x-ratelimit-reset: 1700000042", (1, 0, 0)),
        (429, "x-ratelimit-remaining: 0; x-ratelimit-reset: 1700000003000", (2, 3_000, 1)),
        (429, "x-ratelimit-remaining: 0; x-ratelimit-reset: 1699999999", (2, 0, 1)),
        (429, "x-ratelimit-remaining: 0; x-ratelimit-reset: 170000000300", (2, 0, 1)),
        (403, "x-ratelimit-remaining: 0; x-ratelimit-reset: 50000000", (1, 0, 0)),
        (429, "x-ratelimit-remaining-tokens: 0; x-ratelimit-reset-tokens: 99999h", (2, 0, 1)),
        (429, "x-ratelimit-remaining: 0; x-ratelimit-reset: 7", (2, 7_000, 1)),
        (429, "x-ratelimit-remaining: 0; x-ratelimit-reset: 7; retry-after: 2", (2, 2_000, 1)),
        (429, "x-ratelimit-remaining: 0; x-ratelimit-reset: 99999999999999999999999", (2, 0, 1)),
        (429, "x-ratelimit-remaining-tokens: 0; x-ratelimit-reset-tokens: 0m6.5s; x-ratelimit-remaining-requests: 0; x-ratelimit-reset-requests: 20ms", (2, 6_500, 1)),
        (429, "anthropic-ratelimit-tokens-remaining: 0; anthropic-ratelimit-tokens-reset: 2023-11-14T22:13:29Z", (2, 9_000, 1)),
        (500, "stripe-should-retry: false", (1, 0, 1)),
        (429, "x-should-retry: false", (1, 0, 1)),
        (500, "x-should-retry: true", (2, 0, 1)),
        (999, "", (2, 0, 1)),
    ];
    for (status, headers, expected) in table {
        let (_guard, sent, began) = (isolate(), Cell::new(0), Instant::now());
        get(status, headers, &sent).await.unwrap_err();
        let seen = (sent.get(), began.elapsed().as_millis(), counts(&named("known")).1);
        assert_eq!(seen, expected, "{status} {headers}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_grpc_call_that_may_have_been_carried_out_is_a_failure_but_is_not_retried() {
    use tonic::Code::*;

    #[circuit_breaker(name = "codes", protocol = grpc, retries = 1)]
    async fn check(code: tonic::Code, sent: &Cell<u32>) -> Result<(), tonic::Status> {
        sent.set(sent.get() + 1);
        Err(tonic::Status::new(code, ""))
    }

    for (code, expected) in [(Unknown, 1), (Internal, 1), (DataLoss, 1), (Unavailable, 2)] {
        let (_guard, sent) = (isolate(), Cell::new(0));
        check(code, &sent).await.unwrap_err();
        assert_eq!((sent.get(), counts(&named("codes")).1), (expected, 1), "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_pushback_is_a_wait_or_forbids_the_retry() {
    fn status(pushback: &str, sent: &Cell<u32>) -> tonic::Status {
        sent.set(sent.get() + 1);
        let mut status = tonic::Status::unavailable("busy");
        status.metadata_mut().insert("grpc-retry-pushback-ms", pushback.parse().unwrap());
        status
    }

    #[circuit_breaker(name = "pushed", protocol = grpc, retries = 2)]
    async fn check(pushback: &str, sent: &Cell<u32>) -> Result<(), tonic::Status> {
        Err(status(pushback, sent))
    }

    for (pushback, expected) in [("3000", (3, 6)), ("-1", (1, 0)), ("soon", (1, 0))] {
        let (_guard, sent, began) = (isolate(), Cell::new(0), Instant::now());
        check(pushback, &sent).await.unwrap_err();
        assert_eq!((sent.take(), began.elapsed().as_secs()), expected, "{pushback}");

        let answer =
            async |_| std::io::Result::Ok(status(pushback, &sent).into_http::<Empty<&[u8]>>());
        let layer = BreakerLayer::grpc(build(Config::builder())).retries(2);
        let began = Instant::now();
        layer.layer(service_fn(answer)).oneshot(axum::http::Request::new(())).await.unwrap();
        assert_eq!((sent.take(), began.elapsed().as_secs()), expected, "{pushback}, by the layer");
    }
}

#[tokio::test]
async fn the_middleware_pauses_a_host_with_no_option_and_takes_a_cost() {
    let (server, breaker) =
        (Server::start().await, build(Config::builder().rate_limit(100, secs(600))));
    let guard = BreakerMiddleware::new(breaker).cost(|it| it.url().query().map_or(1, |_| 101));
    let client = ClientBuilder::new(client()).with(guard).build();
    let refusal = async |path| {
        let error = client.get(server.url(path)).send().await.err()?;
        CircuitError::find(&error).map(|it| it.retry_after().map(|it| it.as_secs() / 10))
    };
    assert_eq!(refusal("status/200?long").await, Some(None));
    for _ in 0..10 {
        assert_eq!(refusal("busy/60").await, None);
    }
    assert_eq!((refusal("status/200").await, server.hits()), (Some(Some(5)), 10));
}
