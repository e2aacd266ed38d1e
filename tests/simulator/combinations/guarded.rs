//! A request through the real attribute, with the options that were drawn.

use circuit_runtime::{Breaker, circuit_breaker};
use futures_util::future::{LocalBoxFuture, try_join};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::draw::Options;
use super::request::{Error, Opened, Request};

/// Gives the attributes below their values through settings, and returns their breaker.
pub fn configure(options: &Options) -> Breaker {
    let mut values = options.values();
    for option in ["timeout", "deadline", "retries", "wait_while_open"] {
        values.entry(option).or_insert(json!("off"));
    }
    let settings = serde_json::from_value(json!({ "breakers": { "drawn": values } }));
    circuit_runtime::configure(settings.expect("settings")).expect("sound options");
    circuit_runtime::breaker("drawn").expect("a breaker")
}

/// Declares a function for every subset of the options that are code, and calls the right one.
macro_rules! call_variant {
    ($request:ident $is_outer:ident [$($chosen:tt)*]) => {{
        #[circuit_breaker(
            name = "drawn", protocol = http, timeout = "1s", deadline = "1s", retries = 1, wait_while_open = "1s",
            low_priority = $request.is_low(), $($chosen)*
        )]
        async fn guarded($request: &Request, is_outer: bool) -> Opened {
            body($request, is_outer).await
        }
        guarded($request, $is_outer).boxed_local()
    }};
    ($request:ident $is_outer:ident [$($chosen:tt)*] ($is_drawn:expr => $($option:tt)*) $($rest:tt)*) => {
        match $is_drawn {
            true => call_variant!($request $is_outer [$($chosen)* $($option)*,] $($rest)*),
            false => call_variant!($request $is_outer [$($chosen)*] $($rest)*),
        }
    };
}

pub fn open(request: &Request, is_outer: bool) -> LocalBoxFuture<'_, Opened> {
    let options = &request.draw.options;
    call_variant!(request is_outer []
        (options.has_fallback => fallback = |_| Err(Error::Refused))
        (options.retries_timeouts => retry_if = |_| true)
        (options.hedge_after.is_some() => hedge_after = "1s")
        (options.keys > 1 => key = request.key)
        (options.is_streamed => stream = true)
    )
}

fn body(request: &Request, is_outer: bool) -> LocalBoxFuture<'_, Opened> {
    if !is_outer {
        return request.send().boxed_local();
    }
    Box::pin(async {
        let read = async |part| open(part, false).await?.try_collect::<()>().await;
        let [first, second] = &request.parts();
        try_join(read(first), read(second)).await.map(|_| stream::empty().boxed())
    })
}
