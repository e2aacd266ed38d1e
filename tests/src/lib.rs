//! What the tests share.

#[cfg(doctest)]
mod docs;
mod log;
mod page;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use circuit_runtime::{
    Breaker, CallError, CircuitError, CircuitErrorKind, Config, ConfigBuilder, Permit, Policy,
    Settings,
};

pub use log::Log;
pub use page::{Exporter, Page};

/// The error of a pretend dependency.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The dependency is unwell.
    #[error("down")]
    Down,
    /// The dependency is well, and says no.
    #[error("declined")]
    Declined,
    /// The breaker stepped in.
    #[error(transparent)]
    Circuit(#[from] CircuitError),
}

/// The result of a pretend dependency.
pub type Answer<T = ()> = Result<T, Fault>;

/// The kind of the breaker's error, if the result is one.
pub fn kind<T>(result: &Answer<T>) -> Option<CircuitErrorKind> {
    match result {
        Err(Fault::Circuit(error)) => Some(error.kind()),
        _ => None,
    }
}

/// Milliseconds.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Reads settings that are written as JSON.
pub fn settings(json: serde_json::Value) -> Settings {
    serde_json::from_value(json).unwrap()
}

/// An unlisted breaker named `test`.
pub fn build(config: ConfigBuilder) -> Breaker {
    Breaker::new("test", config.build().unwrap())
}

/// The classic breaker, with a fixed wait of a minute.
pub fn classic() -> ConfigBuilder {
    Config::builder().adaptive(false).open_for(secs(60))
}

/// The adaptive breaker with a stated rate, which opens as soon as half of the window has failed.
pub fn literal() -> ConfigBuilder {
    Config::builder().failure_rate(50.0)
}

/// A listed breaker.
pub fn named(name: &str) -> Breaker {
    circuit_runtime::breaker(name).unwrap()
}

/// Makes calls that succeed.
pub fn succeed(breaker: &Breaker, calls: u32) {
    (0..calls).for_each(|_| breaker.try_acquire().unwrap().success());
}

/// Makes calls that fail.
pub fn fail(breaker: &Breaker, calls: u32) {
    (0..calls).for_each(|_| breaker.try_acquire().unwrap().failure());
}

/// Fails calls until the breaker opens, and returns how many that took.
pub fn trip(breaker: &Breaker) -> usize {
    let fail_one = |_: &u32| breaker.try_acquire().map(|permit| permit.failure()).is_ok();
    let calls = (0..10_000).take_while(fail_one).count();
    assert!(calls < 10_000, "the breaker never opened");
    calls
}

/// Opens the breaker and waits, on the paused clock, until it is half-open.
pub async fn half_open(breaker: &Breaker) {
    trip(breaker);
    tokio::time::advance(breaker.snapshot().retry_after.unwrap()).await;
}

/// Starts calls, and holds their permits for a time on the paused clock.
pub async fn hold(breaker: &Breaker, calls: u32, millis: u64) -> Vec<Permit> {
    let permits = (0..calls).map(|_| breaker.try_acquire().unwrap()).collect();
    tokio::time::advance(ms(millis)).await;
    permits
}

/// Shows a breaker 100 successes of this length.
pub async fn accustom(breaker: &Breaker, millis: u64) {
    hold(breaker, 100, millis).await.into_iter().for_each(Permit::success);
}

/// A default breaker that has seen 100 successes of this length.
pub async fn used_to(millis: u64) -> Breaker {
    let breaker = build(Config::builder());
    accustom(&breaker, millis).await;
    breaker
}

/// Like [`used_to`], with a stated `failure_rate`.
pub async fn literal_used_to(millis: u64) -> Breaker {
    let breaker = build(literal());
    accustom(&breaker, millis).await;
    breaker
}

/// Whether it refuses one of three calls, a tenth of a second apart, that leave at once. That is
/// enough to confirm a hang.
pub async fn finds_a_hang(breaker: &Breaker) -> bool {
    for _ in 0..2 {
        drop(breaker.try_acquire());
        tokio::time::advance(ms(100)).await;
    }
    breaker.try_acquire().is_err()
}

/// Makes a call that waits for up to five minutes.
pub async fn patiently<F: Future<Output = Answer>>(
    breaker: &Breaker,
    body: impl FnMut() -> F,
) -> Answer {
    let policy = Policy::builder().wait_while_open(secs(300)).build().unwrap();
    policy.call(breaker, body).await.map_err(CallError::into_error)
}

/// What some work gives, and how long it took on tokio's clock.
pub async fn timed<R>(work: impl Future<Output = R>) -> (R, Duration) {
    let began = tokio::time::Instant::now();
    (work.await, began.elapsed())
}

/// The window's calls, failures and slow calls.
pub fn counts(breaker: &Breaker) -> (u64, u64, u64) {
    let snapshot = breaker.snapshot();
    (snapshot.calls, snapshot.failed, snapshot.slow)
}

/// Polls a future once.
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Starts a call that is expected to wait.
pub fn start<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(poll_once(future.as_mut()).is_pending(), "the call ended at once");
    future
}

/// Runs a future that needs no runtime.
pub fn finish<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = poll_once(future.as_mut()) {
            return output;
        }
    }
}

/// Is pending once, as I/O is.
pub async fn pending_once() {
    let mut polled = false;
    std::future::poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Panics without printing, for tests that do so thousands of times.
pub fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("a planned panic"))
}
