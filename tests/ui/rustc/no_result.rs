use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "prices")]
pub async fn price() -> Option<u32> {
    Some(1)
}

#[circuit_breaker(name = "prices", fallback = |_| Ok(0))]
pub fn count() -> u32 {
    1
}

fn main() {}

//~ 4:25 a function with `#[circuit_breaker]` must return a `Result`
//~ 9:19 a function with `#[circuit_breaker]` must return a `Result`
