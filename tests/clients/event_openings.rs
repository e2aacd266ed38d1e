//! Which streams of events open the breaker, and which cannot.

use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, State, circuit_breaker};
use circuit_tests::*;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::ways::{Provider, WAYS, Way, body_of, event_stream, in_chunks};

const CONTENT: &str = "data: hello\n\n";
const OVERLOADED: &str = "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n";

#[circuit_breaker(name = "feeds", protocol = http)]
async fn plain(provider: &Provider) -> anyhow::Result<reqwest::Response> {
    Ok(provider.answer().into())
}

#[circuit_breaker(name = "feeds", protocol = http, first_item_timeout = "3s")]
async fn peeking(provider: &Provider) -> anyhow::Result<reqwest::Response> {
    Ok(provider.answer().into())
}

/// One way to read streams.
#[derive(Clone, Copy, Debug)]
struct Reader {
    way: Way,
    awaits_first_item: bool,
    /// It drops the body after the last event, and never sees it end.
    leaves: bool,
}

impl Reader {
    fn all() -> impl Iterator<Item = Self> {
        let reader = |way, nth| Self { way, awaits_first_item: nth % 2 == 1, leaves: nth >= 2 };
        WAYS.into_iter().flat_map(move |way| (0..4).map(move |nth| reader(way, nth)))
    }

    /// Reads streams of `text` one after another, on a new breaker. Returns its state and its failures.
    async fn read(self, streams: u32, text: &str) -> (State, u64) {
        let (_guard, breaker, text) = (isolate(), named("feeds"), text.to_owned());
        let provider = Provider::new(move |_| event_stream(in_chunks(&text, usize::MAX)));
        for _ in 0..streams {
            let guard = BreakerMiddleware::new(breaker.clone());
            let layer = BreakerLayer::http(breaker.clone());
            let body = match (self.way, self.awaits_first_item) {
                (Way::Attribute, false) => body_of(plain(&provider).await),
                (Way::Attribute, true) => body_of(peeking(&provider).await),
                (Way::Middleware, false) => provider.behind_middleware(guard).await,
                (Way::Middleware, true) => {
                    provider.behind_middleware(guard.first_item_timeout(secs(3))).await
                }
                (Way::Layer, false) => provider.behind_layer(layer).await,
                (Way::Layer, true) => {
                    provider.behind_layer(layer.first_item_timeout(secs(3))).await
                }
            };
            tokio::time::advance(ms(1)).await;
            let chunks = body.unwrap_or_default().into_data_stream();
            chunks.take(if self.leaves { 1 } else { usize::MAX }).count().await;
        }
        (breaker.state(), counts(&breaker).1)
    }
}

#[tokio::test(start_paused = true)]
async fn streams_that_end_in_an_error_that_does_not_blame_the_server_leave_it_closed() {
    for error in [
        r#"data: {"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"Invalid params"}}"#,
        "event: error\ndata: {\"error\":{\"type\":\"usage_policy_violation\"}}",
        r#"data: {"error":{"code":"400"}}"#,
        r#"data: {"error":{"message":"Input validation error: too long","type":"validation"}}"#,
        r#"data: {"error":"prompt too long"}"#,
    ] {
        for reader in Reader::all() {
            let alone = reader.read(40, &format!("{error}\n\n")).await;
            let after_content = reader.read(40, &format!("{CONTENT}{error}\n\n")).await;
            assert_eq!(alone, (State::Closed, 0), "{reader:?}: {error}");
            assert_eq!(after_content, (State::Closed, 0), "{reader:?}: {error}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn log_lines_that_mention_an_error_are_successes_wherever_they_come() {
    for line in [
        r#"{"level":"warn","error":"EOF"}"#,
        r#"{"id":7,"type":"row","error":"EOF"}"#,
        r#"{"level":"error","error":{"code":503}}"#,
    ] {
        let line = format!("data: {line}\n\n");
        for text in [[&line, CONTENT], [CONTENT, &line], [&line, ""]].map(|it| it.concat()) {
            for reader in Reader::all() {
                assert_eq!(reader.read(25, &text).await, (State::Closed, 0), "{reader:?}: {text}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn ordinary_events_that_share_a_name_with_a_providers_are_content() {
    for (name, data) in [
        ("", r#"{"type":"ping","from":"alice","text":"hi"}"#),
        ("ping", r#"{"host":"db1","rtt_ms":12}"#),
        ("message_start", r#"{"user":"bob","text":"hello"}"#),
        ("", r#"{"type":"message_start","message":{"content":"hello"}}"#),
        ("", r#"{"type":"response.created","survey":4,"answer":"yes"}"#),
        ("", r#"{"type":"response.created","response":{"answer":"yes"}}"#),
        ("refresh", ""),
        ("game", r#"{"type":"ping"}"#),
        ("", r#"{"model":"Golf","choices":[]}"#),
        ("", r#"{"choices":[{"label":"tea","delta":{}}]}"#),
        ("", r#"{"request_id":"r1","error":"timeout"}"#),
        ("", r#"{"request_id":"r1","error":{"code":500}}"#),
        ("", r#"{"choices":["tea"],"error":{"code":500}}"#),
        ("job_result", r#"{"error":{"code":500,"message":"job failed"}}"#),
        ("error", r#"{"level":"error","service":"cart","msg":"boom","code":500}"#),
        ("error", r#"{"code":500,"message":"GET /cart"}"#),
    ] {
        let text = format!("event: {name}\ndata: {data}\n\n");
        for reader in Reader::all() {
            assert_eq!(reader.read(25, &text).await, (State::Closed, 0), "{reader:?}: {text}");
        }
    }
}

/// JSON that is made of the words that providers use for their errors.
fn alarming(random: &mut fastrand::Rng, depth: u32) -> Value {
    if depth == 0 || random.u8(0..4) == 0 {
        let values =
            [json!(503), json!("429"), json!("error"), json!("overloaded_error"), json!([])];
        return random.choice(values).unwrap();
    }
    let names = ["error", "error", "code", "type", "response", "choices", "id"];
    (0..random.usize(1..4))
        .map(|_| (random.choice(names).unwrap(), alarming(random, depth - 1)))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn no_event_is_a_failure_if_content_follows_it() {
    let readers: Vec<Reader> = Reader::all().collect();
    for seed in 0..1_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = String::new();
        for _ in 0..random.usize(1..4) {
            let start = random.choice(["data: ", "event: error\ndata: ", ""]).unwrap();
            text += &format!("{start}{}\n\n", alarming(&mut random, 3));
        }
        let reader = random.choice(&readers).unwrap();
        // A call that waits for its first item does not wait to see what follows a provider's error.
        if reader.awaits_first_item {
            text.insert_str(0, CONTENT);
        }
        let found = reader.read(1, &(text.clone() + CONTENT)).await;
        assert_eq!(found, (State::Closed, 0), "seed {seed}, {reader:?}: {text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_is_overloaded_opens_it() {
    for ending in ["", "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"] {
        for reader in Reader::all() {
            let refused = reader.read(20, &format!("{OVERLOADED}{ending}")).await;
            let broken = reader.read(5, &format!("{CONTENT}{OVERLOADED}{ending}")).await;
            assert_eq!((refused.0, broken.0), (State::Open, State::Open), "{reader:?}: {ending}");
        }
    }
}
