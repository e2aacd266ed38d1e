use std::io;
use std::time::Duration;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", retries = 2, backoff = |attempt| Duration::from_secs(attempt))]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", slow_call = limit)]
pub async fn call_1(limit: Duration) -> io::Result<Duration> {
    Ok(limit)
}

#[circuit_breaker(name = "payments", deadline = "2s")]
pub fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", retry_if = |_| true)]
pub fn call_3() -> io::Result<()> {
    Ok(())
}

fn main() {}
