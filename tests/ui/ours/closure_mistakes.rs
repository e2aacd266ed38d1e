use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "files", ignore = io::ErrorKind::NotFound)]
pub async fn variant() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "files", fallback = |_| variant().await)]
pub async fn awaits() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "files", ignore = |error, path| path.is_empty())]
pub async fn two_values(path: &str) -> io::Result<usize> {
    Ok(path.len())
}

#[circuit_breaker(name = "files", fallback = |_| Ok(()), into_error = io::Error::other)]
pub async fn both() -> io::Result<()> {
    Ok(())
}

fn main() {}
