use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", window = 10, window = 20)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

fn main() {}
