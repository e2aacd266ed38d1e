//! One time limit for everything that a request does.

use std::cell::Cell;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use pin_project_lite::pin_project;

use super::context::{self, Context, Inherited};
use crate::base::time::{Moment, Span};

thread_local! {
    /// The end and the whole length of the nearest `with_deadline` that is being polled. A panic may leave a stale
    /// value here. That does no harm, since `allowance` uses the value only for a deadline with the same end.
    static NEAREST: Cell<Option<(Moment, Span)>> = const { Cell::new(None) };
}

/// The whole time that was given by the `with_deadline` which ends at `deadline`.
pub(super) fn allowance(deadline: Moment) -> Option<Span> {
    NEAREST.get().filter(|(end, _)| *end == deadline).map(|(_, allowance)| allowance)
}

/// Gives the guarded calls that `future` makes a deadline, `time` from now. The nearest one wins.
///
/// A call that begins after it is refused. A function that declares `timeout` or `deadline` is also
/// cut short at it. Either way the fallback runs. This wrapper cancels nothing itself.
///
/// A spawned task does not inherit the deadline: wrap it again, with [`time_left`].
///
/// ```
/// use circuit_runtime::{circuit_breaker, with_deadline};
/// use std::{io, time::Duration};
///
/// #[circuit_breaker(name = "reviews", timeout = "5s", fallback = |_| Ok(0))]
/// async fn reviews() -> io::Result<u32> {
///     std::future::pending().await
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> io::Result<()> {
/// assert_eq!(with_deadline(Duration::from_secs(2), reviews()).await?, 0);
/// # Ok(()) }
/// ```
pub fn with_deadline<F: IntoFuture>(time: Duration, future: F) -> WithDeadline<F::IntoFuture> {
    let allowance = Span::new(time);
    WithDeadline {
        deadline: Moment::now().after(allowance),
        allowance,
        future: future.into_future(),
    }
}

/// The time until the nearest deadline around the caller, or `None` if there is none.
///
/// It is zero once the deadline has passed. A `timeout` is not a deadline.
pub fn time_left() -> Option<Duration> {
    let deadline = context::inherited().deadline;
    (deadline != Moment::NEVER).then(|| deadline.since(Moment::now()))
}

pin_project! {
    /// The future of [`with_deadline`].
    #[must_use = "futures do nothing unless they are polled"]
    pub struct WithDeadline<F> {
        deadline: Moment,
        allowance: Span,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for WithDeadline<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let inherited = context::inherited();
        let (deadline, around) = (inherited.deadline.min(*this.deadline), NEAREST.get());
        if deadline == *this.deadline {
            NEAREST.set(Some((deadline, *this.allowance)));
        }
        let mut context = Context::of_a_wrapper(Inherited { deadline, ..inherited });
        let _entered = context.guard();
        let poll = this.future.poll(cx);
        NEAREST.set(around);
        poll
    }
}
