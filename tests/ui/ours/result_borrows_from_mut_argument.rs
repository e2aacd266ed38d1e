use std::io;

use circuit_runtime::circuit_breaker;

pub struct Cache(String);

impl Cache {
    #[circuit_breaker(name = "cache", retries = 2)]
    pub async fn load(&mut self) -> io::Result<&str> {
        Ok(&self.0)
    }
}

fn main() {}
