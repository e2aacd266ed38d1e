//! The order service's side of the calls. This is the file to read.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;

use circuit_runtime::{CallError, CircuitError, circuit_breaker};
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum PayError {
    #[error("the card was declined")]
    Declined,
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Circuit(#[from] CircuitError),
}

pub enum Quote {
    Fresh,
    /// From the cache, because the breaker refused the call or because the call failed.
    Stale {
        refused: bool,
    },
}

pub struct Orders {
    client: reqwest::Client,
    payments: SocketAddr,
    last_prices: Mutex<HashMap<String, String>>,
}

impl Orders {
    pub fn new(payments: SocketAddr) -> reqwest::Result<Self> {
        Ok(Self { client: circuit_examples::client()?, payments, last_prices: Mutex::default() })
    }

    /// A quote is safe to drop, and an old one will do.
    #[circuit_breaker(name = "payments", timeout = "1s", fallback = Self::last_quote)]
    pub async fn quote(&self, item: &str) -> Result<(String, Quote), PayError> {
        let request = self.client.get(format!("http://{}/quote/{item}", self.payments));
        let price = request.send().await?.error_for_status()?.text().await?;
        self.last_prices.lock().unwrap().insert(item.to_owned(), price.clone());
        Ok((price, Quote::Fresh))
    }

    fn last_quote(
        &self,
        item: &str,
        why: CallError<PayError>,
    ) -> Result<(String, Quote), PayError> {
        let refused = matches!(&why, CallError::Circuit(it) if crate::timeline::is_refusal(it));
        match self.last_prices.lock().unwrap().get(item) {
            Some(price) => Ok((price.clone(), Quote::Stale { refused })),
            None => Err(why.into_error()),
        }
    }

    /// The same breaker. A charge has no fallback, because only the payment service can say that
    /// it was paid. A declined card says nothing about the service's health, so it is ignored.
    #[circuit_breaker(name = "payments", ignore = |error| matches!(error, PayError::Declined))]
    pub async fn charge(&self, card: &str) -> Result<(), PayError> {
        let request = self.client.post(format!("http://{}/charge/{card}", self.payments));
        let response = request.send().await?;
        if response.status() == StatusCode::PAYMENT_REQUIRED {
            return Err(PayError::Declined);
        }
        response.error_for_status()?;
        Ok(())
    }
}
