//! `protocol = http`.

use std::error::Error;
use std::io;

use circuit_runtime::http::{StatusError, error_for_status};
use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitError, circuit_breaker};
use circuit_tests::*;

use crate::server::{Server, client};

#[derive(Debug, thiserror::Error)]
enum Transparent {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Status(#[from] StatusError),
    #[error(transparent)]
    Circuit(#[from] CircuitError),
}

#[derive(Debug, thiserror::Error)]
enum Worded {
    #[error("the catalogue failed")]
    Http(#[from] reqwest::Error),
    #[error("the breaker stepped in")]
    Circuit(#[from] CircuitError),
}

macro_rules! fetchers {
    ($($name:ident: $error:ty, $wrap:expr;)*) => {$(
        #[circuit_breaker(name = "web", protocol = http, retries = 1, backoff = "0s")]
        async fn $name(url: &str) -> Result<(), $error> {
            let response = client().get(url).timeout(ms(if url.ends_with("hang") { 20 } else { 60_000 })).send().await;
            response.and_then(reqwest::Response::error_for_status).map(drop).map_err($wrap)
        }
    )*};
}

fetchers! {
    with_anyhow: anyhow::Error, |error| anyhow::Error::from(error).context("while fetching");
    transparent: Transparent, Into::into;
    worded: Worded, Into::into;
    boxed: Box<dyn Error>, Into::into;
    in_io: io::Error, io::Error::other;
}

#[tokio::test]
async fn reqwests_errors_are_read_through_any_wrapper() {
    let server = Server::start().await;
    for (url, expected) in [
        (server.url("status/404"), ((5, 0, 0), 0.0)),
        (server.url("status/503"), ((5, 5, 0), 5.0)),
        (server.closed_url(), ((5, 5, 0), 5.0)),
        (server.url("hang"), ((5, 5, 0), 0.0)),
        ("not a URL".to_owned(), ((0, 0, 0), 0.0)),
    ] {
        let (_guard, exporter) = (isolate(), Exporter::default());
        let _listening = exporter.listen();
        assert!(with_anyhow(&url).await.is_err() && transparent(&url).await.is_err());
        assert!(
            worded(&url).await.is_err() && boxed(&url).await.is_err() && in_io(&url).await.is_err()
        );
        assert_eq!(
            (counts(&named("web")), exporter.page("web").value("retries_total")),
            expected,
            "{url}"
        );
    }
}

#[tokio::test]
async fn a_stale_cache_is_not_used_for_a_404_and_keeps_to_retry_after() {
    #[circuit_breaker(name = "web", protocol = "http", retries = 2, backoff = "0s", fallback = |_| Ok("stale".into()))]
    async fn page(url: &str) -> Result<String, Transparent> {
        Ok(error_for_status(client().get(url).send().await?)?.text().await?)
    }

    let (_guard, server) = (isolate(), Server::start().await);
    for _ in 0..20 {
        assert!(
            matches!(page(&server.url("status/404")).await, Err(Transparent::Status(it)) if it.status() == 404)
        );
    }
    assert_eq!((server.hits(), counts(&named("web"))), (20, (20, 0, 0)));
    assert_eq!(
        (page(&server.url("busy/300")).await.unwrap().as_str(), server.hits()),
        ("stale", 1)
    );
    assert_eq!((page(&server.url("busy/0")).await.unwrap().as_str(), server.hits()), ("stale", 3));
}

#[tokio::test]
async fn a_returned_response_is_judged_by_its_status_and_then_by_its_body() {
    #[circuit_breaker(name = "web", protocol = http, idle_timeout = "30ms", retries = 1)]
    async fn get(url: String) -> anyhow::Result<reqwest::Response> {
        Ok(client().get(url).send().await?)
    }

    let (_guard, server) = (isolate(), Server::start().await);
    let response = tokio::spawn(get(server.url("busy/300"))).await.unwrap().unwrap();
    assert_eq!((response.status().as_u16(), server.hits()), (429, 1));
    for (path, failed) in [("status/200", 1), ("stall", 2), ("reset", 3)] {
        let _ = get(server.url(path)).await.unwrap().text().await;
        assert_eq!(counts(&named("web")).1, failed, "{path}");
    }
    assert_eq!(counts(&named("web")).0, 4);
}

#[test]
fn a_plain_response_and_types_that_nothing_is_known_about_work_too() {
    #[circuit_breaker(name = "web", protocol = http)]
    fn plain(status: u16) -> Answer<axum::http::Response<()>> {
        Ok(axum::http::Response::builder().status(status).body(()).unwrap())
    }

    #[circuit_breaker(name = "web", protocol = http, fallback = |_| Ok(0))]
    fn unknown<E>(result: Result<u8, E>) -> Result<u8, E> {
        result
    }

    let _guard = isolate();
    assert!(plain(404).is_ok() && plain(502).is_ok());
    assert_eq!([unknown(Ok(1)), unknown(Err(()))], [Ok(1), Ok(0)]);
    assert_eq!(counts(&named("web")), (4, 2, 0));
}

#[tokio::test]
async fn send_takes_a_redirect_for_a_failure_whether_or_not_the_client_follows_it() {
    use circuit_runtime::http::{SendError, send};

    #[derive(Debug, thiserror::Error)]
    enum Wrapped {
        #[error(transparent)]
        Send(#[from] SendError),
        #[error(transparent)]
        Circuit(#[from] circuit_runtime::CircuitError),
    }

    #[circuit_breaker(name = "sent", protocol = http, retries = 1)]
    async fn post(client: &reqwest::Client, url: &str) -> Result<reqwest::Response, Wrapped> {
        Ok(send(client.post(url)).await?)
    }

    let server = Server::start().await;
    let stays = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let (follows, stays) = (client(), stays.build().unwrap());
    for (client, path, expected) in [
        (&follows, "status/200?a=b c#part", (None, 0, 1)),
        (&follows, "status/304", (None, 0, 1)),
        (&follows, "status/404", (Some(404), 0, 1)),
        (&follows, "status/503", (Some(503), 1, 2)),
        (&follows, "moved", (Some(302), 1, 2)),
        (&stays, "moved", (Some(303), 1, 1)),
    ] {
        let _guard = circuit_runtime::testing::isolate();
        let status = post(client, &server.url(path).replace("://", "://user:word@"))
            .await
            .err()
            .map(|error| {
                let Wrapped::Send(error) = error else { panic!("{error}") };
                error.status().unwrap().as_u16()
            });
        assert_eq!((status, counts(&named("sent")).1, server.hits()), expected, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handlers_status_code_says_503_or_504_and_its_text_names_nothing() {
    use axum::http::StatusCode;

    #[circuit_breaker(name = "secret", timeout = "1s")]
    async fn alone() -> Result<(), StatusCode> {
        std::future::pending().await
    }

    #[circuit_breaker(name = "secret", key = tenant)]
    async fn paired(tenant: &str) -> Result<(), (StatusCode, String)> {
        Ok(())
    }

    #[circuit_breaker(name = "secret")]
    async fn borrowed() -> Result<(), (StatusCode, &'static str)> {
        Ok(())
    }

    let (_guard, unavailable) = (isolate(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(alone().await, Err(StatusCode::GATEWAY_TIMEOUT));
    named("secret").force_open();
    assert_eq!(alone().await, Err(unavailable));
    assert_eq!(paired("acme").await, Err((unavailable, "try again later".into())));
    assert_eq!(borrowed().await, Err((unavailable, "try again later")));
}

#[tokio::test(start_paused = true)]
async fn a_body_may_be_silent_for_as_long_as_a_timeout_that_is_an_expression() {
    use futures_util::{StreamExt, stream};

    #[circuit_breaker(name = "silent", protocol = http, timeout = ms(millis))]
    async fn open(millis: u64) -> anyhow::Result<reqwest::Response> {
        Ok(crate::ways::event_stream(stream::pending().boxed()).into())
    }

    let _guard = isolate();
    let (body, took) = timed(open(70).await.unwrap().bytes()).await;
    assert_eq!((body.unwrap_err().is_timeout(), took), (true, ms(70)));
}
