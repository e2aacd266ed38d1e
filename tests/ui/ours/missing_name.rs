use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(failure_rate = 50)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker("payments")]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

fn main() {}
