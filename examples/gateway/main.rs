//! A gateway with five kinds of dependency, and what it does when each goes wrong.
//!
//!     cargo run --example gateway
//!
//! The guarded calls are in `service.rs`.

mod service;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, ensure};
use axum::http::Method;
use circuit_runtime::State;

use upstream::{Health, Upstream};

struct Caller {
    client: reqwest::Client,
    gateway: SocketAddr,
    upstream: Arc<Upstream>,
}

impl Caller {
    /// Sends a request a number of times, and reads the first chunk of each answer. Returns the last
    /// status and chunk, and how many requests reached the upstream.
    async fn send(
        &self,
        what: &str,
        health: Health,
        times: u32,
        request: &str,
    ) -> anyhow::Result<(u16, String, u32)> {
        *self.upstream.health.lock().unwrap() = health;
        let (method, path) = request.split_once(' ').context("no method")?;
        let (began, mut last) = (Instant::now(), (0, String::new()));
        for _ in 0..times {
            let url = format!("http://{}{path}", self.gateway);
            let mut response = self.client.request(method.parse::<Method>()?, url).send().await?;
            let chunk = response.chunk().await?.unwrap_or_default();
            last = (response.status().as_u16(), String::from_utf8_lossy(&chunk).into_owned());
        }
        let (reached, took) =
            (self.upstream.requests.swap(0, Relaxed), began.elapsed().as_secs_f64());
        println!("{what:<44} {times:>4} {reached:>8} {took:>6.1} s   {} {}", last.0, last.1);
        Ok((last.0, last.1, reached))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    use Health::{Busy, Down, Hung, Well};

    let upstream = Arc::new(Upstream::default());
    let app = service::app(circuit_examples::serve(upstream.app(), 0).await?)?;
    let gateway = circuit_examples::serve(app, 0).await?;
    let caller = Caller { client: circuit_examples::client()?, gateway, upstream };
    let stale = || (200, "ok (stale)".to_owned(), 1);

    println!("{:<44} sent upstream     took   last answer", "");
    ensure!(caller.send("A failed payment is not sent again", Down, 1, "POST /pay").await?.2 == 1);
    ensure!(caller.send("An item is cached", Well, 1, "GET /items/tea").await?.0 == 200);
    ensure!(
        caller.send("404s are healthy answers", Well, 30, "GET /items/unknown").await?.0 == 404
    );
    ensure!(caller.send("Retry-After: 30 is kept to", Busy, 1, "GET /items/tea").await? == stale());
    ensure!(
        caller.send("A hang ends at the request's 2 s deadline", Hung, 1, "GET /items/tea").await?
            == stale()
    );
    ensure!(
        caller.send("A broken tenant is cut off", Well, 30, "POST /notify/broken").await?.2 < 30
    );
    ensure!(caller.send("Another tenant is not", Well, 1, "POST /notify/sound").await?.0 == 200);
    ensure!(caller.send("Readers leave a streamed answer", Well, 30, "GET /answer").await?.2 == 30);
    let (status, _, reached) =
        caller.send("An unannotated client is guarded too", Down, 30, "GET /rates").await?;
    ensure!(status == 503 && reached < 40);

    let state = |name| circuit_runtime::breaker(name).map(|breaker| breaker.state());
    ensure!(["payments", "catalogue", "model"].map(state) == [Some(State::Closed); 3]);
    Ok(())
}
