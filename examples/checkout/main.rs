//! An order service calls a payment service over HTTP, which is healthy, breaks and recovers.
//!
//!     cargo run -p circuit-examples
//!     cargo run -p circuit-examples -- --serve [PORT]
//!
//! The guarded calls are in `orders.rs`.

mod console;
mod orders;
mod payments;
mod timeline;

use std::io::stderr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, bail, ensure};
use circuit_runtime::State::{Closed, HalfOpen, Open};
use tracing_subscriber::filter::LevelFilter;

use orders::Orders;
use payments::Payments;
use timeline::Timeline;

const DEFAULT_PORT: u16 = 3000;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let port: Option<u16> = match &arguments[..] {
        [] => None,
        [flag] if flag == "--serve" => Some(DEFAULT_PORT),
        [flag, port] if flag == "--serve" => {
            Some(port.parse().with_context(|| format!("{port:?} is not a port number"))?)
        }
        _ => bail!("usage: checkout [--serve [PORT]]"),
    };
    let exporter = circuit_examples::install_exporter()?;
    circuit_runtime::init()?;

    let payments: Arc<Payments> = Arc::default();
    let orders = Orders::new(circuit_examples::serve(payments.app(), 0).await?)?;
    let breaker = circuit_runtime::breaker("payments").context("not listed")?;
    if let Some(port) = port {
        // Openings and each use of a control are warnings.
        tracing_subscriber::fmt()
            .with_max_level(LevelFilter::WARN)
            .with_ansi(false)
            .with_writer(stderr)
            .init();
        console::start(port, Arc::clone(&payments), exporter).await?;
    }
    let mut timeline = Timeline::new(orders, Arc::clone(&payments), breaker);
    if port.is_some() {
        loop {
            timeline.advance().await;
        }
    }

    for (broken, lines, news) in [
        (false, 3, "the payment service is healthy"),
        (true, 8, "the payment service breaks"),
        (false, 8, "the payment service recovers"),
    ] {
        payments.broken.store(broken, Relaxed);
        timeline.note(news);
        for _ in 0..lines {
            timeline.advance().await;
        }
    }
    timeline.sum_up();

    let states = &timeline.states;
    ensure!(states.starts_with(&[Closed, Open, HalfOpen]) && states.ends_with(&[HalfOpen, Closed]));
    ensure!(timeline.paid == payments.charged.load(Relaxed), "an order was wrongly reported paid");
    Ok(())
}
