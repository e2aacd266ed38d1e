//! Replays what resilience4j did. The README beside this file gives the format.

use std::collections::HashMap;

use circuit_runtime::{Breaker, Config, Permit, State, Window};
use circuit_tests::{build, counts, ms, secs};
use serde_json::Value;

fn breaker(config: &Value) -> Breaker {
    let count = |key: &str| u32::try_from(config[key].as_u64().unwrap()).unwrap();
    let window = match config["window_seconds"].as_u64() {
        Some(seconds) => Window::Time(secs(seconds)),
        None => Window::Calls(count("window_calls")),
    };
    let builder = Config::builder()
        .adaptive(false)
        .window(window)
        .min_calls(count("min_calls"))
        .failure_rate(config["failure_rate"].as_f64().unwrap())
        .open_for(ms(count("open_for_ms").into()))
        .half_open_calls(count("half_open_calls"));
    build(match config["slow_call_ms"].as_u64() {
        Some(millis) => {
            builder.slow_call(ms(millis)).slow_call_rate(config["slow_call_rate"].as_f64().unwrap())
        }
        None => builder,
    })
}

fn state(breaker: &Breaker) -> &'static str {
    match breaker.state() {
        State::Bypassed => "disabled",
        other => other.as_str(),
    }
}

/// Reading the counts makes the breaker catch up on outcomes that it had put aside, so it is also
/// replayed without.
async fn replay(scenario: &Value, read_counts: bool) {
    let breaker = breaker(&scenario["config"]);
    let mut permits: HashMap<u64, Permit> = HashMap::new();
    for (index, step) in scenario["steps"].as_array().unwrap().iter().enumerate() {
        let place = || format!("{}, step {index}: {step}", scenario["id"]);
        let number = |field: usize| step[field].as_u64().unwrap();
        match step[0].as_str().unwrap() {
            "wait" => tokio::time::advance(ms(number(1))).await,
            "start" => {
                let permit = breaker.try_acquire().ok();
                assert_eq!(step[2], permit.is_some(), "{}", place());
                assert_eq!(step[3], state(&breaker), "{}", place());
                permits.extend(permit.map(|permit| (number(1), permit)));
            }
            "end" => {
                let permit = permits.remove(&number(1)).unwrap();
                match step[2].as_str().unwrap() {
                    "ok" => permit.success(),
                    "err" => permit.failure(),
                    "ignored" => permit.ignore(),
                    other => panic!("unknown outcome {other}"),
                }
                assert_eq!(step[3], state(&breaker), "{}", place());
                if read_counts && !step[4].is_null() {
                    assert_eq!(counts(&breaker), (number(4), number(5), number(6)), "{}", place());
                }
            }
            "force_open" => breaker.force_open(),
            "disable" => breaker.bypass(),
            "observe_only" => breaker.observe_only(),
            "reset" => breaker.reset(),
            other => panic!("unknown step {other}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn agrees_with_resilience4j_on_every_step() {
    let (mut scenarios, mut steps): (usize, usize) = (0, 0);
    for line in include_str!("resilience4j.jsonl").lines() {
        let scenario: Value = serde_json::from_str(line).unwrap();
        replay(&scenario, true).await;
        replay(&scenario, false).await;
        scenarios += 1;
        steps += scenario["steps"].as_array().unwrap().len();
    }
    assert_eq!((scenarios, steps), (120, 45_469));
}
