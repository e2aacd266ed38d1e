//! `BreakerMiddleware`.

use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, Method};
use circuit_runtime::{Breaker, BreakerMiddleware, CircuitError, CircuitErrorKind, Config, State};
use circuit_tests::*;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error};

use crate::server::{Server, client};

fn guard(
    breaker: &Breaker,
    options: impl FnOnce(BreakerMiddleware) -> BreakerMiddleware,
) -> ClientWithMiddleware {
    ClientBuilder::new(client())
        .with(options(BreakerMiddleware::new(breaker.clone()).no_key()))
        .build()
}

fn refusal(answer: Result<reqwest::Response, Error>) -> CircuitErrorKind {
    let Err(Error::Middleware(error)) = answer else { panic!("not refused: {answer:?}") };
    error.downcast::<CircuitError>().unwrap().kind()
}

#[tokio::test]
async fn a_refusal_is_found_inside_whatever_wraps_the_middlewares_error() {
    let (server, breaker) = (Server::start().await, build(classic()));
    breaker.force_open();
    let refused = guard(&breaker, |it| it).get(server.url("status/200")).send().await.unwrap_err();
    let wrapped = anyhow::Error::from(std::io::Error::other(refused)).context("asking a partner");
    let found = CircuitError::find(wrapped.as_ref());
    assert_eq!(found.map(CircuitError::kind), Some(CircuitErrorKind::Open));

    let malformed = guard(&breaker, |it| it).get("no URL").send().await.unwrap_err();
    assert_eq!(CircuitError::find(&malformed), None);
}

