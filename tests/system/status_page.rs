//! Serves the status page and `/metrics` over a number of breakers in assorted states.
//!
//! Prints the page's address. The token is `test-token`.

use axum::routing::get;
use circuit_runtime::{Breaker, Config, admin, register};
use circuit_tests::{fail, secs, succeed, trip};
use metrics_exporter_prometheus::PrometheusBuilder;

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
    register(name, Config::builder().open_for(secs(600)).build().unwrap()).unwrap()
}

#[tokio::main]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let count: usize = arguments.next().unwrap().parse().unwrap();
    let router = admin::router_with_controls("test-token").unwrap();
    let exporter = PrometheusBuilder::new().install_recorder().unwrap();

    succeed(&breaker("search"), 100);
    succeed(&breaker("payments"), 8);
    trip(&breaker("payments"));
    let tenants: Breaker = breaker(&arguments.next().unwrap_or("webhooks".to_owned()));
    (0..40).for_each(|number| succeed(&tenants.for_key(format_args!("tenant-{number:02}")), 5));
    let open_key: Breaker = tenants.for_key(arguments.next().unwrap_or("tenant-07".to_owned()));
    trip(&open_key);

    for number in 3..count {
        let (service, region) = (SERVICES[number % 12], REGIONS[number / 12 % 5]);
        let next: Breaker = breaker(&format!("{service}-{region}-{}", number / 60 + 1));
        succeed(&next, 90);
        match number {
            20 => next.force_open(),
            31 => next.bypass(),
            _ if number % 17 == 0 => fail(&next, 1 + number as u32 % 10),
            _ => {}
        }
    }

    // A refusal at each scrape stands for the traffic that still wants the open key.
    let metrics = move || async move {
        drop(open_key.try_acquire());
        exporter.render()
    };
    let app = axum::Router::new().nest("/ops/circuit", router).route("/metrics", get(metrics));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}/ops/circuit", listener.local_addr().unwrap());
    axum::serve(listener, app).await.unwrap();
}
