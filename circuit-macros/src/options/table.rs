//! Every option, in one row each. The runtime builds its own view of them from these rows.

use super::row::Row;
use super::row::Takes::*;

#[rustfmt::skip]
pub(super) const OPTIONS: &[Row] = &[
    Row::breaker("name", Name, "\"payments\""),
    Row::breaker("failure_rate", Percent, "50").default("learned").classic("50").elsewhere(&["failureRateThreshold"]),
    Row::breaker("window", Window, "100").default("100").elsewhere(&["slidingWindowSize", "slidingWindow", "windowSize"]),
    Row::breaker("min_calls", Count, "20").default("20").elsewhere(&["minimumNumberOfCalls"]),
    Row::breaker("consecutive_failures", Count, "5").or_off(),
    Row::breaker("slow_call", Time, "\"2s\"").or_off().elsewhere(&["slowCallDurationThreshold"]),
    Row::breaker("slow_call_rate", Percent, "50").default("50").needs("slow_call").elsewhere(&["slowCallRateThreshold"]),
    Row::breaker("abandoned_after", TimeOrZero, "\"500ms\"").default("learned").classic("500ms").or_off(),
    Row::breaker("open_for", Time, "\"60s\"").default("learned").classic("1s").elsewhere(&["waitDurationInOpenState", "resetTimeout"]),
    Row::breaker("max_open_for", Time, "\"10m\"").default("learned").classic("6s").or_off().at_least("open_for").elsewhere(&["exponentialMaxWaitDurationInOpenState"]),
    Row::breaker("half_open_calls", Count, "3").default("1").classic("3").elsewhere(&["permittedNumberOfCallsInHalfOpenState"]),
    Row::breaker("max_concurrent", Count, "25").or_off().elsewhere(&["maxConcurrentCalls"]),
    Row::all_keys("max_concurrent_total", Count, "100").or_off(),
    Row::breaker("rate_limit", Rate, "\"100/s\"").or_off().elsewhere(&["limitForPeriod", "limitRefreshPeriod", "rateLimiter"]),
    Row::breaker("rate_scope", RateScope, "\"fleet\"").default("replica").needs("rate_limit"),
    Row::breaker("max_wait", Time, "\"500ms\"").or_off().elsewhere(&["maxWaitDuration"]),
    Row::breaker("max_pause", Time, "\"5m\"").default("60s").classic("off").or_off(),
    Row::breaker("retry_budget", Percent, "20").default("20").or_off(),
    Row::all_keys("max_keys", Count, "10_000").default("10000"),
    Row::breaker("adaptive", Switch, "false").default("on"),
    Row::breaker("control", Control, "\"observe_only\"").or_off(),

    Row::function("fallback", Fallback, "cached").elsewhere(&["fallbackMethod", "recover"]),
    Row::function("into_error", Predicate, "Error::Unavailable"),
    Row::function("ignore", Predicate, "|error| error.is_declined()").elsewhere(&["ignoreExceptions", "ignoreExceptionPredicate"]),
    Row::function("failure_if", Predicate, "|result| result.is_err()").elsewhere(&["recordExceptions", "recordFailurePredicate", "recordResultPredicate"]),
    Row::function("timeout", Time, "\"1s\"").or_off().or_per_call().async_only().elsewhere(&["timeoutDuration"]),
    Row::function("deadline", Time, "\"2s\"").or_off().or_per_call().async_only(),
    Row::function("retries", CountOrZero, "2").default("0").or_per_call().elsewhere(&["maxRetries", "retry"]),
    Row::function("retry_if", Predicate, "|why| matches!(why, CallError::Failed(_))").needs("retries").elsewhere(&["retryExceptions", "retryExceptionPredicate", "retryFor"]),
    Row::function("retry_after", Predicate, "|result| server_wait(result)").elsewhere(&["intervalBiFunction"]),
    Row::function("backoff", TimeOrZero, "\"100ms\"").default("100ms").needs("retries").elsewhere(&["waitDuration"]),
    Row::function("max_backoff", TimeOrZero, "\"10s\"").default("10s").needs("retries").at_least("backoff").elsewhere(&["exponentialMaxWaitDuration"]),
    Row::function("wait_while_open", Time, "\"5m\"").or_off(),
    Row::function("hedge_after", TimeOrAuto, "\"auto\"").or_off().async_only(),
    Row::function("protocol", Protocol, "http"),
    Row::function("stream", Flag, "true"),
    Row::function("idle_timeout", Time, "\"30s\"").or_off(),
    Row::function("first_item_timeout", Time, "\"20s\"").or_off().async_only(),
    Row::function("classify_event", Predicate, "|event| (event.name == \"oops\").then_some(EventKind::Failure)").async_only(),
    Row::function("key", Expression, "host"),
    Row::function("cost", Expression, "prompt.len()"),
    Row::function("low_priority", Expression, "!user.is_paying"),
    Row::function("crate", Crate, "::circuit_runtime"),
];

/// resilience4j's options that have no plain counterpart, in lower case.
#[rustfmt::skip]
pub(super) const ADVICE: &[(&str, &str)] = &[
    ("slidingwindowtype", "the value says which kind it is: `window = 100` counts calls and `window = \"60s\"` counts time"),
    ("maxattempts", "write `retries`, which leaves out the first call: 3 attempts are `retries = 2`"),
    ("automatictransitionfromopentohalfopenenabled", "leave it out: an open breaker always becomes half-open when its wait is over"),
    ("maxwaitdurationinhalfopenstate", "leave it out: new trials are admitted whether or not earlier ones have ended"),
    ("enableexponentialbackoff", "leave it out: retry pauses always double, and the open wait doubles up to `max_open_for`"),
    ("exponentialbackoffmultiplier", "leave it out: retry pauses always double"),
    ("registerhealthindicator", "leave it out: an open breaker never fails a health check, and the feature `admin` shows its state"),
];
