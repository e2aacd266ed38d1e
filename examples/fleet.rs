//! Starts a store and three replicas, and shows a control and an outage spreading between them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::Context;
use circuit_examples::redis::Redis;
use circuit_runtime::circuit_breaker;
use circuit_runtime::fleet::{self, Fleet};
use tokio::time::sleep;

#[circuit_breaker(name = "payments")]
async fn charge() -> io::Result<()> {
    Err(io::Error::other("the bank is down"))
}

/// Ends with this program.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Stays quiet until it reads a line, and then calls the bank 100 times a second.
async fn replica(url: &str) -> anyhow::Result<()> {
    fleet::join(url, "shop").await?;
    println!("joined");
    tokio::task::spawn_blocking(|| io::stdin().read_line(&mut String::new())).await??;
    for _ in 0..3_000 {
        let _ = charge().await;
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

fn start_replica(url: &str) -> anyhow::Result<Process> {
    let mut command = Command::new(env::current_exe()?);
    let mut child = Process(command.arg(url).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    BufReader::new(child.0.stdout.as_mut().context("no output")?).read_line(&mut String::new())?;
    Ok(child)
}

async fn show(fleet: &Fleet, what: &str) {
    sleep(Duration::from_secs(3)).await;
    let states = fleet.view().breakers.remove("payments").unwrap_or_default().states;
    let here = circuit_runtime::breaker("payments").map(|it| it.snapshot().reason());
    println!("{what}\n  the fleet: {states:?}\n  this replica: {}", here.unwrap_or_default());
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if let Some(url) = env::args().nth(1) {
        return replica(&url).await;
    }
    let store = Redis::start()?;
    let url = store.url();
    let fleet = fleet::join(&url, "shop").await?;
    let mut others = [start_replica(&url)?, start_replica(&url)?];

    let receipt = fleet.force_open("payments").await?;
    show(&fleet, &format!("Forced open on {} of {} replicas", receipt.applied, receipt.replicas))
        .await;
    fleet.reset("payments").await?;
    show(&fleet, "Reset").await;

    for other in &mut others {
        writeln!(other.0.stdin.as_mut().context("no input")?)?;
    }
    show(&fleet, "The bank fails for the other two, and this one makes no call").await;
    Ok(())
}
