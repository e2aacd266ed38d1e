//! Follows an attempt's body as it is run, suspended and dropped.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::nesting::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The body or a predicate is running, so a drop can only be a panic in one of them.
    Running,
    /// The caller has control, and may drop the call.
    Waiting,
    Ended,
}

#[derive(Debug)]
pub(crate) struct Progress {
    pub(super) frame: Frame,
    pub(super) stage: Stage,
    /// Unless an option or a recorder needs it, the clock is first read when the call has to wait.
    pub(super) started: Option<Instant>,
}

impl Progress {
    #[inline]
    pub(crate) fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        self.stage = Stage::Running;
        self.frame.around(body)
    }

    /// Hands control back to the caller.
    #[inline]
    pub(crate) fn wait(&mut self) {
        self.stage = Stage::Waiting;
        self.started.get_or_insert_with(Instant::now);
    }

    /// Polls the body, and drops it once it is done.
    #[inline]
    pub(crate) fn poll<F: Future>(
        &mut self,
        mut body: Pin<&mut Option<F>>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output> {
        let poll: Poll<F::Output> = self.run(|| {
            let future = body.as_mut().as_pin_mut().expect("a call was polled after it ended");
            let poll: Poll<F::Output> = future.poll(cx);
            if poll.is_ready() {
                body.set(None);
            }
            poll
        });
        if poll.is_pending() {
            self.wait();
        }
        poll
    }

    /// Drops an unfinished body inside the attempt, so that the calls dropped with it are nested.
    #[inline]
    pub(crate) fn discard<F>(&mut self, mut body: Pin<&mut Option<F>>) {
        if body.is_some() {
            self.frame.around(|| body.set(None));
        }
    }
}

pin_project! {
    /// An attempt's body as a future.
    pub struct Watch<'a, F> {
        progress: &'a mut Progress,
        #[pin]
        body: Option<F>,
    }

    impl<'a, F> PinnedDrop for Watch<'a, F> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            this.progress.discard(this.body);
        }
    }
}

impl<'a, F> Watch<'a, F> {
    #[inline]
    pub(super) fn new(progress: &'a mut Progress, body: F) -> Self {
        Self { progress, body: Some(body) }
    }
}

impl<F: Future> Future for Watch<'_, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.progress.poll(this.body, cx)
    }
}
