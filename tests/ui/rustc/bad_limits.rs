use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", rate_limit = 100)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", rate_limit = "0.5/s")]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", retry_budget = 0.2)]
pub async fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", retries = 1, backoff = "30s", max_backoff = "10s")]
pub async fn call_3() -> io::Result<()> {
    Ok(())
}

fn main() {}

//~ 5:51 a rate limit is calls for each period
//~ 10:51 a rate limit allows a whole number of calls
//~ 15:53 not a ratio
//~ 20:82 `max_backoff` is shorter than `backoff`
