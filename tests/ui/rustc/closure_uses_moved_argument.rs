use std::io;

use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "orders", fallback = |_| Ok(order))]
pub async fn place(order: String) -> io::Result<String> {
    Ok(order)
}

fn main() {}

//~ 5:47 order.clone()
