use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "webhooks", key = "host")]
pub fn deliver(host: &str) -> std::io::Result<usize> {
    Ok(host.len())
}

fn main() {}
