//! A replica that calls a partner under a shared rate. It sends the partner a datagram for each admitted call.
//!
//! Its arguments are the store's URL, the partner's address, its own name and its settings. Each line of
//! its input says how to call from then on, as JSON.

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use circuit_runtime::{Settings, circuit_breaker, fleet};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Load {
    /// Calls a second, which wait only if the settings state `max_wait`.
    rate: f64,
    /// Those calls arrive independently of each other, and not at equal intervals.
    is_random: bool,
    /// Workers whose calls wait their turn.
    workers: u32,
    are_workers_low: bool,
    cost: Option<u64>,
    key: Option<String>,
}

struct Partner {
    socket: UdpSocket,
    caller: String,
}

impl Partner {
    fn send(&self, load: &Load, kind: &str) -> anyhow::Result<()> {
        let key = load.key.as_deref().unwrap_or("-");
        self.socket
            .send(format!("{} {kind} {key} {}", self.caller, load.cost.unwrap_or(1)).as_bytes())?;
        Ok(())
    }
}

#[circuit_breaker(name = "partner", cost = load.cost.unwrap_or(1))]
async fn call(partner: &Partner, load: &Load) -> anyhow::Result<()> {
    partner.send(load, "call")
}

#[circuit_breaker(name = "partner", key = key)]
async fn call_for(partner: &Partner, load: &Load, key: &str) -> anyhow::Result<()> {
    partner.send(load, "call")
}

#[circuit_breaker(name = "partner", cost = load.cost.unwrap_or(1), wait_while_open = "1h", low_priority = load.are_workers_low)]
async fn job(partner: &Partner, load: &Load) -> anyhow::Result<()> {
    partner.send(load, "job")
}

async fn handlers(partner: Arc<Partner>, load: Load) {
    let gap = Duration::from_secs_f64(1.0 / load.rate);
    let mut next = Instant::now() + gap.mul_f64(fastrand::f64());
    loop {
        sleep_until(next).await;
        next += if load.is_random { gap.mul_f64(-(1.0 - fastrand::f64()).ln()) } else { gap };
        let (partner, load) = (Arc::clone(&partner), load.clone());
        tokio::spawn(async move {
            match &load.key {
                Some(key) => call_for(&partner, &load, key).await,
                None => call(&partner, &load).await,
            }
        });
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, url, address, caller, settings] =
        <[String; 5]>::try_from(Vec::from_iter(std::env::args())).unwrap();
    circuit_runtime::configure(serde_json::from_str::<Settings>(&settings)?)?;
    let partner = Arc::new(Partner { socket: UdpSocket::bind("127.0.0.1:0")?, caller });
    partner.socket.connect(address)?;
    let fleet = fleet::join(url, "shop").await?;
    let (mut lines, mut tasks) = (BufReader::new(stdin()).lines(), JoinSet::new());
    while let Some(line) = lines.next_line().await? {
        if line == "view" {
            println!("{}", serde_json::json!(fleet.rate("partner", None).await?));
            continue;
        }
        let load: Load = serde_json::from_str(&line)?;
        tasks.shutdown().await;
        for _ in 0..load.workers {
            let (partner, load) = (Arc::clone(&partner), load.clone());
            tasks.spawn(async move { while job(&partner, &load).await.is_ok() {} });
        }
        if load.rate > 0.0 {
            tasks.spawn(handlers(Arc::clone(&partner), load));
        }
    }
    Ok(())
}
