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

//~ 5:53 a rate is a percentage from 1 to 100, not a ratio: write 50 for half
//~ 10:53 a rate is a percentage from 1 to 100: write a number such as 50
//~ 15:53 a rate is a percentage from 1 to 100: write a number such as 50
//~ 20:53 a rate is a percentage from 1 to 100: write a number such as 50
//~ 25:47 a window is 1 to 100000 calls, or whole seconds from 1s to 1h: write 100 or "60s"
//~ 30:49 a duration needs a unit: write a string such as "500ms", "30s" or "2m"
//~ 35:48 a duration needs a unit: write a string such as "500ms", "30s" or "2m"
//~ 40:49 this option cannot be off: give it a value, or leave it out
//~ 45:26 a breaker's name cannot be empty: name the dependency, such as "payments"
