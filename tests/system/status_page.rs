//! Serves the status page over a number of breakers in assorted states, for the browser test.
//!
//! Prints the page's address. The token is `test-token`.

use circuit_runtime::{Breaker, Config, admin, register};
use circuit_tests::{fail, secs, succeed, trip};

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

    succeed(&breaker("search"), 100);
    succeed(&breaker("payments"), 8);
    trip(&breaker("payments"));
    let tenants: Breaker = breaker(&arguments.next().unwrap_or("webhooks".to_owned()));
    (0..40).for_each(|number| succeed(&tenants.for_key(format_args!("tenant-{number:02}")), 5));
    trip(&tenants.for_key(arguments.next().unwrap_or("tenant-07".to_owned())));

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

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}/ops/circuit", listener.local_addr().unwrap());
    axum::serve(listener, axum::Router::new().nest("/ops/circuit", router)).await.unwrap();
}
