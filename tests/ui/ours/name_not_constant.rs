use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = host)]
pub fn get(host: &str) -> io::Result<usize> {
    Ok(host.len())
}

fn main() {}
