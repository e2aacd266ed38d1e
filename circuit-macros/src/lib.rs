//! The `#[circuit_breaker]` attribute. Depend on `circuit-runtime`, which re-exports it.

mod block;
mod expand;
mod function;
mod manual;
mod options;
mod rename;
mod tokens;

use proc_macro2::TokenStream;

use block::{Block, Inherited};
use function::Function;
use options::Options;

/// Guards a function that returns a `Result` with a circuit breaker, or each method of an `impl` block.
/// Signatures stay the same.
///
/// ```
/// use circuit_runtime::circuit_breaker;
/// use std::io;
///
/// #[circuit_breaker(name = "stock", timeout = "1s", fallback = |_why| Ok(0))]
/// async fn in_stock(sku: &str) -> io::Result<usize> {
///     Ok(sku.len())
/// }
/// ```
///
/// Most functions need only `name`, `fallback`, `timeout`, `retries`, `ignore` and `failure_rate`.
///
/// A duration is a string with a unit (`"250ms"`, `"1.5s"`, `"2m"`) or a constant `Duration`. A rate
/// is a percentage from 1 to 100. Numbers and `name` may be constants. `"off"` clears an option
/// that can be off. `timeout`, `deadline` and `retries` may be expressions over the parameters.
///
/// On an `impl` block it guards each async method that takes `self` and returns something: the `pub` ones, or all
/// in a trait's `impl`. On a method inside, it adds to the block's options or overrides them, and
/// `#[circuit_breaker(skip)]` leaves the method out.
///
/// # Options of the breaker
///
/// All functions with the same `name` share these. One can state them, and the rest only the name.
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `name` | required | the dependency that is guarded |
/// | `failure_rate` | learned | opens at this share of failures; left out, ordinary errors open it only once successes have stopped |
/// | `window` | 100 | the last N calls, or with a duration the last whole seconds |
/// | `min_calls` | 20 | outcomes needed before a rate counts |
/// | `consecutive_failures` | off | also opens on this many failures in a row |
/// | `slow_call` | off | a call that takes longer is slow |
/// | `slow_call_rate` | 50 | opens at this share of slow calls, or more |
/// | `abandoned_after` | learned | a call that its caller drops after this long is a failure |
/// | `open_for` | learned | the time between trials |
/// | `max_open_for` | learned, or off with `open_for` | that time doubles up to this while trials fail |
/// | `half_open_calls` | 1 | trial calls that decide on recovery |
/// | `max_concurrent` | off | calls in flight; more are refused |
/// | `max_concurrent_total` | off | calls in flight over all keys |
/// | `rate_limit` | off | calls that may begin in a period, such as `"100/s"`, for each key |
/// | `rate_scope` | `"replica"` | `"fleet"` makes `rate_limit` the sum over all replicas; the replicas must have joined a fleet |
/// | `max_wait` | off | how long a call may queue for the rate limit or a slot |
/// | `max_pause` | `"60s"` | the longest that it stays open because the server asks for a wait |
/// | `retry_budget` | 20 | retries as a percentage of calls; a quiet service may always make a few |
/// | `max_keys` | 10,000 | the number of keys at which idle ones are forgotten |
/// | `adaptive` | `true` | notices hangs, paces trials, and ramps up after a relapse |
/// | `control` | off | starts as `"forced_open"`, `"bypassed"` or `"observe_only"` |
///
/// # Options of the function
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `fallback` | none | a path, called with the arguments and then a `CallError<E>`; or `\|why\| ...` |
/// | `into_error` | none | from `CircuitError` to `E`, for a function without a fallback |
/// | `ignore` | none | predicate on `&E`: the error counts neither way |
/// | `failure_if` | `Result::is_err` | predicate on `&Result<T, E>`: what counts as a failure |
/// | `timeout` | off | for each attempt; async functions only |
/// | `deadline` | off | for the whole call, with its retries and waits; async functions only |
/// | `retries` | 0 | further attempts after a failure |
/// | `retry_if` | all but timeouts | predicate on `&CallError<E>` |
/// | `retry_after` | none | from `&Result<T, E>` to the server's own wait, an `Option<Duration>` |
/// | `backoff`, `max_backoff` | `"100ms"`, `"10s"` | the wait before the first retry, which doubles, and its cap |
/// | `wait_while_open` | off | how long a call waits, in order, in place of being refused as open |
/// | `hedge_after` | off | starts a second attempt if the first is still out; `"auto"` is the 95th percentile |
/// | `protocol` | none | `http` or `grpc`: what statuses, errors and bodies mean; needs a feature |
/// | `stream` | off | `true` watches the returned stream to its end; needs the feature `stream` |
/// | `idle_timeout` | as `timeout` | how long a stream or a body may stay silent |
/// | `first_item_timeout` | off | makes its first item part of the attempt, with this limit on the two |
/// | `classify_event` | built in | from `http::Event` to `Option<http::EventKind>`: what a server-sent event means |
/// | `key` | none | a `Display` expression over the parameters; each value has its own state |
/// | `cost` | 1 | an integer expression over the parameters: what each attempt takes from `rate_limit` |
/// | `low_priority` | `false` | a `bool` expression over the parameters: whether the call gives way to all others |
/// | `crate` | `::circuit_runtime` | the path of a renamed or re-exported runtime |
///
/// Without a fallback, a refusal reaches the caller through `into_error`, or else `From<CircuitError>`, or else
/// `From<io::Error>`. A `String` needs none of these, nor does a `StatusCode` with the feature `http`.
#[proc_macro_attribute]
pub fn circuit_breaker(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (arguments, item) = (TokenStream::from(arguments), TokenStream::from(item));
    let block = Block::of(&item);
    let expansion = match &block {
        Some(block) => block.guard(arguments),
        None => guard(&arguments, item.clone()),
    };
    let keep_the_item = |error: syn::Error| {
        // It stays, so that its callers still compile and editors still see it.
        let mut tokens = error.into_compile_error();
        tokens.extend(block.and_then(|it| it.unguarded().ok()).unwrap_or(item));
        tokens
    };
    expansion.unwrap_or_else(keep_the_item).into()
}

/// Calls the macro of the given name with every option's row. It is how the runtime gets them.
#[doc(hidden)]
#[proc_macro]
pub fn option_table(callback: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let (callback, rows) = (TokenStream::from(callback), options::rows_for_runtime());
    quote::quote!(#callback! { #rows }).into()
}

/// The text of the manual's page for a module of this name. It is how the runtime's docs get it.
#[doc(hidden)]
#[proc_macro]
pub fn manual_page(module: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let page = manual::page(&module.to_string());
    quote::quote!(#page).into()
}

fn guard(arguments: &TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let (inherited, own) = Inherited::split_off(arguments.clone());
    if let Some(inherited) = &inherited
        && let Some(method) = inherited.pass_on(&own, &item)?
    {
        return Ok(method);
    }
    let mut options: Options = syn::parse2(own)?;
    let function: Function = syn::parse2(item)?;
    if let Some(inherited) = inherited {
        options.inherit(inherited.options()?, function.is_async())?;
    }
    options.check_together()?;
    options.find_expressions(&function.parameters());
    expand::expand(&options, arguments, function)
}
