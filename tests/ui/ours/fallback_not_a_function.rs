use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", fallback = "cached")]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", fallback = cached())]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", fallback = self.cached())]
pub async fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", fallback = Ok(()))]
pub async fn call_3() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", fallback = || Ok(()))]
pub async fn call_4() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", ignore = [Declined])]
pub async fn call_5() -> io::Result<()> {
    Ok(())
}

fn main() {}
