//! Which attempts this thread is inside.
//!
//! An attempt is on the stack only while its body is being polled or dropped, so whatever runs
//! then is part of it.

use std::cell::{Cell, RefCell};

use tokio::task;

use crate::circuit::Circuit;
use crate::machine::Stay;

/// What the calls nested in an attempt have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Marks {
    /// One of them was recorded.
    pub(super) recorded: bool,
    /// One of them failed or was refused.
    pub(super) failed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    /// The circuit's address, or 0 for no attempt.
    circuit: usize,
    /// A body can drive a runtime or a `LocalSet`. The tasks that those poll are not nested in it.
    task: Option<task::Id>,
    stay: Stay,
    pub(super) marks: Marks,
}

const NO_FRAME: Frame =
    Frame { circuit: 0, task: None, stay: 0, marks: Marks { recorded: false, failed: false } };

thread_local! {
    /// Kept apart from the rest, so that an attempt inside no other touches one plain cell.
    static INNERMOST: Cell<Frame> = const { Cell::new(NO_FRAME) };
    static OUTER: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

impl Frame {
    #[inline]
    pub(super) fn new(circuit: &Circuit, stay: Stay) -> Self {
        Self { circuit: address(circuit), stay, ..NO_FRAME }
    }

    /// Runs `body` with this frame on the stack, and collects the marks made meanwhile.
    #[inline]
    pub(super) fn around<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let outer: Frame = INNERMOST.replace(Self { task: task::try_id(), ..*self });
        let stacked: bool = outer.circuit != 0;
        if stacked {
            push(outer);
        }
        let _leave = Leave { marks: &mut self.marks, stacked };
        body()
    }
}

/// Takes a frame off the stack, also when its body panics.
struct Leave<'a> {
    marks: &'a mut Marks,
    stacked: bool,
}

impl Drop for Leave<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.marks = INNERMOST.replace(if self.stacked { pop() } else { NO_FRAME }).marks;
    }
}

// `OUTER` is gone only while the thread exits. Calls made then count as not nested.
fn push(frame: Frame) {
    let _ = OUTER.try_with(|outer| outer.borrow_mut().push(frame));
}

fn pop() -> Frame {
    OUTER.try_with(|outer| outer.borrow_mut().pop()).ok().flatten().unwrap_or(NO_FRAME)
}

/// The stay of the nearest enclosing attempt on `circuit`.
#[inline]
pub(super) fn enclosing(circuit: &Circuit) -> Option<Stay> {
    if INNERMOST.get().circuit == 0 { None } else { mark(circuit, Marks::default()) }
}

/// Adds `marks` to the nearest enclosing attempt on `circuit`, and returns its stay.
pub(super) fn mark(circuit: &Circuit, marks: Marks) -> Option<Stay> {
    let ours = (address(circuit), task::try_id());
    let apply = |frame: &mut Frame| {
        ((frame.circuit, frame.task) == ours).then(|| {
            frame.marks.recorded |= marks.recorded;
            frame.marks.failed |= marks.failed;
            frame.stay
        })
    };
    let mut innermost: Frame = INNERMOST.get();
    let stay: Option<Stay> = apply(&mut innermost);
    INNERMOST.set(innermost);
    stay.or_else(|| OUTER.try_with(|it| it.borrow_mut().iter_mut().rev().find_map(apply)).ok()?)
}

#[inline]
fn address(circuit: &Circuit) -> usize {
    std::ptr::from_ref(circuit).addr()
}
