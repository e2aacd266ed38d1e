//! Marks work as giving way to all other calls.

use std::pin::Pin;
use std::task::Poll;

use pin_project_lite::pin_project;

use super::call::{Call, Owner};
use super::context::{self, Context, Inherited};

/// Makes the guarded calls inside `future` give way to all others on the same breaker and key.
///
/// They use what the other calls leave spare, and need no limit to be stated. A call that has to give
/// way is refused as `Full`, unless its function waits. Their own failures do not open the breaker.
///
/// A spawned task does not inherit the priority: wrap it again.
///
/// ```
/// use circuit_runtime::{circuit_breaker, low_priority};
/// use std::io;
///
/// #[circuit_breaker(name = "db", wait_while_open = "1h")]
/// async fn reindex(row: u32) -> io::Result<()> {
///     Ok(())
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> io::Result<()> {
/// low_priority(async {
///     for row in 0..100 {
///         reindex(row).await?;
///     }
///     Ok(())
/// })
/// .await
/// # }
/// ```
pub fn low_priority<F: IntoFuture>(future: F) -> LowPriority<F::IntoFuture> {
    LowPriority { future: future.into_future() }
}

pin_project! {
    /// The future of [`low_priority`].
    #[must_use = "futures do nothing unless they are polled"]
    pub struct LowPriority<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for LowPriority<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<F::Output> {
        let mut context = Context::of_a_wrapper(Inherited { is_low: true, ..context::inherited() });
        let _entered = context.guard();
        self.project().future.poll(cx)
    }
}

impl<B: Owner> Call<B> {
    /// Applies the option `low_priority`. `false` does not raise a priority that is inherited.
    #[inline]
    pub fn lower_priority_if(&mut self, is_low: bool) {
        self.schedule.is_low = is_low;
    }
}
