use std::io;

use circuit_runtime::{CallError, circuit_breaker};

pub struct Client;

impl Client {
    #[circuit_breaker(name = "prices", fallback = cached)]
    pub async fn price(&self) -> io::Result<u32> {
        Ok(1)
    }

    pub async fn cached(&self, _why: CallError<io::Error>) -> io::Result<u32> {
        Ok(0)
    }
}

fn main() {}

//~ 8:51 E0425
