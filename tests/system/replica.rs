//! One replica for the fleet's tests. It answers each line of JSON on its input with a line of JSON.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use circuit_runtime::fleet::{self, Command, Fleet, FleetError};
use circuit_runtime::{Breaker, Config, Fault, register};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

#[derive(Deserialize)]
struct Request {
    verb: String,
    name: String,
    key: Option<String>,
    text: Option<String>,
    millis: Option<u64>,
}

/// Registered on first use, with a long wait so that only the fleet can prompt a trial.
fn breaker(name: &str, key: Option<&str>) -> Breaker {
    let config = Config::builder().open_for(Duration::from_secs(600)).build().unwrap();
    let named = register(name, config).unwrap();
    key.map(|key| named.for_key(key)).unwrap_or(named)
}

/// Makes 100 calls a second, which succeed while the switch is 1 and fail while it is 2.
async fn traffic(breaker: Breaker, switch: Arc<AtomicU8>) {
    loop {
        match breaker.try_acquire() {
            Ok(permit) if switch.load(Relaxed) == 1 => permit.success(),
            Ok(permit) => permit.failure(),
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn answer(
    fleet: &Fleet,
    switch: &Arc<AtomicU8>,
    request: Request,
) -> Result<Value, FleetError> {
    let Request { verb, name, key, text, millis } = request;
    let target = || breaker(&name, key.as_deref());
    let mut command = match verb.as_str() {
        "state" => return Ok(json!(target().state().as_str())),
        "reason" => return Ok(json!(target().snapshot().reason())),
        "min_calls" => return Ok(json!(target().config().min_calls())),
        "view" => return Ok(json!(fleet.view())),
        "publish" => return Ok(json!(fleet.publish_settings(&text.unwrap()).await?)),
        "race" => {
            let barrier = Barrier::new(8);
            let first_state = || {
                barrier.wait();
                target().state().as_str()
            };
            return Ok(thread::scope(|scope| {
                json!([(); 8].map(|()| scope.spawn(first_state)).map(|it| it.join().unwrap()))
            }));
        }
        "leave" => {
            fleet.clone().leave().await;
            return Ok(Value::Null);
        }
        "flood" => {
            for key in 0..5_000 {
                circuit_tests::trip(&target().for_key(key));
            }
            return Ok(Value::Null);
        }
        "succeed" | "fail" => {
            if switch.swap(if verb == "succeed" { 1 } else { 2 }, Relaxed) == 0 {
                tokio::spawn(traffic(target(), Arc::clone(switch)));
            }
            return Ok(Value::Null);
        }
        "force_open" => Command::force_open(name),
        "inject" => Command::inject(name, Fault::Fail { percent: 100.0 }, Duration::from_secs(60)),
        "bypass" => Command::bypass(name),
        "observe_only" => Command::observe_only(name),
        _ => Command::reset(name),
    };
    command = key.into_iter().fold(command, Command::key);
    command = text.into_iter().fold(command, Command::reason);
    command = millis.map(Duration::from_millis).into_iter().fold(command, Command::expires_in);
    Ok(json!(fleet.control(command).await?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), FleetError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let [_, url, service] = <[String; 3]>::try_from(Vec::from_iter(std::env::args())).unwrap();
    let (pay, switch) = (breaker("pay", None), Arc::default());
    let fleet = fleet::join(url, service).await?;
    println!("{}", json!(pay.state().as_str()));
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await.unwrap() {
        let answer = answer(&fleet, &switch, serde_json::from_str(&line).unwrap()).await;
        println!("{}", answer.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}
