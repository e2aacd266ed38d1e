use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "disk", timeout = "1s")]
pub fn read() -> io::Result<()> {
    Ok(())
}

fn main() {}
