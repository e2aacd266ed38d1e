use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments")]
pub struct Client;

pub trait Payments {
    #[circuit_breaker(name = "payments")]
    fn charge(&self) -> io::Result<()>;
}

#[circuit_breaker(name = "payments")]
pub const fn at_compile_time() -> io::Result<()> {
    Ok(())
}

fn main() {}
