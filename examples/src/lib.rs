//! What the examples share: a Prometheus exporter, and servers on loopback.

pub mod redis;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::serve::ListenerExt;
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;

/// Installs the Prometheus exporter. Serve the handle's `render()` at `/metrics`.
pub fn install_exporter() -> Result<PrometheusHandle, BuildError> {
    // Without buckets, durations become a summary, which cannot be added up across replicas.
    let seconds: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];
    let ours = Matcher::Prefix("circuit_breaker_".to_owned());
    let exporter =
        PrometheusBuilder::new().set_buckets_for_metric(ours, &seconds)?.install_recorder()?;

    // Without upkeep, the exporter keeps every duration in memory until somebody scrapes it.
    let upkeep = exporter.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(exporter)
}

/// Serves `app` in the background on a loopback port. Port 0 picks a free one.
pub async fn serve(app: axum::Router, port: u16) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let address = listener.local_addr()?;
    // Otherwise the small chunks of a streamed answer wait for each other.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}

/// A client that goes straight to loopback, whatever proxy the environment names.
pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().build()
}
