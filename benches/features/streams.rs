//! The items of streams that are watched for silence. Each stream has a thousand, and a time is that of one item.

use std::convert::Infallible;
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use circuit_benches::{Contender, drive};
use circuit_runtime::{Guarded, circuit_breaker};
use eventsource_stream::Eventsource;
use failsafe::futures::CircuitBreaker;
use futures_util::{Stream, StreamExt, stream};
use http::Response;
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};

use crate::workload::Fault;
use crate::{LIMIT, Pair, failsafe};

const ITEMS: u64 = 1_000;

/// Reads streams to their end, until it has had `items` in all. `read` is given the length of each.
fn reader(read: impl AsyncFn(u64) -> u64 + Sync + 'static) -> Contender {
    Box::new(move |_, items| {
        for length in (0..items).step_by(ITEMS as usize).map(|done| ITEMS.min(items - done)) {
            assert_eq!(drive(read(length)), length);
        }
    })
}

/// With `waits`, it has to be woken for each item.
fn source<T: Clone>(item: T, mut left: u64, waits: bool) -> impl Stream<Item = T> {
    let mut has_waited = false;
    stream::poll_fn(move |cx| {
        has_waited = waits && !has_waited;
        if has_waited {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(left.checked_sub(1).map(|rest| {
            left = rest;
            item.clone()
        }))
    })
}

async fn count_good<T, E>(items: impl Stream<Item = Result<T, E>>) -> u64 {
    let (mut items, mut good) = (pin!(items), 0);
    while let Some(item) = items.next().await {
        good += u64::from(std::hint::black_box(item).is_ok());
    }
    good
}

fn items(waits: bool) -> Pair {
    #[circuit_breaker(name = "items", stream = true, idle_timeout = LIMIT)]
    async fn open<S: Stream>(items: S) -> Result<Guarded<S>, Fault> {
        Ok(Guarded::new(items))
    }

    let (breaker, items) = (failsafe(), move |length| source(Ok::<u64, Fault>(7), length, waits));
    let theirs = async move |length| {
        let items = breaker.call(async { Ok::<_, Fault>(items(length)) }).await.expect("a stream");
        count_good(tokio_stream::StreamExt::timeout(items, LIMIT)).await
    };
    let ours = async move |length| count_good(open(items(length)).await.expect("a stream")).await;
    [reader(ours), reader(theirs)]
}

pub fn ready_items() -> Pair {
    items(false)
}

pub fn awaited_items() -> Pair {
    items(true)
}

/// Each event comes in a chunk of its own, which is waited for.
pub fn events<const BYTES: usize>() -> Pair {
    #[circuit_breaker(name = "events", stream = true, idle_timeout = LIMIT)]
    async fn open<B: http_body::Body>(body: B) -> Result<Response<Guarded<B>>, Fault> {
        let head = Response::builder().header("content-type", "text/event-stream");
        head.body(Guarded::new(body)).map_err(|_| Fault::Down)
    }

    let (start, end) = (r#"data: {"choices":[{"delta":{"content":""#, "\"}}]}\n\n");
    let words = "the quick red fox ".chars().cycle().take(BYTES - start.len() - end.len());
    let event: &str = format!("{start}{}{end}", String::from_iter(words)).leak();
    let chunks = move |length| source(Bytes::from_static(event.as_bytes()), length, true);
    let ours = async move |length| {
        let frames = chunks(length).map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
        let response = open(StreamBody::new(frames)).await.expect("a response");
        count_good(BodyStream::new(response.into_body())).await
    };
    let breaker = failsafe();
    let theirs = async move |length| {
        let body = breaker.call(async { Ok::<_, Fault>(chunks(length)) }).await.expect("a body");
        let events = body.map(Ok::<_, Infallible>).eventsource();
        count_good(tokio_stream::StreamExt::timeout(events, LIMIT)).await
    };
    [reader(ours), reader(theirs)]
}
