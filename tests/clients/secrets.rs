//! What is logged and shown gives the cause of an error, and none of the secrets in a URL.

use std::error::Error;
use std::io;

use axum::body::{Body, Bytes};
use axum::http::Request;
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, State, admin, circuit_breaker};
use circuit_tests::*;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use reqwest_middleware::ClientBuilder;
use tower::{Layer, ServiceExt};
use tracing::Level;

use crate::server::{Server, client};

const TOKEN: &str = "a-token-of-some-length";

/// The answer of the status page's API to a request with the token.
async fn ask_the_page(method: &str, path: &str) -> String {
    let request = Request::builder().method(method).uri(path);
    let request = request.header("authorization", format!("Bearer {TOKEN}"));
    let page = admin::router_with_controls(TOKEN).unwrap();
    let response = page.oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
    assert_eq!(response.status(), 200);
    String::from_utf8(response.collect().await.unwrap().to_bytes().into()).unwrap()
}

#[tokio::test]
async fn an_opening_gives_the_cause_and_no_secret_of_the_url() {
    #[circuit_breaker(name = "leaky", protocol = http)]
    async fn get(client: &reqwest::Client, url: &str) -> anyhow::Result<reqwest::Response> {
        Ok(circuit_runtime::http::send(client.get(url)).await?)
    }

    let (server, client) = (Server::start().await, client());
    let url = server.closed_url() + "v2/SECRET?key=SECRET";
    for way in ["attribute", "middleware", "layer over reqwest", "layer over hyper"] {
        let (_guard, (log, _listening)) = (isolate(), Log::capture_at(Level::DEBUG, || ()));
        let guard = BreakerMiddleware::new(named("leaky")).no_key();
        let guarded = ClientBuilder::new(client.clone()).with(guard).build();
        let layer = BreakerLayer::http(named("leaky"));
        for _ in 0..21 {
            let request = Request::get(&url).body(Empty::<Bytes>::new()).unwrap();
            let by_reqwest =
                async |_| client.get(&url).send().await.map(axum::http::Response::from);
            let hyper = Client::builder(TokioExecutor::new()).build_http();
            assert!(match way {
                "attribute" => get(&client, &url).await.is_err(),
                "middleware" => guarded.get(&url).send().await.is_err(),
                "layer over hyper" => layer.layer(hyper).oneshot(request).await.is_err(),
                _ => layer.layer(tower::service_fn(by_reqwest)).oneshot(request).await.is_err(),
            });
        }
        for text in [log.lines().concat(), ask_the_page("GET", "/breaker?name=leaky").await] {
            assert!(
                text.contains("Connection refused") && !text.contains("SECRET"),
                "{way}: {text}"
            );
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Link(String, #[source] Option<Box<dyn Error + Send + Sync>>);

/// A URL in which every part that must be hidden is made of `§`, `Z` and signs, so that even a piece of one shows.
fn url_with_secrets(random: &mut fastrand::Rng) -> String {
    let mut secret = |signs: &str| -> String {
        let letters: Vec<char> = "ZZZ§".chars().chain(signs.chars()).collect();
        let length = random.choice([1, 8, 40, 300, 5_000]).unwrap();
        (0..length).map(|_| random.choice(&letters).copied().unwrap()).collect()
    };
    let logins = [
        String::new(),
        format!("{}@", secret("-_%")),
        format!("{}:{}@", secret("-_."), secret("!$&'()*+,;=:@")),
        format!("Z:Z{}@", secret("/?#")),
    ];
    let tails = [
        format!("/{}", secret("/@:()',;.")),
        format!("?{}={}", secret(""), secret("/@:?&\"")),
        format!("/Z Z/Z?{}=Z Z Z&Z={}", secret(""), secret("")),
        format!("/{}?next=http://{}#{}", secret("/"), secret("/"), secret("")),
    ];
    let scheme = random.choice(["https", "redis+sentinel", "jdbc:postgresql"]).unwrap();
    let host = random.choice(["api.example", "db:5432", "[::1]:80", "10.0.0.1"]).unwrap();
    format!("{scheme}://{}{host}{}", random.choice(logins).unwrap(), random.choice(tails).unwrap())
}

fn message_with_urls(random: &mut fastrand::Rng) -> String {
    let mut message = "word ".repeat(random.choice([0, 3, 38, 815]).unwrap());
    for _ in 0..random.usize(0..3) {
        let url = url_with_secrets(random);
        message += &match random.u8(0..6) {
            0 => format!("for url ({url}) "),
            1 => format!("{url:?}, "),
            2 => format!("url={url}\n"),
            3 => format!("{{\"url\":\"{}\"}} ", url.replace('/', r"\/")),
            4 => reqwest::Url::parse(&url).map(|it| format!("{it:?} ")).unwrap_or_default(),
            _ => format!("{url}: "),
        };
    }
    message
}

#[test]
fn no_error_or_chain_of_errors_shows_a_secret_of_a_url_and_each_shows_its_root_cause() {
    macro_rules! failing {
        ($($error:ty: $wrap:expr),*) => {[$({
            #[circuit_breaker(name = "chains", consecutive_failures = 1, fallback = |_| Ok(()))]
            fn fail(error: Link) -> Result<(), $error> {
                Err($wrap(error))
            }
            (|error| assert!(fail(error).is_ok())) as fn(Link)
        }),*]};
    }
    let ways = failing! {
        Link: std::convert::identity,
        anyhow::Error: anyhow::Error::from,
        Box<dyn Error>: Box::from,
        io::Error: io::Error::other,
        String: |it| format!("the root cause of {:#}", anyhow::Error::from(it))
    };
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut error = Link(format!("the root cause {}", message_with_urls(&mut random)), None);
        for _ in 0..random.usize(0..4) {
            error = Link(message_with_urls(&mut random), Some(error.into()));
        }
        let (_guard, (log, _listening)) = (isolate(), Log::capture(|| ()));
        let mut transitions = circuit_runtime::subscribe();
        random.choice(ways).unwrap()(error);
        let shown = named("chains").snapshot().last_error().unwrap().to_owned();
        assert!(shown.chars().count() <= 202, "seed {seed}: {shown}");
        for text in [shown, transitions.try_recv().unwrap().error.unwrap(), log.lines().concat()] {
            assert!(text.contains("the root cause"), "seed {seed}: {text}");
            assert!(!text.contains(['Z', '§']), "seed {seed}: {text}");
        }
    }
}

#[tokio::test]
async fn a_key_that_is_a_url_has_a_breaker_of_its_own_and_shows_no_secret() {
    #[circuit_breaker(name = "hooks", key = url, consecutive_failures = 1)]
    fn post(url: &str) -> Answer {
        Err(Fault::Down)
    }

    let (_guard, (log, _listening)) = (isolate(), Log::capture_at(Level::DEBUG, || ()));
    let long = format!("https://SECRET{}@hooks.example", "x".repeat(300));
    let urls = ["https://hooks.example/SECRET1", "https://hooks.example/SECRET2", &long];
    let mut texts = Vec::new();
    for url in urls {
        assert_eq!(post(url), Err(Fault::Down));
        texts.push(post(url).unwrap_err().to_string());
        let name = named("hooks").for_key(url).key().unwrap().to_owned();
        assert_eq!(named("hooks").for_key(name).state(), State::Open);
    }
    texts.push(ask_the_page("GET", "/breaker?name=hooks").await);
    texts.push(ask_the_page("POST", &format!("/controls/reset?name=hooks&key={}", urls[0])).await);
    assert_eq!(named("hooks").for_key(urls[0]).state(), State::Closed);
    for text in texts.into_iter().chain(log.lines()) {
        assert!(text.contains("https://hooks.example/…") && !text.contains("SECRET"), "{text}");
    }
}

#[test]
fn a_url_with_a_space_or_with_no_scheme_shows_no_secret_as_a_key_or_in_an_error() {
    #[circuit_breaker(name = "loose", key = url, consecutive_failures = 1)]
    fn get(url: &str) -> anyhow::Result<()> {
        Err(anyhow::anyhow!("refused").context(format!("GET {url}")))
    }

    let long = format!("localhost:8080/SECRET{}", "x".repeat(300));
    for url in [
        "http://localhost:8080/search?q=green tea&key=SECRET",
        "localhost:8080/hooks/SECRET?k=SECRET",
        "localhost:8080?k=SECRET",
        &long,
    ] {
        let (_guard, (log, _listening)) = (isolate(), Log::capture(|| ()));
        assert!(get(url).is_err());
        let text = log.lines().concat();
        assert!(text.contains("localhost:8080/…") && text.contains("8080: refused"), "{text}");
        assert!(!text.contains("SECRET") && !text.contains("tea"), "{text}");
    }
}

#[test]
fn a_setting_finds_a_key_by_its_url_and_an_error_in_it_shows_no_secret() {
    let (_guard, url) = (isolate(), "https://hooks.example/SECRET");
    let of_the_key = |options| {
        let all = serde_json::json!({ "breakers": { "hooks": { "keys": { url: options } } } });
        let read = serde_json::from_value(all).map_err(|it| it.to_string())?;
        circuit_runtime::configure(read).map_err(|it| it.to_string())
    };
    of_the_key(serde_json::json!({ "control": "forced_open" })).unwrap();
    assert_eq!(named("hooks").for_key(url).state(), State::ForcedOpen);
    let error = of_the_key(serde_json::json!({ "min_calls": "many" })).unwrap_err();
    assert!(error.contains("hooks.example") && !error.contains("SECRET"), "{error}");
}
