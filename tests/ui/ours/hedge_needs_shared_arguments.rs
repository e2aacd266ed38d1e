use circuit_runtime::circuit_breaker;
use std::io;

struct Pool;

impl Pool {
    #[circuit_breaker(name = "pool", hedge_after = "auto")]
    async fn query(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[circuit_breaker(name = "files", hedge_after = "50ms")]
async fn read(_path: &str, _buffer: &mut Vec<u8>) -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "files", hedge_after = "50ms")]
fn read_blocking() -> io::Result<()> {
    Ok(())
}

fn main() {}
