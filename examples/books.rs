//! No attribute: the builder, the registry, and a search that opens the breaker by being slow.
//!
//!     cargo run --example books

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, ensure};
use circuit_runtime::{CallError, Config, State, Window};

const BOOKS: [&str; 3] = ["Emma", "Middlemarch", "Moby-Dick"];

/// Never fails, but is slow once the catalogue is under load.
async fn search(query: &str, under_load: bool) -> Result<Vec<&'static str>, Infallible> {
    tokio::time::sleep(Duration::from_millis(if under_load { 400 } else { 10 })).await;
    Ok(BOOKS.into_iter().filter(|title| title.starts_with(query)).collect())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let config = Config::builder()
        .window(Window::Calls(10))
        .slow_call(Duration::from_millis(300))
        .slow_call_rate(65.0)
        .build()?;
    circuit_runtime::register("books", config)?;

    // Any part of the program can find it by name.
    let books = circuit_runtime::breaker("books").context("not registered")?;
    for number in 1..=14 {
        match books.call(search("M", number > 5)).await {
            Ok(found) => {
                let now = books.snapshot();
                let why = match now.state {
                    State::Closed => format!("{} of the last {} were slow", now.slow, now.calls),
                    _ => now.reason(),
                };
                println!("search {number:>2}: {} books; {}: {why}", found.len(), now.state);
            }
            Err(CallError::Circuit(refusal)) => println!("search {number:>2}: {refusal}"),
            Err(CallError::Failed(never)) => match never {},
        }
    }
    ensure!(books.snapshot().reason() == "7 of the last 10 calls were slow");
    Ok(())
}
