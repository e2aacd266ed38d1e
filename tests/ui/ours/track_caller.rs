use circuit_runtime::circuit_breaker;

#[circuit_breaker(name = "disk")]
#[track_caller]
pub fn read() -> std::io::Result<()> {
    Ok(())
}

fn main() {}
