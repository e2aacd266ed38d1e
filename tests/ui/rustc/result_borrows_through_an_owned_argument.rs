use std::io;

use circuit_runtime::circuit_breaker;

pub struct Builder<'a>(&'a mut Vec<u8>);

impl<'a> Builder<'a> {
    #[circuit_breaker(name = "db", retries = 2)]
    pub async fn start(self) -> io::Result<&'a mut Vec<u8>> {
        Ok(self.0)
    }
}

fn main() {}

//~ 8:5 E0499
//~ 9:24 E0499
//~ 9:24 E0597
