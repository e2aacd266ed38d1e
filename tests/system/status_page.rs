//! Serves the status page over a number of breakers in assorted states, and `/metrics` over three.
//!
//!     status_page COUNT [KEYED_NAME [OPEN_KEY]]
//!
//! Prints the page's address. The token is `test-token`. The same breakers are at `/counts` and
//! `/public` without controls. `PORT` picks the port, and `POST /fault/FAULT` plays a bad proxy.
//! With `FLEET` set to a store's URL, it joins a fleet. With `RATE` set, it shares that many calls a second
//! with the fleet, and has a partial failure and a batch.

use std::sync::Mutex;

use axum::Router;
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use circuit_runtime::{Breaker, Config, admin, circuit_breaker, configure, register};
use circuit_tests::{Answer, fail, ms, named, secs, settings, succeed, trip};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::json;
use tokio::time::sleep;

/// `late`, `lost`, or the endpoint that is to answer 502.
static FAULT: Mutex<String> = Mutex::new(String::new());

const SERVICES: [&str; 12] = [
    "accounts",
    "billing",
    "carts",
    "catalogue",
    "geocoder",
    "inventory",
    "ledger",
    "loyalty",
    "reviews",
    "routing",
    "sessions",
    "shipping",
];
const REGIONS: [&str; 5] = ["asia", "eu-north", "eu-west", "us-east", "us-west"];

fn breaker(name: &str) -> Breaker {
    register(name, Config::builder().failure_rate(50.0).open_for(secs(600)).build().unwrap())
        .unwrap()
}

struct Orders;

impl Orders {
    #[circuit_breaker(name = "payments", failure_rate = 50, open_for = "10m", timeout = "1s", retries = 2, fallback = |_| Ok(()))]
    async fn quote(&self) -> Answer {
        Ok(())
    }

    #[circuit_breaker(name = "payments", timeout = "5s")]
    async fn charge(&self) -> Answer {
        Ok(())
    }
}

/// Never called, so its conflict is found only by those who look for it.
#[circuit_breaker(name = "search", slow_call_rate = 60)]
fn _search() -> Answer {
    Ok(())
}

/// Five breakers whose trouble a state alone does not show.
async fn subtle_trouble() {
    let hosts = breaker("hosts");
    for host in ["a.example", "b.example"].map(|host| hosts.for_key(host)) {
        succeed(&host, 55);
        fail(&host, 45);
    }

    let reports = Config::builder().slow_call(ms(200)).adaptive(false).build().unwrap();
    let reports = register("reports", reports).unwrap();
    succeed(&reports, 55);
    let slow_calls = [(); 45].map(|()| reports.try_acquire().unwrap());
    sleep(ms(250)).await;
    slow_calls.into_iter().for_each(|call| call.success());

    let brief = || {
        Config::builder().failure_rate(50.0).open_for(ms(20)).max_open_for(ms(20)).build().unwrap()
    };
    let (mail, tax) = (register("mail", brief()).unwrap(), register("tax", brief()).unwrap());
    for _ in 0..2 {
        trip(&mail);
        sleep(ms(50)).await;
        succeed(&mail, 3);
    }
    let shadow = breaker("maps");
    shadow.observe_only();
    fail(&shadow, 40);

    // The trials of `tax` fail for ever, and the ramp of `mail` stays full.
    trip(&tax);
    tokio::spawn(async move {
        loop {
            trip(&tax);
            let places = [(); 4].map(|()| mail.try_acquire());
            places.into_iter().flatten().for_each(|place| place.ignore());
            sleep(ms(30)).await;
        }
    });
}

#[circuit_breaker(name = "items")]
fn item(number: u32) -> std::io::Result<()> {
    if number.is_multiple_of(5) {
        Ok(())
    } else {
        Err(std::io::Error::other("no <b>such</b> item"))
    }
}

