use circuit_runtime::circuit_breaker;

#[derive(Debug)]
pub struct PayError;

#[circuit_breaker(name = "payments")]
pub async fn charge() -> Result<(), PayError> {
    Err(PayError)
}

fn main() {}
