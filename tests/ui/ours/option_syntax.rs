use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name: "payments")]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments" window = 10)]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", fallback)]
pub async fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", open_for = 30s)]
pub async fn call_3() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", slow_call = off)]
pub async fn call_4() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", retries = true)]
pub async fn call_5() -> io::Result<()> {
    Ok(())
}

fn main() {}
