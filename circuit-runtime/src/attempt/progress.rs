//! Follows an attempt's body as it is run, suspended and dropped.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::nesting::{Inside, Marks};
use crate::machine::Stay;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The body or a predicate is running, so a drop can only be a panic in one of them.
    Running,
    /// The caller has control, and may drop the call.
    Waiting,
    /// It holds nothing: it has not been admitted, or it has ended.
    Idle,
}

#[derive(Debug)]
pub(crate) struct Progress {
    /// The circuit's address.
    pub(super) circuit: usize,
    pub(super) stay: Stay,
    pub(super) marks: Marks,
    pub(super) stage: Stage,
    /// Unless an option or a recorder needs it, the clock is first read when the call has to wait.
    pub(super) started: Option<Instant>,
}

impl Progress {
    #[inline]
    pub(crate) fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        self.stage = Stage::Running;
        let _inside = Inside::enter(self.circuit, self.stay, &mut self.marks);
        body()
    }

    /// Hands control back to the caller.
    #[inline]
    pub(super) fn wait(&mut self) {
        self.stage = Stage::Waiting;
        self.started.get_or_insert_with(Instant::now);
    }

    /// Polls the body, and drops it once it is done.
    #[inline(always)]
    pub(crate) fn poll<F: Future>(
        &mut self,
        mut body: Pin<&mut Option<F>>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output> {
        let future = body.as_mut().as_pin_mut().expect("a call was polled after it ended");
        self.stage = Stage::Running;
        let inside = Inside::enter(self.circuit, self.stay, &mut self.marks);
        if let Poll::Ready(output) = future.poll(cx) {
            body.set(None);
            return Poll::Ready(output);
        }
        drop(inside);
        self.wait();
        Poll::Pending
    }

    /// Drops an unfinished body inside the attempt, so that the calls dropped with it are nested.
    #[inline]
    pub(crate) fn discard<F>(&mut self, mut body: Pin<&mut Option<F>>) {
        if body.is_some() {
            let _inside = Inside::enter(self.circuit, self.stay, &mut self.marks);
            body.set(None);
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

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.progress.poll(this.body, cx)
    }
}
