use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = host)]
pub fn get(host: &str) -> io::Result<usize> {
    Ok(host.len())
}

pub struct Client;

impl Client {
    pub const NAME: &str = "payments";

    #[circuit_breaker(name = Self::NAME)]
    pub fn charge(&self) -> io::Result<()> {
        Ok(())
    }
}

fn main() {}
