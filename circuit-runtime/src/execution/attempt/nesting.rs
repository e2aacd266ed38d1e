//! Which attempts this thread is inside.
//!
//! An attempt is on the stack only while its body is being polled or dropped, so whatever runs
//! then is part of it.

use std::cell::{Cell, RefCell};

use tokio::task;

use crate::dependency::circuit::Circuit;
use crate::policies::breaker::Generation;

/// What the calls nested in an attempt have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Marks {
    /// One of them was recorded.
    pub(super) recorded: bool,
    /// One of them failed or was refused.
    pub(super) failed: bool,
}

impl Marks {
    pub(super) const NONE: Self = Self { recorded: false, failed: false };
}

/// The circuit's address in a frame that stands for no attempt.
const NO_CIRCUIT: usize = 0;

#[derive(Clone)]
struct Frame {
    circuit: Cell<usize>,
    /// A body can drive a runtime or a `LocalSet`. The tasks that those poll are not nested in it.
    task: Cell<Option<task::Id>>,
    generation: Cell<Generation>,
    marks: Cell<Marks>,
}

impl Frame {
    #[inline]
    fn set(&self, circuit: usize, task: Option<task::Id>, generation: Generation, marks: Marks) {
        self.circuit.set(circuit);
        self.task.set(task);
        self.generation.set(generation);
        self.marks.set(marks);
    }
}

thread_local! {
    /// Kept apart from the rest, so that an attempt inside no other touches only plain cells.
    static INNERMOST: Frame = const {
        Frame {
            circuit: Cell::new(NO_CIRCUIT),
            task: Cell::new(None),
            generation: Cell::new(0),
            marks: Cell::new(Marks::NONE),
        }
    };
    static OUTER: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

/// Puts an attempt on the stack, and returns whether there is another below it.
#[inline(always)]
pub(super) fn enter(circuit: usize, generation: Generation, marks: Marks) -> bool {
    let stacked = is_inside_any();
    if stacked {
        push();
    }
    let task = task::try_id();
    INNERMOST.with(|frame| frame.set(circuit, task, generation, marks));
    stacked
}

/// Takes the innermost attempt off the stack, and returns its marks.
#[inline(always)]
pub(super) fn leave(stacked: bool) -> Marks {
    let marks = INNERMOST.with(|frame| {
        frame.circuit.set(NO_CIRCUIT);
        frame.marks.get()
    });
    if stacked {
        pop();
    }
    marks
}

// `OUTER` is gone only while the thread exits. Calls made then count as not nested.
#[cold]
fn push() {
    let _ = OUTER.try_with(|outer| outer.borrow_mut().push(INNERMOST.with(Frame::clone)));
}

#[cold]
fn pop() {
    if let Ok(Some(it)) = OUTER.try_with(|outer| outer.borrow_mut().pop()) {
        INNERMOST.with(|to| {
            to.set(it.circuit.get(), it.task.get(), it.generation.get(), it.marks.get())
        });
    }
}

#[inline]
pub(super) fn is_inside_any() -> bool {
    INNERMOST.with(|frame| frame.circuit.get() != NO_CIRCUIT)
}

/// The stay of the nearest enclosing attempt on `circuit`.
#[inline]
pub(super) fn enclosing(circuit: &Circuit) -> Option<Generation> {
    if is_inside_any() { mark(circuit, Marks::NONE) } else { None }
}

/// Adds `marks` to the nearest enclosing attempt on `circuit`, and returns its stay.
#[cold]
pub(super) fn mark(circuit: &Circuit, marks: Marks) -> Option<Generation> {
    let ours = (address(circuit), task::try_id());
    let apply = |frame: &Frame| {
        ((frame.circuit.get(), frame.task.get()) == ours).then(|| {
            let Marks { recorded, failed } = frame.marks.get();
            frame.marks.set(Marks {
                recorded: recorded || marks.recorded,
                failed: failed || marks.failed,
            });
            frame.generation.get()
        })
    };
    let in_outer = || OUTER.try_with(|outer| outer.borrow().iter().rev().find_map(apply)).ok()?;
    INNERMOST.with(apply).or_else(in_outer)
}

#[inline]
pub(super) fn address(circuit: &Circuit) -> usize {
    std::ptr::from_ref(circuit).addr()
}
