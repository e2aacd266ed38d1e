use circuit_runtime::circuit_breaker;

#[derive(Debug)]
pub struct PayError;

#[circuit_breaker(name = "payments")]
pub async fn charge() -> Result<(), PayError> {
    Err(PayError)
}

fn main() {}

//~ 7:37 `PayError` has no way to say that the breaker refused a call
