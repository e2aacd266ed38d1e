//! An LLM gateway in front of three providers, and what it does when they go wrong.
//!
//!     cargo run --example gateway
//!
//! The guarded calls are in `service.rs`.

mod provider;
mod service;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use circuit_examples::{client, serve};
use circuit_runtime::Breaker;

use provider::Health::{self, Busy, Down, HangsAfter, Overloaded, Well};
use provider::{Provider, TOKENS};

/// The gateway and its providers, on loopback.
struct Rig {
    client: reqwest::Client,
    url: String,
    providers: [Arc<Provider>; 3],
}

impl Rig {
    async fn start(time_for_a_token: Duration) -> anyhow::Result<Self> {
        let providers = ["first", "second", "third"].map(|name| {
            let (health, requests) = (Mutex::new(Well), 0.into());
            Arc::new(Provider { name, time_for_a_token, health, requests })
        });
        let mut urls: [String; 3] = Default::default();
        for (url, provider) in urls.iter_mut().zip(&providers) {
            *url = format!("http://{}", serve(provider.app(), 0).await?);
        }
        let url = format!("http://{}", serve(service::app(client()?, urls), 0).await?);
        Ok(Self { client: client()?, url, providers })
    }

    fn set(&self, health: [Health; 3]) {
        self.providers.iter().zip(health).for_each(|(it, new)| *it.health.lock().unwrap() = new);
    }

    /// Who gave a whole answer, or else what went wrong.
    async fn ask(&self, prompt: String) -> anyhow::Result<String> {
        let response = self.client.post(&self.url).body(prompt).send().await?;
        if !response.status().is_success() {
            return Ok(response.status().as_str().to_owned());
        }
        let text = response.text().await.unwrap_or_default();
        let author = self.providers.iter().find(|it| text.matches(it.name).count() == TOKENS);
        Ok(author.map_or("broken", |it| it.name).to_owned())
    }
}

/// What is shown, the providers' health, how many prompts of how many bytes are sent, the last
/// answer, and the requests that reach each provider.
type Scene = (&'static str, [Health; 3], u32, usize, &'static str, [u32; 3]);

const SCENES: [Scene; 8] = [
    ("Answers are streamed", [Well; 3], 5, 80, "first", [5, 0, 0]),
    ("A bad prompt is nobody's failure", [Well; 3], 25, 0, "400", [25, 0, 0]),
    ("An outage is failed over, then avoided", [Down, Well, Well], 22, 80, "second", [20, 22, 0]),
    ("So is silence before the first token", [HangsAfter(0), Down, Well], 1, 80, "third", [1; 3]),
    (
        "So is an \"overloaded\" event in a 200",
        [Overloaded, Well, Well],
        1,
        80,
        "second",
        [1, 1, 0],
    ),
    ("Retry-After: 30 pauses a provider", [Busy(30), Well, Well], 25, 80, "second", [10, 25, 0]),
    ("Tokens past a limit go to the next", [Well; 3], 5, 200_000, "second", [3, 2, 0]),
    ("With all busy, the caller is told to wait", [Busy(30); 3], 11, 80, "503", [10; 3]),
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let rig = Rig::start(Duration::from_micros(100)).await?;
    println!("{:<44}sent   reached each   last answer", "");
    for (what, health, prompts, bytes, expected, should_reach) in SCENES {
        circuit_runtime::breakers().iter().for_each(Breaker::reset);
        rig.set(health);
        let mut last = String::new();
        for _ in 0..prompts {
            last = rig.ask("?".repeat(bytes)).await?;
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        let reached = rig.providers.each_ref().map(|it| it.requests.swap(0, Relaxed));
        println!("{what:<44}{prompts:>4}   {:<15}{last}", format!("{reached:?}"));
        // On a slow machine, a trial may fall due within a scene.
        let is_near = reached.iter().zip(should_reach).all(|(got, it)| (it..=it + 1).contains(got));
        ensure!(last == expected && is_near, "expected {should_reach:?} and {expected}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn few_answers_break_while_a_provider_hangs_half_way_for_ten_minutes() {
        for (seconds_apart, may_break) in [(1, 0.15), (5, 0.4)] {
            circuit_runtime::breakers().iter().for_each(Breaker::reset);
            let shares = shares_in_an_outage(seconds_apart).await;
            println!("{:.1}% of the answers broke", shares[1] * 100.0);
            assert!(
                matches!(shares[..], [1.0, broken, 0.0, 1.0] if broken <= may_break),
                "{shares:?}"
            );
        }
    }

    /// The share of the answers that the first provider gives before the outage, that break during it,
    /// that break in the 75 s after it, and that the first provider gives after those. Answers take 6 s.
    async fn shares_in_an_outage(seconds_apart: u64) -> Vec<f64> {
        fastrand::seed(24);
        // A paused clock jumps to the next timer without waiting for sockets, so its steps are kept short.
        tokio::spawn(async {
            loop {
                sleep(Duration::from_millis(5)).await;
            }
        });
        let rig = Arc::new(Rig::start(Duration::from_millis(300)).await.unwrap());
        let mut phases = Vec::new();
        for (first, seconds) in [(Well, 120), (HangsAfter(TOKENS / 2), 600), (Well, 75), (Well, 30)]
        {
            rig.set([first, Well, Well]);
            let mut answers = Vec::new();
            for _ in 0..seconds / seconds_apart {
                let rig = Arc::clone(&rig);
                answers.push(tokio::spawn(async move { rig.ask("?".repeat(80)).await.unwrap() }));
                sleep(Duration::from_secs(seconds_apart)).await;
            }
            phases.push(answers);
        }
        let mut shares = Vec::new();
        for (answers, what) in phases.into_iter().zip(["first", "broken", "broken", "first"]) {
            let answers: Vec<String> =
                join_all(answers).await.into_iter().map(Result::unwrap).collect();
            assert!(answers.iter().all(|it| ["first", "second", "broken"].contains(&it.as_str())));
            shares.push(
                answers.iter().filter(|it| *it == what).count() as f64 / answers.len() as f64,
            );
        }
        shares
    }
}
