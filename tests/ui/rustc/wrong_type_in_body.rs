use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "prices")]
pub async fn price() -> io::Result<u32> {
    7
}

#[circuit_breaker(name = "prices")]
pub async fn stray_semicolon() -> io::Result<u32> {
    Ok(7);
}

fn main() {}

//~ 7:5 E0308
//~ 11:51 E0308
