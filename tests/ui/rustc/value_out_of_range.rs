use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", failure_rate = 0.5)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", failure_rate = 0)]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", failure_rate = 150)]
pub async fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", failure_rate = f64::NAN)]
pub async fn call_3() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", window = 0)]
pub async fn call_4() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", open_for = 30)]
pub async fn call_5() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", timeout = "30")]
pub async fn call_6() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", open_for = "off")]
pub async fn call_7() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "")]
pub async fn call_8() -> io::Result<()> {
    Ok(())
}

fn main() {}
