use std::io;

use circuit_runtime::circuit_breaker;

pub struct Order(Vec<u8>);

#[circuit_breaker(name = "orders", retries = 2)]
pub async fn place(order: Order) -> io::Result<usize> {
    Ok(order.0.len())
}

fn main() {}

//~ 8:27 `Order` must be `Clone`, because a retry, a hedge or the fallback needs this argument again
