use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", backoff = "1s")]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

fn main() {}
