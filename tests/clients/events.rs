//! Server-sent events, through the attribute, the middleware and the layer.

use std::io;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::Response;
use circuit_runtime::http::{Event, EventKind};
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, BreakerMiddleware, circuit_breaker};
use circuit_tests::*;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::ways::{Chunks, Provider, WAYS, Way, body_of, event_stream, in_chunks};

/// Answers the first request with `chunks`, and any other with the text "spare".
fn with_a_spare(chunks: Chunks) -> Provider {
    let chunks = std::sync::Mutex::new(Some(chunks));
    Provider::new(move |_| {
        chunks.lock().unwrap().take().map_or_else(|| Response::new("spare".into()), event_stream)
    })
}

fn own_rule(event: Event<'_>) -> Option<EventKind> {
    match event.name {
        "oops" => Some(EventKind::Failure),
        "tick" => Some(EventKind::Filler),
        _ => event.data.contains("logged").then_some(EventKind::Content),
    }
}

#[circuit_breaker(
    name = "events", protocol = http, first_item_timeout = "3s", idle_timeout = "2s",
    retries = 1, retry_if = |_| true, backoff = "0s", classify_event = own_rule,
)]
async fn annotated(provider: &Provider) -> anyhow::Result<reqwest::Response> {
    Ok(provider.answer().into())
}

/// What the reader gets, which ends in "!" if it breaks, and whether the first attempt was a failure.
async fn read(way: Way, chunks: Chunks) -> (String, bool) {
    macro_rules! options {
        ($it:expr) => {
            $it.first_item_timeout(secs(3))
                .idle_timeout(secs(2))
                .classify_event(own_rule)
                .retries(1)
                .backoff(ms(0))
        };
    }
    let (_guard, provider) = (isolate(), with_a_spare(chunks));
    let body = match way {
        Way::Attribute => body_of(annotated(&provider).await),
        Way::Middleware => {
            let guard = options!(BreakerMiddleware::new(named("events"))).retry_if(|_| true);
            provider.behind_middleware(guard).await
        }
        Way::Layer => {
            let layer = options!(BreakerLayer::http(named("events")))
                .retry_if(|_: &circuit_runtime::CallError<io::Error>| true);
            provider.behind_layer(layer).await
        }
    };
    let chunks =
        body.unwrap().into_data_stream().map_ok(Vec::from).map(|it| it.unwrap_or(b"!".into()));
    let text = String::from_utf8(chunks.concat().await).unwrap();
    let (calls, failed, _) = counts(&named("events"));
    assert_eq!(calls, 1);
    (text, failed == 1)
}

fn every(period: Duration, text: String) -> Chunks {
    let later = move |chunk| async move {
        tokio::time::sleep(period).await;
        Ok(chunk)
    };
    stream::repeat(Bytes::from(text)).then(later).boxed()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Healthy,
    /// It fails before its first item, so the spare answers.
    Replaced,
    /// It fails after its first item, so the reader gets it all the same.
    Broken,
}