#[tokio::test]
async fn one_line_gives_each_host_a_breaker_whose_key_holds_no_secret() {
    let (sick, well, breaker) = (Server::start().await, Server::start().await, build(classic()));
    let client = ClientBuilder::new(client()).with(BreakerMiddleware::new(breaker.clone())).build();
    let url = format!("http://user:secret@{}/status/503?token=secret", sick.address);
    for _ in 0..20 {
        assert_eq!(client.get(&url).send().await.unwrap().status(), 503);
    }
    assert_eq!((refusal(client.get(&url).send().await), sick.hits()), (CircuitErrorKind::Open, 20));
    let response = client.get(well.url("status/200")).send().await.unwrap();
    assert_eq!(
        (response.url().to_string(), response.content_length()),
        (well.url("status/200"), Some(4))
    );
    assert_eq!(response.text().await.unwrap(), "text");
    let mut expected = [sick.address.to_string(), well.address.to_string()];
    expected.sort();
    assert_eq!(breaker.keys().iter().map(|key| key.key().unwrap()).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn only_statuses_that_blame_the_server_are_failures_whether_or_not_the_body_is_read() {
    let server = Server::start().await;
    for (status, failed) in
        [(200, 0), (204, 0), (400, 0), (404, 0), (408, 1), (429, 1), (500, 1), (503, 1)]
    {
        let breaker = build(Config::builder());
        drop(guard(&breaker, |it| it).get(server.url(&format!("status/{status}"))).send().await);
        assert_eq!(counts(&breaker), (1, failed, 0), "{status}");
    }
}

#[tokio::test]
async fn only_requests_that_are_safe_to_repeat_are_repeated() {
    let (server, breaker) = (Server::start().await, build(Config::builder().retry_budget(None)));
    let client = guard(&breaker, |it| it.retries(2).backoff(ms(0)).retry_if(|_| true));
    let request = |method| client.request(method, server.url("status/503"));
    let once = || reqwest::Body::wrap_stream(futures_util::stream::iter([Answer::Ok("once")]));
    for (request, hits) in [
        (request(Method::GET), 3),
        (request(Method::PUT).body("again"), 3),
        (request(Method::POST).header("Idempotency-Key", "7"), 3),
        (request(Method::POST), 1),
        (request(Method::PATCH), 1),
        (request(Method::PUT).body(once()), 1),
    ] {
        assert_eq!((request.send().await.unwrap().status().as_u16(), server.hits()), (503, hits));
    }
}

#[tokio::test]
async fn neither_a_timeout_nor_a_long_retry_after_is_followed_by_a_retry() {
    let (server, breaker) = (Server::start().await, build(Config::builder()));
    let client = guard(&breaker, |it| it.retries(2).backoff(ms(0)));
    for (path, hits) in [("busy/300", 1), ("busy/0", 3), ("busy/soon", 3)] {
        assert_eq!(
            (client.get(server.url(path)).send().await.unwrap().status().as_u16(), server.hits()),
            (429, hits)
        );
    }
    let exporter = Exporter::default();
    let _listening = exporter.listen();
    assert!(client.get(server.url("hang")).timeout(ms(20)).send().await.unwrap_err().is_timeout());
    let timed = guard(&breaker, |it| it.retries(2).timeout(ms(20)));
    assert_eq!(refusal(timed.get(server.url("hang")).send().await), CircuitErrorKind::TimedOut);
    assert_eq!(exporter.page("test").non_zero("retries_skipped_total"), ["timed_out=2"]);
}

#[test]
fn retry_after_is_in_seconds_or_a_date_on_the_servers_clock() {
    let read = |headers: &[(&'static str, String)]| {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        circuit_runtime::http::retry_after(&headers.collect::<HeaderMap>())
    };
    let date = |seconds| httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + secs(seconds));
    assert_eq!(read(&[("retry-after", " 30".into())]), Some(secs(30)));
    assert_eq!(read(&[("retry-after", "9".repeat(30))]), Some(Duration::MAX));
    assert_eq!(read(&[("retry-after", "1.5".into())]), Some(ms(1_500)));
    assert_eq!(
        read(&[("retry-after", "1".into()), ("retry-after-ms", "250".into())]),
        Some(ms(250))
    );
    for malformed in ["-1", "NaN", "inf", "1e9", "", ".", "1,5"] {
        assert_eq!(
            read(&[("retry-after", malformed.into()), ("retry-after-ms", malformed.into())]),
            None
        );
    }
    assert_eq!(read(&[("retry-after", date(1_045)), ("date", date(1_000))]), Some(secs(45)));
    assert_eq!(read(&[("retry-after", date(1_045))]), Some(Duration::ZERO));
    assert_eq!([read(&[("retry-after", "-1".into())]), read(&[])], [None, None]);
}

#[tokio::test]
async fn a_body_holds_its_slot_and_fails_if_it_stalls_or_breaks() {
    let (server, breaker) = (Server::start().await, build(Config::builder().max_concurrent(1)));
    let client = guard(&breaker, |it| it.idle_timeout(ms(30)));
    let stalled = client.get(server.url("stall")).send().await.unwrap();
    assert_eq!(refusal(client.get(server.url("status/200")).send().await), CircuitErrorKind::Full);
    assert!(stalled.text().await.is_err());
    assert_eq!(counts(&breaker), (1, 1, 0));
    let broken = guard(&breaker, |it| it).get(server.url("reset")).send().await.unwrap();
    assert!(broken.text().await.is_err());
    assert_eq!(counts(&breaker), (2, 2, 0));
    drop(client.get(server.url("stall")).send().await.unwrap());
    assert_eq!(counts(&breaker), (3, 2, 0), "a reader that leaves has been served");
    succeed(&breaker, 1);
}

#[tokio::test]
async fn reqwests_own_retries_are_part_of_one_attempt() {
    let (server, breaker) = (Server::start().await, build(Config::builder()));
    let eager = reqwest::retry::for_host("127.0.0.1").no_budget().max_retries_per_request(2);
    let inner = reqwest::Client::builder().no_proxy().retry(eager.classify_fn(|it| it.retryable()));
    let client = ClientBuilder::new(inner.build().unwrap())
        .with(BreakerMiddleware::new(breaker.clone()).no_key());
    client.build().get(server.url("status/503")).send().await.unwrap();
    assert_eq!((server.hits(), counts(&breaker)), (3, (1, 1, 0)));
}

#[tokio::test]
async fn a_key_a_classifier_and_a_fallback_can_be_given() {
    let (server, breaker) = (Server::start().await, build(classic().consecutive_failures(1)));
    let client = guard(&breaker, |it| {
        it.key(|request| request.method().clone())
            .failure_if(|answer| answer.as_ref().is_ok_and(|it| it.status() == 404))
            .fallback(|url, _| Ok(axum::http::Response::new(url.path().to_owned()).into()))
    });
    assert_eq!(
        client.get(server.url("status/404")).send().await.unwrap().text().await.unwrap(),
        "/status/404"
    );
    assert_eq!(breaker.for_key("GET").state(), State::Open);
}

#[tokio::test]
async fn every_builder_gives_the_same_error_and_an_unchecked_one_leaves_the_option_out() {
    let (server, breaker) = (Server::start().await, build(Config::builder()));
    macro_rules! spoil {
        ($builder:expr) => {
            $builder.timeout(ms(0)).retries(1).backoff(secs(2)).max_backoff(secs(1))
        };
    }
    let errors = [
        spoil!(circuit_runtime::Policy::<(), ()>::builder()).build().unwrap_err(),
        spoil!(circuit_runtime::BreakerLayer::new(breaker.clone())).build().unwrap_err(),
        spoil!(BreakerMiddleware::new(breaker.clone())).build().unwrap_err(),
    ]
    .map(|it| it.to_string());
    assert!(errors.iter().all(|it| *it == errors[0]), "{errors:?}");
    assert!(errors[0].contains("timeout = 0ns") && errors[0].contains("max_backoff is shorter"));

    let (client, (log, _listening)) = (guard(&breaker, |it| spoil!(it)), Log::capture(|| ()));
    for _ in 0..2 {
        assert_eq!(client.get(server.url("status/200")).send().await.unwrap().status(), 200);
    }
    assert!(
        matches!(&log.lines()[..], [line] if line.contains("was not applied")),
        "{:?}",
        log.lines()
    );
}

#[tokio::test(start_paused = true)]
async fn requests_that_get_no_answer_are_a_hang() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let breaker = used_to(20).await;
    let (client, url) =
        (guard(&breaker, |it| it), format!("http://{}/", silent.local_addr().unwrap()));
    let _hung = [(); 20].map(|()| start(client.get(&url).send()));
    tokio::time::advance(ms(1_001)).await;
    assert!(finds_a_hang(&breaker).await);
    assert_eq!(refusal(client.get(&url).send().await), CircuitErrorKind::Open);
}
