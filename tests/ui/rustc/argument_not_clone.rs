use std::io;

use circuit_runtime::circuit_breaker;

pub struct Order(Vec<u8>);

#[circuit_breaker(name = "orders", retries = 2)]
pub async fn place(order: Order) -> io::Result<Vec<u8>> {
    Ok(order.0)
}

#[circuit_breaker(name = "orders", retries = 2)]
pub async fn label(text: impl Into<String>) -> io::Result<String> {
    Ok(text.into())
}

#[circuit_breaker(name = "orders", hedge_after = "auto")]
pub async fn read(order: Order) -> io::Result<usize> {
    Ok(order.0.len())
}

fn main() {}

//~ 8:20 consider implementing `Clone`
//~ 13:20 consider constraining this type parameter with `Clone`
//~ 18:26 #[derive(Clone)]
