//! The payment service: a real HTTP server that can be broken and mended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};

#[derive(Default)]
pub struct Payments {
    pub broken: AtomicBool,
    /// Requests that arrived.
    pub reached: AtomicU32,
    /// Cards that were really charged.
    pub charged: AtomicU32,
}

impl Payments {
    pub fn app(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/quote/{item}", get(quote))
            .route("/charge/{card}", post(charge))
            .with_state(Arc::clone(self))
    }

    fn receive(&self) -> Result<(), StatusCode> {
        self.reached.fetch_add(1, Relaxed);
        if self.broken.load(Relaxed) { Err(StatusCode::SERVICE_UNAVAILABLE) } else { Ok(()) }
    }
}

async fn quote(
    State(service): State<Arc<Payments>>,
    Path(item): Path<String>,
) -> Result<String, StatusCode> {
    service.receive()?;
    Ok(format!("{}.50", item.len()))
}

async fn charge(
    State(service): State<Arc<Payments>>,
    Path(card): Path<String>,
) -> Result<(), StatusCode> {
    service.receive()?;
    if card == "expired" {
        return Err(StatusCode::PAYMENT_REQUIRED);
    }
    service.charged.fetch_add(1, Relaxed);
    Ok(())
}
