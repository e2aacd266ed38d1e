use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "prices")]
pub async fn price(sku: &str) -> io::Result<usize> {
    let length = sku.len() + ;
    Ok(length)
}

fn main() {
    let _future = price("tea");
}

//~ 7:30 expected expression