#[rustfmt::skip]
const STREAMS: &[(&str, Expected)] = {
    use Expected::*;
    &[
        // Anthropic
        ("event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n", Replaced),
        (": hi\n\nevent: message_start\ndata: {}\n\nevent: ping\ndata: {\"type\": \"ping\"}\n\nevent: error\ndata: {\"error\":{\"type\":\"api_error\"}}\n\n", Replaced),
        ("event: content_block_delta\ndata: {\"delta\":{\"text\":\"é\"}}\n\nevent: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n", Broken),
        ("event: error\ndata: {\"error\":{\"type\":\"invalid_request_error\"}}\n\n", Healthy),
        ("data: {\"type\":\"message_start\",\"message\":{\"id\":\"7\",\"content\":[]}}\n\ndata: {\"type\":\"content_block_start\",\"index\":0,\"content_block\":{\"type\":\"text\",\"text\":\"\"}}\n\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"},\"request_id\":\"r\"}\n\n", Replaced),
        ("data: a\n\nevent: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\nevent: message_stop\ndata: {\"type\":\"message_stop\"}\n\n", Broken),
        // OpenAI
        ("data: {\"choices\":[],\"id\":\"\",\"prompt_filter_results\":[{\"prompt_index\":0}]}\n\ndata: {\"error\":{\"code\":\"429\"}}\n\n", Replaced),
        ("event: error\ndata: {\"type\":\"error\",\"code\":\"server_error\",\"message\":\"x\",\"param\":null,\"sequence_number\":1}\n\n", Replaced),
        ("data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"},\"finish_reason\":null}]}\n\ndata: {\"error\":{\"type\":\"server_error\"}}\n\n", Replaced),
        ("data: {\"choices\":[{\"delta\":{\"content\":\"an error\"}}]}\n\ndata: [DONE]\n\n", Healthy),
        ("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\ndata: {\"error\":{\"type\":\"server_error\"}}\n\ndata: [DONE]\n\n", Broken),
        ("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\ndata: {\"error\":{\"message\":\"no\"}}\n\n", Healthy),
        ("data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"reasoning_details\":[],\"audio\":{}}}]}\n\ndata: {\"id\":\"7\",\"error\":{\"code\":502},\"choices\":[{\"finish_reason\":\"error\"}]}\n\n", Replaced),
        ("data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", Healthy),
        ("data: {\"error\":{\"type\":\"invalid_request_error\",\"code\":\"rate_limit_exceeded\"}}\n\n", Replaced),
        ("data: {\"type\":\"response.created\",\"response\":{\"output\":[],\"error\":null}}\n\ndata: {\"type\":\"response.failed\",\"response\":{\"error\":{\"code\":\"server_error\"}}}\n\n", Replaced),
        ("event: response.failed\ndata: {\"response\":{\"error\":{\"code\":\"invalid_prompt\"}}}\n\n", Healthy),
        ("event: error\ndata: {\"type\":\"error\",\"code\":\"context_length_exceeded\"}\n\n", Healthy),
        // Gemini
        ("data: {\"error\":\ndata: {\"code\":503,\"status\":\"UNAVAILABLE\"}}\n\n", Replaced),
        ("data: {\"error\":{\"code\":429}}\n\n", Replaced),
        ("data: {\"error\":{\"code\":400,\"status\":\"INVALID_ARGUMENT\"}}\n\n", Healthy),
        ("data: {\"candidates\":[]}\n\n{\n  \"error\": {\n    \"code\": 500\n  }\n}\n", Broken),
        // Others
        ("event: error\ndata: no JSON", Healthy),
        ("\u{feff}event: ping\n\n", Replaced),
        ("data: {\"error\":\"busy\"}\n\n", Healthy),
        ("data: {\"error\":\"busy\",\"error_type\":\"overloaded\"}\n\n", Replaced),
        ("data: {\"error\":null,\"text\":\"a\"}\n\n", Healthy),
        ("data: event: error\n\n", Healthy),
        ("data: [1]\n\ndata: \"error\"\n\n", Healthy),
        ("raw tokens with no event", Healthy),
        ("data: {\"choices\":[],\"question\":\"Tea?\"}\n\n", Healthy),
        ("data: {\"error\":{\"code\":\"400\"}}\n\n", Healthy),
        // An error that content follows
        ("data: {\"error\":{\"code\":503}}\n\ndata: a\n\n", Replaced),
        ("data: a\n\nevent: error\ndata: {\"error\":{\"code\":503}}\n\ndata: b\n\n", Healthy),
        // Bare JSON
        ("{\"error\":{\"message\":\"busy\"}}", Healthy),
        ("{\"type\": \"error\", \"error\": {\"type\": \"overloaded_error\"}}\n", Replaced),
        ("{\n  \"error\": {\n    \"code\": 503\n  }\n}\n", Replaced),
        ("{\"error\":{\"code\":400}}", Healthy),
        ("{\"error\":\"EOF\"}\n{\"line\":2}\n", Healthy),
        // No content
        ("event: message_start\ndata: {}\n\nevent: ping\ndata: {}\n\n", Replaced),
        ("data: [DONE]\n\n", Replaced),
        (": only a comment\n\n", Replaced),
        ("", Replaced),
        // The user's own rule
        ("event: tick\ndata: 1\n\nevent: oops\ndata: 2\n\n", Replaced),
        ("event: error\ndata: logged\n\n", Healthy),
    ]
};

