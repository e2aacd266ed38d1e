use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "api", protocol = http)]
pub async fn get() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "api", protocol = grpc)]
pub async fn ask() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "api", stream = true)]
pub async fn watch() -> io::Result<()> {
    Ok(())
}

pub struct Response;

#[circuit_breaker(name = "api")]
pub async fn handle() -> Result<(), Response> {
    Ok(())
}

fn main() {}

//~ 5:33 `cargo add circuit-runtime --features http`
//~ 10:33 `cargo add circuit-runtime --features tonic`
//~ 15:33 `cargo add circuit-runtime --features stream`
//~ 23:37 `cargo add circuit-runtime --features axum`
