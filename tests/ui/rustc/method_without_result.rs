use std::io;

use circuit_runtime::circuit_breaker;

pub struct Client;

#[circuit_breaker(name = "api")]
impl Client {
    pub async fn get(&self) -> io::Result<()> {
        Ok(())
    }

    pub async fn is_up(&self) -> bool {
        true
    }
}

fn main() {}

//~ 13:34 `#[circuit_breaker(skip)]` leaves a method out
