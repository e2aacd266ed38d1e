use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "api", timeout = millis, retries = ratio)]
pub async fn expressions(millis: u64, ratio: f32) -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "api", ignore = str::is_empty)]
pub async fn predicate() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "api", into_error = |error| error.to_string())]
pub async fn conversion() -> io::Result<()> {
    Ok(())
}

const LETTER: char = 'a';

#[circuit_breaker(name = "api", min_calls = LETTER)]
pub async fn constant() -> io::Result<()> {
    Ok(())
}

fn main() {}

//~ 5:43 a time limit is a `Duration` or an `Option<Duration>`, not `u64`
//~ 5:61 this option is a whole number, not `f32`
//~ 10:42 E0308
//~ 15:54 E0308
//~ 22:45 E0599
