use std::io;

use circuit_runtime::{CallError, circuit_breaker};

#[circuit_breaker(name = "prices", fallback = forgets_the_reason)]
pub async fn first(sku: &str) -> io::Result<usize> {
    Ok(sku.len())
}

async fn forgets_the_reason(sku: &str) -> io::Result<usize> {
    Ok(sku.len())
}

#[circuit_breaker(name = "prices", fallback = takes_the_plain_error)]
pub async fn second(sku: &str) -> io::Result<usize> {
    Ok(sku.len())
}

async fn takes_the_plain_error(sku: &str, _why: io::Error) -> io::Result<usize> {
    Ok(sku.len())
}

#[circuit_breaker(name = "prices", fallback = forgets_the_arguments)]
pub async fn third(sku: &str) -> io::Result<usize> {
    Ok(sku.len())
}

async fn forgets_the_arguments(_why: CallError<io::Error>) -> io::Result<usize> {
    Ok(0)
}

fn main() {}

//~ 5:47 the fallback must take the function's own arguments, and then a `CallError<
//~ 5:47 E0061
//~ 14:47 the fallback must take the function's own arguments, and then a `CallError<
//~ 14:47 E0308
//~ 23:47 the fallback must take the function's own arguments, and then a `CallError<
//~ 23:47 E0061
