//! A replica that makes calls under a shared rate, as its input tells it to. Each line in and out is JSON.
//!
//! Its arguments are the store's URL and the service. The variable `OPTIONS` holds the options of its breaker.

use std::time::{Duration, Instant, SystemTime};

use circuit_runtime::{Settings, circuit_breaker, fleet};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::task::JoinSet;

#[derive(Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case")]
enum Order {
    /// Makes each call at its time, and answers with when each was admitted. Times are seconds since 1970.
    Trace {
        calls: Vec<(f64, String, u64)>,
    },
    /// Makes calls in a row, and answers with how many were admitted and how long the slowest took.
    Calls {
        key: String,
        count: usize,
        blocks: bool,
    },
    Rate {
        key: String,
    },
    View,
    Leave,
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[circuit_breaker(name = "partner", key = key, cost = cost)]
async fn call(key: &str, cost: u64) -> anyhow::Result<f64> {
    Ok(now())
}

#[circuit_breaker(name = "partner", key = key)]
fn call_blocking(key: &str) -> anyhow::Result<f64> {
    Ok(now())
}

async fn trace(calls: Vec<(f64, String, u64)>) -> Value {
    let mut all = JoinSet::new();
    for (time, key, cost) in calls {
        all.spawn(async move {
            tokio::time::sleep(Duration::from_secs_f64((time - now()).max(0.0))).await;
            Some((call(&key, cost).await.ok()?, key, cost))
        });
    }
    json!(Vec::from_iter(all.join_all().await.into_iter().flatten()))
}

async fn calls(key: &str, count: usize, blocks: bool) -> Value {
    let (mut admitted, mut slowest) = (0, Duration::ZERO);
    for _ in 0..count {
        let began = Instant::now();
        let result = if blocks { call_blocking(key) } else { call(key, 1).await };
        admitted += usize::from(result.is_ok());
        slowest = slowest.max(began.elapsed());
    }
    json!({ "admitted": admitted, "slowest": slowest.as_secs_f64() })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    let [_, url, service] = <[String; 3]>::try_from(Vec::from_iter(std::env::args())).unwrap();
    let options: Value = serde_json::from_str(&std::env::var("OPTIONS")?)?;
    circuit_runtime::configure(Settings::deserialize(json!({ "default": options }))?)?;
    let fleet = fleet::join(url, service).await?;
    println!("null");
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let answer = match serde_json::from_str(&line)? {
            Order::Trace { calls } => trace(calls).await,
            Order::Calls { key, count, blocks } => calls(&key, count, blocks).await,
            Order::Rate { key } => json!(fleet.rate("partner", Some(&key)).await.ok()),
            Order::View => {
                json!({ "replicas": fleet.view().replicas, "metrics": recorder.render() })
            }
            Order::Leave => json!(fleet.clone().leave().await),
        };
        println!("{answer}");
    }
    Ok(())
}
