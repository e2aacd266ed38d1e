//! A service with live traffic, whose breakers guard real requests to a server of its own.
//!
//! Prints the status page's address; the token is `test-token`. The same breakers are at `/counts`
//! and `/public` without controls. `POST /down/WHAT` and `/up/WHAT` break and mend `payments`,
//! `stock` or a tenant, and `GET /paid` gives the payments that were made and that fell back.
//! `POST /throttle` pauses a key of `uploads`, and `POST /start/TROUBLE` begins other trouble.
//! `FLEET` is a store's URL, and `EXTRA` names one more breaker.

use std::collections::BTreeSet;
use std::env;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use circuit_runtime::{Config, Policy, admin, circuit_breaker, fleet, register};
use circuit_tests::{Answer, Fault, ms, named, secs, succeed, trip};
use tokio::net::TcpListener;

static DOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static ORIGIN: OnceLock<String> = OnceLock::new();
static PAID: [AtomicU32; 2] = [AtomicU32::new(0), AtomicU32::new(0)];

async fn request(what: &str) -> Answer {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().build().unwrap());
    let response = CLIENT.get(format!("{}/serve/{what}", ORIGIN.wait())).send().await;
    response.and_then(|it| it.error_for_status()).map(drop).map_err(|_| Fault::Down)
}

/// Says whether it fell back.
#[circuit_breaker(name = "payments", window = 20, failure_rate = 80, fallback = |_| Ok(true))]
async fn pay() -> Answer<bool> {
    request("payments").await.map(|()| false)
}

#[circuit_breaker(name = "stock", window = 20)]
async fn reserve() -> Answer {
    request("stock").await
}

#[circuit_breaker(name = "tenants", window = 20, key = tenant)]
async fn notify(tenant: &str) -> Answer {
    request(tenant).await
}

/// Its server always asks for a minute's wait.
#[circuit_breaker(name = "uploads", key = bucket, retry_after = |_| Some(secs(60)), wait_while_open = "1h")]
async fn upload(bucket: &str) -> Answer {
    request(bucket).await
}

/// Leaves three calls waiting for the pause to end.
async fn throttle() {
    DOWN.lock().unwrap().insert("photos".to_owned());
    while named("uploads").for_key("photos").snapshot().paused_for.is_none() {
        upload("photos").await.unwrap_err();
    }
    (0..3).for_each(|_| drop(tokio::spawn(upload("photos"))));
}

/// Three calls in four fail, with an error that has markup and a secret in it.
#[circuit_breaker(name = "items", fallback = |_| Ok(()))]
async fn item(nth: u32) -> std::io::Result<()> {
    let error = || std::io::Error::other("<b>no</b> item at https://stock.example/SECRET");
    nth.is_multiple_of(4).then_some(()).ok_or_else(error)
}

/// Begins trouble on this replica alone. Only `items` is a breaker of the others too.
async fn start(Path(trouble): Path<String>) {
    let limited = |calls, period| Config::builder().rate_limit(calls, period);
    match trouble.as_str() {
        "items" => drop(tokio::spawn(async {
            for nth in 0.. {
                item(nth).await.unwrap();
                tokio::time::sleep(ms(5)).await;
            }
        })),
        "policy" => drop(tokio::spawn(async move {
            let partner = register("partner", limited(10, secs(1)).build().unwrap()).unwrap();
            let policy = Policy::builder().build().unwrap();
            loop {
                let _ = policy.call(&partner, || request("partner")).await;
                tokio::time::sleep(ms(20)).await;
            }
        })),
        "permit" => _ = trip(&register("mail", Config::default()).unwrap()),
        "keys" => {
            let config = limited(20, secs(3_600)).open_for(secs(3_600)).build().unwrap();
            let hooks = register("hooks", config).unwrap();
            let key = move |kind: &str, nth| hooks.for_key(format_args!("{kind}-{nth}.example"));
            for nth in 0..150 {
                trip(&key("dead", nth));
                succeed(&key("eager", nth), 20);
            }
            tokio::spawn(async move {
                loop {
                    (0..150).for_each(|nth| drop(key("eager", nth).try_acquire()));
                    tokio::time::sleep(secs(1)).await;
                }
            });
        }
        "many" => {
            for nth in 0..300 {
                register(format!("service-{nth}"), Config::default()).unwrap();
            }
        }
        other => panic!("there is no trouble {other}"),
    }
}

async fn traffic() {
    loop {
        let (fell_back, ..) = tokio::join!(pay(), reserve(), notify("acme"), notify("globex"));
        PAID[usize::from(fell_back.unwrap())].fetch_add(1, Relaxed);
        tokio::time::sleep(ms(40)).await;
    }
}

async fn serve(Path(what): Path<String>) -> StatusCode {
    if DOWN.lock().unwrap().contains(&what) {
        StatusCode::INTERNAL_SERVER_ERROR
    } else {
        StatusCode::OK
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let app = Router::new()
        .nest_service("/ops/circuit", admin::router_with_controls("test-token").unwrap())
        .nest("/counts", admin::router())
        .nest("/public", admin::router_with_public_details())
        .route("/serve/{what}", get(serve))
        .route(
            "/down/{what}",
            post(async |Path(it): Path<String>| _ = DOWN.lock().unwrap().insert(it)),
        )
        .route(
            "/up/{what}",
            post(async |Path(it): Path<String>| _ = DOWN.lock().unwrap().remove(&it)),
        )
        .route("/throttle", post(throttle))
        .route("/start/{trouble}", post(start))
        .route("/paid", get(async || format!("{PAID:?}")));
    if let Ok(name) = env::var("EXTRA") {
        register(name, Config::default()).unwrap();
    }
    if let Ok(url) = env::var("FLEET") {
        fleet::join(url, "shop").await.unwrap();
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = ORIGIN.get_or_init(|| format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(traffic());
    println!("{origin}/ops/circuit");
    axum::serve(listener, app).await.unwrap();
}
