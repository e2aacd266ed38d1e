//! Serves `/metrics` for a service with the troubles that leave its breakers closed: a ramp that
//! never ends, a partial failure, a spent retry budget, a limit that refuses calls, refused settings
//! and conflicting options.
//!
//! Prints the address.

use std::thread;

use axum::routing::get;
use circuit_runtime::{Breaker, Config, Permit, State, circuit_breaker, configure, register};
use circuit_tests::{Answer, Fault, fail, ms, named, settings, succeed};
use metrics_exporter_prometheus::PrometheusBuilder;

#[circuit_breaker(name = "retried", retries = 1, backoff = "1ms")]
fn retried(is_bad: bool) -> Answer {
    if is_bad { Err(Fault::Down) } else { Ok(()) }
}

#[circuit_breaker(name = "disputed", slow_call_rate = 60)]
#[allow(dead_code)]
fn disputed() -> Answer {
    Ok(())
}

/// A breaker ramps after its second outage in a row.
fn ramping() -> Breaker {
    let breaker =
        register("ramping", Config::builder().failure_rate(50.0).open_for(ms(1)).build().unwrap())
            .unwrap();
    for _ in 0..2 {
        while breaker.state() == State::Closed {
            breaker.try_acquire().unwrap().failure();
        }
        while breaker.state() == State::Open {
            thread::yield_now();
        }
        succeed(&breaker, 1);
    }
    breaker
}

#[tokio::main]
async fn main() {
    let exporter = PrometheusBuilder::new().install_recorder().unwrap();
    circuit_runtime::init().unwrap_err();
    let misspelt = serde_json::json!({ "breakers": { "retired": { "failure_rate": 40 } } });
    configure(settings(misspelt)).unwrap_err();
    named("retried").observe_only();
    let ramping = ramping();
    let partial = register("partial", Config::default()).unwrap();
    let limited = Config::builder().rate_limit(10, ms(1_000)).build().unwrap();
    let limited = register("limited", limited).unwrap();
    thread::spawn(move || {
        loop {
            // Two calls of each round are served, as under a quota.
            let mut calls: Vec<Permit> =
                (0..8).filter_map(|_| ramping.try_acquire().ok()).collect();
            calls.drain(..calls.len().min(2)).for_each(Permit::success);
            calls.into_iter().for_each(Permit::failure);
            limited.try_acquire().into_iter().for_each(Permit::success);
            succeed(&partial, 1);
            fail(&partial, 3);
            // The budget stops the retries of calls that fail for good while others succeed.
            for is_bad in [false, true, true] {
                assert_eq!(retried(is_bad).is_err(), is_bad);
            }
            thread::sleep(ms(10));
        }
    });

    let app = axum::Router::new().route("/metrics", get(move || async move { exporter.render() }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}/metrics", listener.local_addr().unwrap());
    axum::serve(listener, app).await.unwrap();
}
