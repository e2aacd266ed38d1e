//! Predicates add to what the protocol says, on the attribute, the middleware and the layer alike.

use std::io;
use std::time::Duration;

use axum::http::{HeaderMap, Response};
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, State, circuit_breaker};
use circuit_tests::*;
use reqwest_middleware::ClientBuilder;

use crate::server::client;
use crate::ways::{Provider, Served, WAYS, Way, body_of};

const RESET_IN_3_S: [(&str, &str); 3] = [
    ("date", "Tue, 14 Nov 2023 22:13:20 GMT"),
    ("x-ratelimit-remaining", "0"),
    ("x-ratelimit-reset", "1700000003000"),
];

fn has_error(headers: &HeaderMap) -> bool {
    headers.contains_key("x-error")
}

fn own_wait(headers: &HeaderMap) -> Option<Duration> {
    Some(secs(headers.get("x-wait")?.to_str().ok()?.parse().ok()?))
}

#[circuit_breaker(
    name = "added", protocol = http, retries = 2, backoff = "0s",
    failure_if = |it| it.as_ref().is_ok_and(|it| has_error(it.headers())),
    retry_after = |it| own_wait(it.as_ref().ok()?.headers()),
)]
async fn annotated(provider: &Provider) -> anyhow::Result<reqwest::Response> {
    Ok(provider.answer().into())
}

async fn call(way: Way, provider: &Provider) {
    macro_rules! options {
        ($it:expr, $result:ty) => {
            $it.failure_if(|it: &$result| it.as_ref().is_ok_and(|it| has_error(it.headers())))
                .retry_after(|it: &$result| own_wait(it.as_ref().ok()?.headers()))
                .retries(2)
                .backoff(ms(0))
        };
    }
    let breaker = named("added");
    drop(match way {
        Way::Attribute => body_of(annotated(provider).await),
        Way::Middleware => {
            let guard = options!(BreakerMiddleware::new(breaker), Result<reqwest::Response, _>);
            provider.behind_middleware(guard).await
        }
        Way::Layer => {
            provider.behind_layer(options!(BreakerLayer::http(breaker), io::Result<Served>)).await
        }
    });
}

fn answering(status: u16, headers: &'static [(&str, &str)]) -> Provider {
    Provider::new(move |_| {
        let head = Response::builder().status(status);
        headers.iter().fold(head, |head, it| head.header(it.0, it.1)).body("".into()).unwrap()
    })
}

#[tokio::test(start_paused = true)]
async fn failure_if_and_retry_after_add_to_the_protocol() {
    // The failures, the requests, and the seconds that they take.
    let table: [(u16, &[_], _); 8] = [
        (200, &[], (0, 1, 0)),
        (404, &[], (0, 1, 0)),
        (200, &[("x-error", "1")], (1, 3, 0)),
        (200, &[("x-error", "1"), ("x-wait", "3")], (1, 3, 6)),
        (503, &[], (1, 3, 0)),
        (503, &[("retry-after", "2")], (1, 3, 4)),
        (503, &[("retry-after", "2"), ("x-wait", "3")], (1, 3, 6)),
        (429, &RESET_IN_3_S, (1, 3, 6)),
    ];
    for way in WAYS {
        for (status, headers, expected) in table {
            let (_guard, provider) = (isolate(), answering(status, headers));
            let took = timed(call(way, &provider)).await.1;
            let found = (counts(&named("added")).1, provider.requests(), took.as_secs());
            assert_eq!(found, expected, "{way:?}: {status} {headers:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn forty_503s_open_the_breaker_whatever_failure_if_says() {
    for way in WAYS {
        let (_guard, mut transitions) = (isolate(), circuit_runtime::subscribe());
        for _ in 0..40 {
            call(way, &answering(503, &[])).await;
        }
        assert_eq!(transitions.try_recv().unwrap().to, State::Open, "{way:?}");
    }
}

#[tokio::test]
async fn ignore_excuses_further_errors_and_leaves_those_that_the_protocol_excuses() {
    #[circuit_breaker(name = "excused", protocol = http, failure_if = Result::is_err, ignore = |it| it.is::<Fault>())]
    fn fail(error: anyhow::Error) -> anyhow::Result<()> {
        Err(error)
    }

    let (_guard, breaker) = (isolate(), named("excused"));
    let malformed = || client().get("no URL").build().unwrap_err();
    assert!(fail(Fault::Declined.into()).is_err() && fail(malformed().into()).is_err());

    let guard = BreakerMiddleware::new(breaker.clone()).no_key().ignore(|_| false);
    let guarded = ClientBuilder::new(client()).with(guard.failure_if(Result::is_err)).build();
    assert!(guarded.get("gopher://127.0.0.1/").send().await.is_err());

    let layer = BreakerLayer::http(breaker.clone()).ignore(|_: &reqwest::Error| false);
    let service = tower::service_fn(async |_| Err::<Served, _>(malformed()));
    let service = tower::Layer::layer(&layer, service);
    assert!(tower::ServiceExt::oneshot(service, axum::http::Request::new(())).await.is_err());
    assert_eq!(counts(&breaker), (0, 0, 0));

    assert!(fail(anyhow::anyhow!("anything else")).is_err());
    assert_eq!(counts(&breaker), (1, 1, 0));
}
