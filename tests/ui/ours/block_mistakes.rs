use std::io;

use circuit_runtime::circuit_breaker;

pub struct Client;

#[circuit_breaker(name = "payments")]
impl Client {
    async fn private(&self) -> io::Result<()> {
        Ok(())
    }
}

#[circuit_breaker(timeout = "1s")]
impl Client {
    #[circuit_breaker(retries = 2)]
    pub async fn unnamed(&self) -> io::Result<()> {
        self.private().await
    }
}

#[circuit_breaker(name = "payments", failure_rate = 50)]
impl Client {
    #[circuit_breaker(failure_rate = 10)]
    pub async fn disagrees(&self) -> io::Result<()> {
        Ok(())
    }

    #[circuit_breaker(skip, retries = 2)]
    pub async fn undecided(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn passes_on(&self) -> impl Future<Output = io::Result<()>> {
        self.private()
    }
}

#[circuit_breaker(skip)]
pub async fn alone() -> io::Result<()> {
    Ok(())
}

fn main() {}
