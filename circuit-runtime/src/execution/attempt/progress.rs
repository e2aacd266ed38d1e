//! Follows an attempt's body as it is run, suspended and dropped.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::base::time::Moment;
use pin_project_lite::pin_project;

use super::nesting::{self, Marks};
use crate::policies::breaker::Generation;

/// While `Running` or `Dropping`, the attempt is on its thread's stack of attempts. It is never
/// left in either when control goes back to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It holds nothing: it has not been admitted, or it has ended.
    Idle,
    /// The body or a predicate is running, so a drop can only be a panic in one of them.
    Running,
    /// The caller has control.
    Waiting,
    /// The caller is dropping the body.
    Dropping,
}

#[derive(Debug)]
pub(crate) struct Progress {
    pub(super) stage: Stage,
    pub(super) generation: Generation,
    pub(super) marks: Marks,
    /// Unless an option or a recorder needs it, the clock is first read when the call has to wait.
    pub(super) started: Option<Moment>,
    /// The circuit's address.
    circuit: usize,
    /// Another attempt is below it on the stack.
    stacked: bool,
}

impl Progress {
    pub(super) const IDLE: Self = Self {
        stage: Stage::Idle,
        generation: 0,
        marks: Marks::NONE,
        started: None,
        circuit: 0,
        stacked: false,
    };

    #[inline(always)]
    pub(super) fn start(&mut self, circuit: usize, generation: Generation) {
        (self.circuit, self.generation) = (circuit, generation);
        self.enter(Stage::Running);
    }

    #[inline]
    pub(crate) fn suspend(&mut self) {
        self.leave(Stage::Waiting);
        self.started.get_or_insert_with(Moment::now);
    }

    #[inline]
    pub(crate) fn resume(&mut self) {
        if self.stage == Stage::Waiting {
            self.enter(Stage::Running);
        }
    }

    /// Comes before a waiting body is dropped, so that the calls dropped with it are nested.
    #[inline]
    pub(crate) fn discard(&mut self) {
        if self.stage == Stage::Waiting {
            self.enter(Stage::Dropping);
        }
    }

    #[inline(always)]
    pub(super) fn leave(&mut self, next: Stage) {
        self.marks = nesting::leave(self.stacked);
        self.stage = next;
    }

    #[inline(always)]
    fn enter(&mut self, stage: Stage) {
        self.stacked = nesting::enter(self.circuit, self.generation, self.marks);
        self.stage = stage;
    }
}

pin_project! {
    /// An attempt's body as a future.
    pub struct Watch<'a, F> {
        progress: &'a mut Progress,
        #[pin]
        body: F,
    }

    impl<'a, F> PinnedDrop for Watch<'a, F> {
        fn drop(this: Pin<&mut Self>) {
            this.project().progress.discard();
        }
    }
}

impl<'a, F> Watch<'a, F> {
    #[inline]
    pub(super) fn new(progress: &'a mut Progress, body: F) -> Self {
        Self { progress, body }
    }
}

impl<F: Future> Future for Watch<'_, F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.progress.resume();
        let poll = this.body.poll(cx);
        if poll.is_pending() {
            this.progress.suspend();
        }
        poll
    }
}
