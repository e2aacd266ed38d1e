//! An argument that is needed again is cloned if it can be, and otherwise lent to the body.

use std::cell::Cell;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, circuit_breaker};
use circuit_tests::{Answer, Fault, pending_once};
use tracing::instrument;

use crate::assert_send;

/// Neither `Clone` nor `Sync`.
#[derive(Debug, Default)]
struct Request {
    attempts: Cell<usize>,
}

impl Request {
    /// Fails the first time.
    fn attempt(&self) -> Answer<usize> {
        self.attempts.set(self.attempts.get() + 1);
        if self.attempts.get() == 1 { Err(Fault::Down) } else { Ok(self.attempts.get()) }
    }

    #[circuit_breaker(name = "lending", retries = 1)]
    async fn send(self, path: impl AsRef<str>, owned: String) -> Answer<String> {
        pending_once().await;
        Ok(owned + path.as_ref() + &self.attempt()?.to_string())
    }

    #[instrument]
    #[circuit_breaker(name = "lending", retries = 1)]
    async fn traced(self, other: &mut Self) -> Answer<usize> {
        pending_once().await;
        Ok(self.attempt()? + other.attempts.get())
    }

    #[circuit_breaker(name = "lending", fallback = Self::again)]
    fn blocking(self) -> Answer<usize> {
        self.attempt()
    }

    fn again(self, _why: CallError<Fault>) -> Answer<usize> {
        self.attempt()
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_argument_that_the_body_moves_has_to_be_clone() {
    let _guard = isolate();
    assert_eq!(assert_send(Request::default().send("/", "a".into())).await.unwrap(), "a/2");
    assert_eq!(assert_send(Request::default().traced(&mut Request::default())).await, Ok(2));
    assert_eq!(Request::default().blocking(), Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_retry_starts_from_the_original_of_a_clone_and_sees_the_changes_to_what_is_lent() {
    struct Json<T>(T);
    struct Counter(usize);

    #[circuit_breaker(name = "lending", retries = 2)]
    async fn change(mut cloned: Vec<u8>, Json(mut lent): Json<Counter>) -> Answer<(usize, usize)> {
        cloned.push(1);
        lent.0 += 1;
        pending_once().await;
        if lent.0 < 3 { Err(Fault::Down) } else { Ok((cloned.len(), lent.0)) }
    }

    let _guard = isolate();
    assert_eq!(change(Vec::new(), Json(Counter(0))).await, Ok((1, 3)));
}
