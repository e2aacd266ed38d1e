//! A queue consumer that stops while its dependency is down, and resumes by itself. It gives up on
//! the letters that the mailer can never send, and on no others.
//!
//!     cargo run --example consumer
//!
//! The queue is a Redis stream, on a server that the example starts.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::http::StatusCode;
use circuit_examples::redis::Redis;
use circuit_runtime::circuit_breaker;
use redis::AsyncTypedCommands;
use redis::aio::MultiplexedConnection;
use redis::streams::StreamReadOptions;
use tokio::task::JoinSet;
use tokio::time::sleep;

const MESSAGES: u32 = 4_000;
/// The mailer answers these letters with an error whenever it is asked.
const POISON: [&str; 3] = ["100", "300", "1500"];
const WORKERS: u32 = 32;

#[circuit_breaker(name = "mailer", protocol = http, timeout = "2s", retries = 3, retry_if = |_| true, wait_while_open = "1h")]
async fn deliver(client: &reqwest::Client, url: &str, letter: &str) -> anyhow::Result<()> {
    let request = client.post(url).header("idempotency-key", letter).body(letter.to_owned());
    circuit_runtime::http::send(request).await?;
    Ok(())
}

/// Handles messages until the stream is empty.
async fn consume(mut queue: MultiplexedConnection, url: String, worker: u32) -> anyhow::Result<()> {
    let (client, mailer) = (circuit_examples::client()?, mailer()?);
    let one = StreamReadOptions::default().group("mailers", worker).count(1);
    loop {
        // While the mailer is down, messages stay in the queue.
        mailer.ready().await;
        let read = queue.xread_options(&["letters"], &[">"], &one).await?.unwrap_or_default();
        let Some(message) = read.keys.into_iter().flat_map(|it| it.ids).next() else {
            return Ok(());
        };
        let letter: String = message.get("letter").context("a message has no letter")?;
        if deliver(&client, &url, &letter).await.is_err() {
            queue.xadd("dead", "*", &[("letter", &letter)]).await?;
        }
        queue.xack("letters", "mailers", &[&message.id]).await?;
    }
}

fn mailer() -> anyhow::Result<circuit_runtime::Breaker> {
    circuit_runtime::breaker("mailer").context("no function declares the mailer")
}

static DELIVERED: AtomicU32 = AtomicU32::new(0);

/// A mailer that is down for three seconds, once it has had a third of the letters.
async fn start_mailer() -> io::Result<String> {
    static OUTAGE: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    let post = async |letter: String| {
        sleep(Duration::from_millis(20)).await;
        let outage = (DELIVERED.load(Relaxed) >= MESSAGES / 3)
            .then(|| OUTAGE.get_or_init(std::time::Instant::now).elapsed());
        if outage.is_some_and(|so_far| so_far < Duration::from_secs(3)) {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        if POISON.contains(&letter.as_str()) {
            return StatusCode::INTERNAL_SERVER_ERROR;
        }
        DELIVERED.fetch_add(1, Relaxed);
        StatusCode::OK
    };
    Ok(format!("http://{}", circuit_examples::serve(Router::new().fallback(post), 0).await?))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, url) = (Redis::start()?, start_mailer().await?);
    let mut queue = redis::Client::open(store.url())?.get_multiplexed_async_connection().await?;
    queue.xgroup_create_mkstream("letters", "mailers", "0").await?;
    for letter in 0..MESSAGES {
        queue.xadd("letters", "*", &[("letter", letter)]).await?;
    }
    let mut workers: JoinSet<_> =
        (0..WORKERS).map(|it| consume(queue.clone(), url.clone(), it)).collect();

    println!("state      delivered  taken  waiting");
    while !workers.is_empty() {
        sleep(Duration::from_millis(500)).await;
        let (snapshot, delivered) = (mailer()?.snapshot(), DELIVERED.load(Relaxed));
        let taken = queue.xpending("letters", "mailers").await?.count();
        println!("{:<10} {delivered:>9} {taken:>6} {:>8}", snapshot.state, snapshot.waiting);
        while let Some(ended) = workers.try_join_next() {
            ended??;
        }
    }
    let (delivered, dead) = (DELIVERED.load(Relaxed), queue.xlen("dead").await?);
    println!("{delivered} of {MESSAGES} letters delivered, {dead} dead-lettered");
    let unacknowledged = queue.xpending("letters", "mailers").await?.count();
    ensure!((delivered, dead, unacknowledged) == (MESSAGES - POISON.len() as u32, POISON.len(), 0));
    Ok(())
}
