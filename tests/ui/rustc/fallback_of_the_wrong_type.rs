use std::io;

use circuit_runtime::{CallError, circuit_breaker};

#[circuit_breaker(name = "prices", fallback = |_| 0)]
pub async fn plain_value() -> io::Result<u32> {
    Ok(1)
}

#[circuit_breaker(name = "prices", fallback = spare)]
pub async fn other_type() -> io::Result<String> {
    Ok(String::new())
}

#[circuit_breaker(name = "prices", fallback = spare)]
pub fn blocking() -> io::Result<u32> {
    Ok(1)
}

async fn spare(_why: CallError<io::Error>) -> io::Result<u32> {
    Ok(0)
}

fn main() {}

//~ 5:47 the fallback must return the function's own type, `Result<
//~ 10:47 the fallback must return the function's own type, `Result<
//~ 15:47 the fallback must return the function's own type, `Result<
