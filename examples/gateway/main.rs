//! One breaker with a key for each upstream, and settings that change while traffic runs.
//!
//!     cargo run --example gateway

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::StatusCode;
use circuit_runtime::State::{Closed, Open};
use circuit_runtime::{Breaker, Settings, State, circuit_breaker, configure};
use tokio::time::sleep;

const SETTINGS: &str = "[breakers.upstreams]\nopen_for = \"10m\"\n";

#[circuit_breaker(name = "upstreams", key = host, window = 10, timeout = "1s")]
async fn forward(client: &reqwest::Client, host: &str) -> anyhow::Result<()> {
    client.get(format!("http://{host}/")).send().await?.error_for_status()?;
    Ok(())
}

#[derive(Default)]
struct Health {
    broken: AtomicBool,
    reached: AtomicU32,
}

struct Upstream {
    title: &'static str,
    host: String,
    health: Arc<Health>,
}

impl Upstream {
    /// Starts the upstream, and traffic to it through the gateway.
    async fn start(title: &'static str) -> anyhow::Result<Self> {
        let health: Arc<Health> = Arc::default();
        let answer = async |axum::extract::State(health): axum::extract::State<Arc<Health>>| {
            health.reached.fetch_add(1, Relaxed);
            if health.broken.load(Relaxed) { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
        };
        let app = axum::Router::new().fallback(answer).with_state(Arc::clone(&health));
        let host = circuit_examples::serve(app, 0).await?.to_string();
        let (client, target) = (circuit_examples::client()?, host.clone());
        tokio::spawn(async move {
            loop {
                let _ = forward(&client, &target).await;
                sleep(Duration::from_millis(20)).await;
            }
        });
        Ok(Self { title, host, health })
    }
}

/// Lets traffic run for a moment, and prints what became of each upstream.
async fn watch(what: &str, breaker: &Breaker, upstreams: &[Upstream; 3]) -> [State; 3] {
    println!("\n{what}");
    sleep(Duration::from_millis(1_500)).await;
    upstreams.each_ref().map(|Upstream { title, host, health }| {
        let (state, reached) = (breaker.for_key(host).state(), health.reached.swap(0, Relaxed));
        println!("  {title:<8} {host:<16} {state:<9} {reached:>3} calls reached it");
        state
    })
}

fn show_wait(breaker: &Breaker) {
    for option in breaker.options().iter().filter(|option| option.name == "open_for") {
        println!("open_for is {}, from {}", option.value, option.origin);
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("circuit.toml");
    std::fs::write(&file, SETTINGS)?;
    configure(Settings::load(&file)?)?;
    let breaker = circuit_runtime::breaker("upstreams").context("not listed")?;
    show_wait(&breaker);

    let upstreams = [
        Upstream::start("users").await?,
        Upstream::start("search").await?,
        Upstream::start("images").await?,
    ];
    let search = &upstreams[1].health;
    ensure!(watch("All three are well.", &breaker, &upstreams).await == [Closed; 3]);

    search.broken.store(true, Relaxed);
    let states = watch("Search breaks, and only search is cut off.", &breaker, &upstreams).await;
    ensure!(states == [Closed, Open, Closed]);

    search.broken.store(false, Relaxed);
    let states =
        watch("Search is mended, but has ten minutes to wait.", &breaker, &upstreams).await;
    ensure!(states == [Closed, Open, Closed]);

    println!("\nAn edit with a mistake is refused, and changes nothing:");
    std::fs::write(&file, SETTINGS.replace("\"10m\"", "1"))?;
    println!("{}", Settings::load(&file).err().context("a duration without a unit was accepted")?);

    println!("\nThe corrected edit is applied while traffic runs:");
    std::fs::write(&file, SETTINGS.replace("10m", "1s"))?;
    configure(Settings::load(&file)?)?;
    show_wait(&breaker);
    ensure!(
        watch("Search gets its trial calls, and is back.", &breaker, &upstreams).await
            == [Closed; 3]
    );
    Ok(())
}
