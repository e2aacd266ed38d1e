//! Predicates add to what the protocol says, on the attribute, the middleware, the layer and a policy alike.

use std::io;
use std::time::Duration;

use axum::http::{HeaderMap, Response};
use circuit_runtime::http::StatusError;
use circuit_runtime::layer::{Http, NoKey, Predicates, Retrying, Speaks};
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, Policy, State, circuit_breaker};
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

macro_rules! with_options {
    ($it:expr) => {
        $it.failure_if(|it| it.as_ref().is_ok_and(|it| has_error(it.headers())))
            .retry_after(|it| own_wait(it.as_ref().ok()?.headers()))
            .retries(2)
            .backoff(ms(0))
    };
}

/// A layer with predicates, in a type that a struct's field can have.
type Nameable = BreakerLayer<Predicates<Served, io::Error>, Speaks<Http>, NoKey, Retrying>;

/// Without a `way`, it calls through a policy.
async fn call(way: Option<Way>, provider: &Provider) {
    let breaker = named("added");
    match way {
        Some(Way::Attribute) => drop(body_of(annotated(provider).await)),
        Some(Way::Middleware) => {
            provider.behind_middleware(with_options!(BreakerMiddleware::new(breaker))).await;
        }
        Some(Way::Layer) => {
            let layer = BreakerLayer::http(breaker).ignore::<Served, io::Error>(|_| false);
            let layer: Nameable = with_options!(layer);
            provider.behind_layer(layer).await;
        }
        None => {
            let policy = with_options!(Policy::<Served, io::Error>::builder().http());
            let answer = async || Ok(provider.answer());
            drop(policy.build().unwrap().call(&breaker, answer).await);
        }
    }
}

fn every_way() -> impl Iterator<Item = Option<Way>> {
    WAYS.into_iter().map(Some).chain([None])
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
    for way in every_way() {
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
    for way in every_way() {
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

#[test]
fn a_policy_finds_a_status_inside_an_error() {
    let breaker = build(circuit_runtime::Config::builder());
    let http = Policy::<(), anyhow::Error>::builder().http_errors().build().unwrap();
    for status in [404, 503] {
        let check = || StatusError::check(status.try_into().unwrap(), &HeaderMap::new());
        assert!(http.call_blocking(&breaker, || Ok(check()?)).is_err());
    }
    assert_eq!(counts(&breaker), (2, 1, 0));

    let grpc = Policy::<(), _>::builder().grpc().build().unwrap();
    for code in [tonic::Code::NotFound, tonic::Code::Unavailable] {
        assert!(grpc.call_blocking(&breaker, || Err(tonic::Status::new(code, ""))).is_err());
    }
    assert_eq!(counts(&breaker), (4, 2, 0));
}