#[tokio::test(start_paused = true)]
async fn events_are_judged_alike_however_they_are_split_and_reach_the_reader_unchanged() {
    for &(text, expected) in STREAMS {
        for ending in ["\n", "\r\n", "\r"] {
            let text = text.replace('\n', ending);
            let whole = if expected == Expected::Replaced { "spare" } else { &text };
            for (way, size) in WAYS.into_iter().flat_map(|way| [1, 7, 9_999].map(|it| (way, it))) {
                let found = read(way, in_chunks(&text, size)).await;
                assert_eq!(
                    found,
                    (whole.to_owned(), expected != Expected::Healthy),
                    "{way:?}, {size}: {text}"
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn pings_do_not_put_off_the_first_item_timeout_but_keep_a_begun_answer_alive() {
    let ping = || "event: ping\ndata: {}\n\n".to_owned();
    for way in WAYS {
        assert_eq!(
            timed(read(way, every(secs(1), ping()))).await,
            (("spare".into(), true), secs(3))
        );

        let slow = in_chunks("data: a\n\n", 9).chain(every(secs(1), ping()).take(9)).boxed();
        assert_eq!(read(way, slow).await, (format!("data: a\n\n{}", ping().repeat(9)), false));
    }
}

#[tokio::test(start_paused = true)]
async fn raw_text_under_the_content_type_of_events_is_a_first_item() {
    for way in WAYS {
        assert_eq!(
            read(way, every(secs(1), "Hi".into()).take(5).boxed()).await,
            ("Hi".repeat(5), false)
        );
        let json = in_chunks("{", 1).chain(every(secs(1), "\"a".into()).take(5));
        assert!(!read(way, json.boxed()).await.1);
    }
}

#[tokio::test(start_paused = true)]
async fn more_filler_than_is_held_back_goes_to_the_reader_and_still_times_out() {
    for way in WAYS {
        let ((text, has_failed), took) =
            timed(read(way, every(ms(70), ":\n".repeat(50_000)))).await;
        assert_eq!(
            (text.len(), text.ends_with('!'), has_failed, took),
            (4_200_001, true, true, secs(3))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_fails_if_it_ends_after_more_filler_than_is_held_back() {
    let filler = ":\n".repeat(200_000);
    for way in WAYS {
        assert_eq!(read(way, in_chunks(&filler, 100_000)).await, (filler.clone(), true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_is_overloaded_and_leaves_the_stream_open_is_replaced_at_once() {
    for way in WAYS {
        let chunks = in_chunks(STREAMS[0].0, 999).chain(stream::pending());
        assert_eq!(timed(read(way, chunks.boxed())).await, (("spare".into(), true), ms(0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_event_is_judged_by_its_start() {
    let filling = "x".repeat(1_000_000);
    for way in WAYS {
        let image = format!("data: {filling}\n\n");
        let slowly = in_chunks(&image, 100_000).zip(every(secs(1), String::new())).map(|it| it.0);
        assert_eq!(read(way, slowly.boxed()).await, (image, false));

        let filling = &filling[..200_000];
        let error = format!("data: {{\"error\":{{\"message\":\"{filling}\"}}}}\n\n");
        assert_eq!(read(way, in_chunks(&error, 4_096)).await, (error, false));
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_first_item_timeout_an_error_event_reaches_the_reader_and_counts() {
    #[circuit_breaker(name = "unpeeked", protocol = http)]
    async fn ask(provider: Provider) -> anyhow::Result<reqwest::Response> {
        Ok(provider.answer().into())
    }

    let (_guard, text) = (isolate(), STREAMS[0].0);
    let response = ask(with_a_spare(in_chunks(text, 5))).await.unwrap();
    assert_eq!((&*response.text().await.unwrap(), counts(&named("unpeeked"))), (text, (1, 1, 0)));
}
