use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "web", protocol = smtp)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "web", idle_timeout = "1s")]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

fn main() {}
