//! What `http::send` keeps of an error, and what it never sends twice.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::any;
use circuit_runtime::http::{SendError, StatusError, send};
use circuit_runtime::testing::isolate;
use circuit_runtime::{circuit_breaker, with_deadline};
use circuit_tests::*;
use futures_util::stream;

use crate::server::{Server, breaks_off, client, serve};

fn status_error(result: anyhow::Result<reqwest::Response>) -> StatusError {
    match result.unwrap_err().downcast().unwrap() {
        SendError::Status(error) => error,
        error => panic!("{error}"),
    }
}

#[circuit_breaker(name = "cards", protocol = http)]
async fn charge(url: &str) -> anyhow::Result<reqwest::Response> {
    Ok(send(client().post(url)).await?)
}

#[tokio::test]
async fn an_error_keeps_the_headers_and_the_start_of_the_body_and_prints_neither() {
    let declined = async || (StatusCode::PAYMENT_REQUIRED, [("x-why", "funds")], "card declined");
    let endless = async || {
        let chunks = stream::repeat(Answer::Ok("x".repeat(1_000)));
        (StatusCode::BAD_REQUEST, Body::from_stream(chunks))
    };
    let app = Router::new().route("/", any(declined)).route("/endless", any(endless));
    let (_guard, address) = (isolate(), serve(app).await);

    let error = status_error(charge(&format!("http://{address}")).await);
    assert_eq!((error.status().as_u16(), error.body()), (402, &b"card declined"[..]));
    assert_eq!(error.headers()["x-why"], "funds");
    let printed = format!("{error} {error:?}");
    assert!(!printed.contains("funds") && !printed.contains("declined"), "{printed}");

    let error = status_error(charge(&format!("http://{address}/endless")).await);
    assert_eq!(error.body().len(), 64 * 1_024);
    let broken = breaks_off("HTTP/1.1 402 No\r\ncontent-length: 9\r\n\r\nhalf").await.0;
    assert_eq!(status_error(charge(&broken).await).body(), b"half");
    assert_eq!(counts(&named("cards")), (3, 0, 0));
}

#[tokio::test]
async fn a_body_that_stalls_does_not_turn_its_status_into_a_timeout() {
    #[circuit_breaker(name = "checkout", protocol = http, timeout = "800ms")]
    async fn in_a_hurry(url: &str) -> anyhow::Result<reqwest::Response> {
        charge(url).await
    }

    #[circuit_breaker(name = "checkout", protocol = http, timeout = "800ms", first_item_timeout = "9s")]
    async fn streaming(url: &str) -> anyhow::Result<reqwest::Response> {
        charge(url).await
    }

    let (_guard, server) = (isolate(), Server::start().await);
    let url = server.url("stall/402");
    let (unlimited, hurried, streamed, by_a_deadline) = tokio::join!(
        charge(&url),
        in_a_hurry(&url),
        streaming(&url),
        with_deadline(ms(600), in_a_hurry(&url))
    );
    for result in [unlimited, hurried, streamed, by_a_deadline] {
        assert_eq!(status_error(result).body(), b"first");
    }
    assert_eq!(counts(&named("checkout")), (3, 0, 0));
}

#[tokio::test]
async fn the_error_for_a_redirect_describes_the_redirect_and_not_the_page_that_it_led_to() {
    let moved = async |Path(status): Path<u16>| {
        (StatusCode::from_u16(status).unwrap(), [("location", "/")], "moved")
    };
    let page = async || ([("x-page", "maintenance")], "back soon");
    let app = Router::new().route("/", any(page)).route("/{status}", any(moved));
    let (_guard, home) = (isolate(), format!("http://{}/", serve(app).await));

    let followed = status_error(charge(&format!("{home}303")).await);
    assert_eq!((followed.status().as_u16(), followed.body()), (302, &b""[..]));
    assert_eq!(followed.headers().len(), 1);
    assert_eq!(followed.headers()["location"], home);

    let unfollowed = status_error(charge(&format!("{home}307")).await);
    assert_eq!((unfollowed.status().as_u16(), unfollowed.body()), (307, &b"moved"[..]));
    assert_eq!(unfollowed.headers()["location"], "/");
}

#[tokio::test]
async fn a_write_that_is_reported_as_redirected_was_not_carried_out_elsewhere() {
    let lengths = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&lengths);
    let store = async move |method: Method, headers: HeaderMap| {
        if method != Method::GET {
            assert!(!headers.contains_key("transfer-encoding"));
            kept.lock().unwrap().push(headers.get("content-length").cloned());
        }
    };
    let moved = async |Path(status): Path<u16>| {
        (StatusCode::from_u16(status).unwrap(), [("location", "/")])
    };
    let address = serve(Router::new().route("/", any(store)).route("/{status}", any(moved))).await;
    for method in [Method::POST, Method::PUT, Method::DELETE] {
        for body in ["letter", ""] {
            let to = |path: &str| {
                client().request(method.clone(), format!("http://{address}/{path}")).body(body)
            };
            for status in ["301", "302", "307", "308"] {
                assert!(send(to(status)).await.unwrap_err().status().unwrap().is_redirection());
                assert!(lengths.lock().unwrap().is_empty(), "{method} {status} {body:?}");
            }
            send(to("")).await.unwrap();
            to("").send().await.unwrap();
            let sent = std::mem::take(&mut *lengths.lock().unwrap());
            assert_eq!(sent[0], sent[1], "it is framed as reqwest would frame it");
        }
    }
}
