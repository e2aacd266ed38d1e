use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "mail")]
pub async fn send() {}

fn main() {}
