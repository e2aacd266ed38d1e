use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "prices")]
#[deny(warnings)]
pub async fn price(unused: String, mut unchanged: u32) -> io::Result<u32> {
    Ok(unchanged)
}

fn main() {}

//~ 7:36 unused_mut
//~ 7:20 unused_variables
