use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "payments", failure_rat = 50)]
pub async fn call_0() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", failureRate = 50)]
pub async fn call_1() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", open-for = "5s")]
pub async fn call_2() -> io::Result<()> {
    Ok(())
}

#[circuit_breaker(name = "payments", colour = "red")]
pub async fn call_3() -> io::Result<()> {
    Ok(())
}

fn main() {
    // The functions are still there, so their callers get no errors.
    let _future = call_0();
}
