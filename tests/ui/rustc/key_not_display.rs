use std::io;

use circuit_runtime::circuit_breaker;

pub struct Tenant;

#[circuit_breaker(name = "orders", key = tenant)]
pub async fn place(tenant: &Tenant) -> io::Result<()> {
    Ok(())
}

fn main() {}

//~ 7:42 E0277
