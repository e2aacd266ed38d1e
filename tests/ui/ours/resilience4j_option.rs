use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", failureRateThreshold = 50)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", fallbackMethod = "cached")]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", wait-duration-in-open-state = "5s")]
pub async fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", slidingWindowType = "TIME_BASED")]
pub async fn call_3() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", maxAttempts = 3)]
pub async fn call_4() -> io::Result<()> {
    Ok(())
}

fn main() {}