/// Keeps calling a shared rate, a breaker through which most calls fail, and one with a batch.
fn busy_breakers(calls: u32) {
    let shared =
        Config::builder().rate_limit(calls, secs(1)).rate_scope(circuit_runtime::RateScope::Fleet);
    let (partner, ledger) =
        (register("partner", shared.build().unwrap()).unwrap(), breaker("ledger"));
    tokio::spawn(async move {
        for number in 0.. {
            partner.try_acquire().into_iter().for_each(|permit| permit.success());
            let _ = item(number);
            succeed(&ledger, 1);
            let batch =
                circuit_runtime::low_priority(async { [(); 200].map(|()| ledger.try_acquire()) })
                    .await;
            sleep(ms(10)).await;
            batch.into_iter().flatten().for_each(|permit| permit.success());
        }
    });
}

async fn bad_proxy(request: Request, next: Next) -> Response {
    let (fault, path) = (FAULT.lock().unwrap().clone(), request.uri().path().to_owned());
    let response = next.run(request).await;
    if fault == "late" && path.contains("/controls/") {
        sleep(secs(6)).await;
    }
    let endpoint = path.strip_prefix("/ops/circuit/").filter(|it| !it.is_empty());
    if fault == "lost" && path.contains("/controls/") || endpoint == Some(&fault) {
        return (StatusCode::BAD_GATEWAY, "<h1>Bad Gateway</h1>").into_response();
    }
    response
}

async fn reload(Path(name): Path<String>) -> String {
    let new = settings(json!({ "breakers": { name: { "failure_rate": 25 } } }));
    format!("{:?}", configure(new))
}

#[tokio::main]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let count: usize = arguments.next().unwrap().parse().unwrap();
    let app = Router::new()
        .nest_service("/ops/circuit", admin::router_with_controls("test-token").unwrap())
        .nest("/counts", admin::router())
        .nest("/public", admin::router_with_public_details());
    // A debug build takes seconds to register the series of hundreds of breakers.
    let exporter = (count <= 3).then(|| PrometheusBuilder::new().install_recorder().unwrap());
    // The routers take their first sample before there are any calls.
    sleep(ms(100)).await;

    succeed(&named("search"), 100);
    for _ in 0..4 {
        assert_eq!([Orders.quote().await, Orders.charge().await], [Ok(()), Ok(())]);
    }
    trip(&named("payments"));
    let tenants = breaker(&arguments.next().unwrap_or("webhooks".to_owned()));
    (0..40).for_each(|number| succeed(&tenants.for_key(format_args!("tenant-{number:02}")), 5));
    let open_key = tenants.for_key(arguments.next().unwrap_or("tenant-07".to_owned()));
    trip(&open_key);

    if count > 3 {
        subtle_trouble().await;
    }
    for number in circuit_runtime::breakers().len()..count {
        let (service, region) = (SERVICES[number % 12], REGIONS[number / 12 % 5]);
        let next = breaker(&format!("{service}-{region}-{}", number / 60 + 1));
        succeed(&next, if number % 17 == 0 { 90 } else { 1 });
        match number {
            20 => next.force_open(),
            31 => next.bypass(),
            _ if number % 17 == 0 => fail(&next, 1 + number as u32 % 10),
            _ => {}
        }
    }

    if let Ok(calls) = std::env::var("RATE") {
        busy_breakers(calls.parse().unwrap());
    }
    let _fleet = match std::env::var("FLEET") {
        Ok(url) => Some(circuit_runtime::fleet::join(url, "shop").await.unwrap()),
        Err(_) => None,
    };

    // A refusal at each scrape stands for the traffic that still wants the open key.
    let metrics = move || async move {
        drop(open_key.try_acquire());
        exporter.map(|it| it.render()).unwrap_or_default()
    };
    let app = app
        .route("/metrics", get(metrics))
        .route("/fault/{fault}", post(async |Path(it): Path<String>| *FAULT.lock().unwrap() = it))
        .route("/reload/{name}", post(reload))
        .layer(from_fn(bad_proxy));
    let port = std::env::var("PORT").unwrap_or("0".to_owned());
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
    println!("http://{}/ops/circuit", listener.local_addr().unwrap());
    axum::serve(listener, app).await.unwrap();
}
