//! Notices that a request was carried out and redirected, which reqwest's errors do not say.
//!
//! A `POST` that is answered with "see other" has been carried out. If the other place then refuses
//! the connection, the error reads exactly as if the `POST` had never left. But reqwest keeps the body
//! for as long as it may have to send it, and drops it on following such a redirect.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use reqwest::{Body, Request};

struct Tracked {
    body: Body,
    _alive: Arc<()>,
}

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes().unwrap_or_default()
    }
}

/// Sends a request whose body is in memory, and sets `was_carried_out` if it is redirected.
pub(super) async fn watch<F: Future>(
    mut request: Request,
    was_carried_out: &AtomicBool,
    send: impl FnOnce(Request) -> F,
) -> F::Output {
    let (body, alive) = (request.body_mut().take().unwrap_or_default(), Arc::new(()));
    *request.body_mut() =
        Some(Bytes::from_owner(Tracked { body, _alive: Arc::clone(&alive) }).into());
    let mut response = pin!(send(request));
    poll_fn(|cx| {
        was_carried_out.fetch_or(Arc::strong_count(&alive) == 1, Relaxed);
        response.as_mut().poll(cx)
    })
    .await
}
