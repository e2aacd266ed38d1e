use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "mail")]
pub fn send() -> impl Future<Output = io::Result<()>> {
    std::future::ready(Ok(()))
}

fn main() {}
