//! The context of the call that this thread is polling.
//!
//! A context is current only while its body is being polled or dropped, so whatever runs then is
//! part of that call. The contexts around it wait on a stack.

use std::cell::RefCell;

use tokio::task;

use crate::base::time::Moment;
use crate::dependency::circuit::Circuit;
use crate::policies::Holding;
use crate::policies::retry::Caveat;

/// What an attempt shares with the calls that it makes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Context {
    /// The address of the attempt's circuit, or [`NO_ATTEMPT`].
    circuit: usize,
    /// A body can drive a runtime or a `LocalSet`. The tasks that those poll are not nested in it.
    task: Option<task::Id>,
    pub(super) holding: Holding,
    /// The strongest reason not to repeat this attempt, gathered from the calls that it made on any breaker.
    pub(super) caveat: Caveat,
    /// It has sent a request that changes something, so no hedge may run beside it.
    pub(super) has_written: bool,
    /// The body keeps a time limit of its own, as `FirstItem` does, and that limit has passed.
    pub(super) has_timed_out: bool,
    /// A call inside it has queued for a limit of another circuit.
    pub(super) has_queued: bool,
    /// Its call has lent this thread a list of the keys that it has chosen.
    has_choices: bool,
    pub(super) deadline: Moment,
    pub(super) is_low: bool,
}

/// What a call takes over from the code around it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inherited {
    /// The nearest of the deadlines.
    pub(super) deadline: Moment,
    /// It is of low priority.
    pub(super) is_low: bool,
}

/// Stands for the circuit in the context of `with_deadline` or `low_priority`, which belongs to no attempt. No
/// circuit has this address.
const NO_ATTEMPT: usize = 1;

thread_local! {
    /// Kept apart from the rest, so that a call inside no other touches nothing that needs dropping.
    static CURRENT: RefCell<Context> = const { RefCell::new(Context::NONE) };
    static AROUND: RefCell<Vec<Context>> = const { RefCell::new(Vec::new()) };
}

impl Context {
    pub(super) const NONE: Self = Self {
        circuit: 0,
        task: None,
        holding: Holding::NONE,
        caveat: Caveat::None,
        has_written: false,
        has_timed_out: false,
        has_queued: false,
        has_choices: false,
        deadline: Moment::NEVER,
        is_low: false,
    };

    #[inline]
    pub(super) fn new(
        circuit: &Circuit,
        holding: Holding,
        Inherited { deadline, is_low }: Inherited,
    ) -> Self {
        Self { circuit: address(circuit), holding, deadline, is_low, ..Self::NONE }
    }

    pub(super) fn of_a_wrapper(Inherited { deadline, is_low }: Inherited) -> Self {
        Self { circuit: NO_ATTEMPT, deadline, is_low, ..Self::NONE }
    }

    /// Makes this the current context until the guard is dropped.
    #[inline]
    pub(super) fn guard(&mut self) -> Guard<'_> {
        Guard { entered: self.enter(), context: self }
    }

    /// Makes this the current context. [`Self::leave`] has to follow before control returns to
    /// whoever polls the call.
    #[inline(always)]
    pub(super) fn enter(&self) -> Entered {
        let task = task::try_id();
        with_current(|current| {
            let is_inside = current.circuit != 0;
            if is_inside {
                push(current);
            }
            *current = *self;
            current.task = task;
            Entered { is_inside }
        })
    }

    /// Restores the context from before, and keeps what nested calls did to this one.
    #[inline(always)]
    pub(super) fn leave(&mut self, entered: Entered) {
        with_current(|current| {
            self.holding = current.holding;
            self.caveat = current.caveat;
            self.has_written = current.has_written;
            self.has_timed_out = current.has_timed_out;
            self.has_queued = current.has_queued;
            current.circuit = 0;
            if entered.is_inside {
                pop(current);
            }
        });
    }
}

/// What is needed to leave a context again.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub(super) struct Entered {
    is_inside: bool,
}

pub(super) struct Guard<'a> {
    context: &'a mut Context,
    entered: Entered,
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.context.leave(self.entered);
    }
}

/// No code of the user's runs inside `action`, so the context is never borrowed twice.
#[inline]
fn with_current<R>(action: impl FnOnce(&mut Context) -> R) -> R {
    // Unlike `with`, this is inlined.
    CURRENT.try_with(|current| action(&mut current.borrow_mut())).expect("it has no destructor")
}

// `AROUND` is gone only while the thread exits. Calls made then count as not nested.
#[cold]
fn push(current: &Context) {
    let _ = AROUND.try_with(|around| around.borrow_mut().push(*current));
}

#[cold]
fn pop(current: &mut Context) {
    if let Ok(Some(context)) = AROUND.try_with(|around| around.borrow_mut().pop()) {
        *current = context;
    }
}

#[inline]
pub(super) fn is_inside_any() -> bool {
    with_current(|current| current.circuit != 0)
}

/// Runs `action` on the nearest enclosing attempt on `circuit`, if there is one.
#[inline]
pub(super) fn with_enclosing<R>(
    circuit: &Circuit,
    action: impl FnOnce(&mut Context) -> R,
) -> Option<R> {
    if is_inside_any() { with_nearest(|it| it.circuit == address(circuit), action) } else { None }
}

/// Runs `action` with what the nearest enclosing attempt on `circuit` holds, if the call `may_be_nested` in one.
/// It works on a copy, so that `action` is compiled only once.
#[inline(always)]
pub(super) fn with_outer<R>(
    circuit: &Circuit,
    may_be_nested: bool,
    action: impl FnOnce(Option<&mut Holding>) -> R,
) -> R {
    let mut outer = if may_be_nested { with_enclosing(circuit, |it| it.holding) } else { None };
    let result = action(outer.as_mut());
    if let Some(outer) = outer {
        with_enclosing(circuit, |it| it.holding = outer);
    }
    result
}

/// Each context holds what it has inherited, so only the nearest is read.
#[inline]
pub(super) fn inherited() -> Inherited {
    let nearest =
        || with_nearest(|_| true, |it| Inherited { deadline: it.deadline, is_low: it.is_low });
    is_inside_any()
        .then(nearest)
        .flatten()
        .unwrap_or(Inherited { deadline: Moment::NEVER, is_low: false })
}

/// Tells the attempt that made a call why that call's failure should not be repeated.
pub(super) fn pass_on(caveat: Caveat) {
    if is_inside_any() {
        with_nearest(
            |it| it.circuit != NO_ATTEMPT,
            |outer| outer.caveat = outer.caveat.max(caveat),
        );
    }
}

/// Tells the attempts around that a call is queueing for a limit of this `circuit`.
#[cold]
pub(super) fn note_queueing(circuit: &Circuit) {
    for_each_attempt(|_, it| it.has_queued |= it.circuit != address(circuit));
}

/// How many contexts are around the current one.
pub(super) fn depth() -> usize {
    AROUND.try_with(|around| around.borrow().len()).unwrap_or(0)
}

#[inline]
pub(super) fn has_choices() -> bool {
    with_current(|current| current.has_choices)
}

/// The current context's call has lent its list of choices. Returns the context's depth.
pub(super) fn note_choices() -> usize {
    with_current(|current| current.has_choices = true);
    depth()
}

/// Marks every attempt around as having a list of choices, and gives the depth of each to `make_list`.
pub(super) fn mark_attempts_as_choosing(mut make_list: impl FnMut(usize)) {
    for_each_attempt(|depth, context| {
        context.has_choices = true;
        make_list(depth);
    });
}

/// Visits the attempts of this task that are being polled, each with its depth.
fn for_each_attempt(mut visit: impl FnMut(usize, &mut Context)) {
    let (task, depth) = (task::try_id(), depth());
    let mut visit = |(depth, it): (usize, &mut Context)| {
        if it.task == task && it.circuit > NO_ATTEMPT {
            visit(depth, it);
        }
    };
    with_current(|current| visit((depth, current)));
    let _ = AROUND.try_with(|around| around.borrow_mut().iter_mut().enumerate().for_each(visit));
}

/// Has the current attempt time out when its body returns `Pending`.
#[cfg(any(feature = "stream", feature = "tower"))]
pub(super) fn time_out() {
    with_nearest(|it| it.circuit != NO_ATTEMPT, |own| own.has_timed_out = true);
}

/// How a request may be sent a second time.
#[cfg(any(feature = "reqwest", feature = "tower"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// Even while the first copy is still on its way, as a hedge is.
    AtAnyTime,
    /// Only after the first copy has failed. The losing copy of a hedged `PUT` could arrive late, and
    /// overwrite what a later request has stored.
    AfterFailure,
    /// Not at all, as with a `POST` that has no idempotency key.
    Never,
}

/// Tells every attempt around that a request is being sent. A retry or a hedge of any of them would
/// send it again.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn note_request(repeat: Repeat) {
    if repeat != Repeat::AtAnyTime {
        let caveat = if repeat == Repeat::Never { Caveat::Written } else { Caveat::None };
        for_each_attempt(|_, it| {
            it.has_written = true;
            it.caveat = it.caveat.max(caveat);
        });
    }
}

#[cold]
fn with_nearest<R>(
    is_wanted: impl Fn(&Context) -> bool,
    action: impl FnOnce(&mut Context) -> R,
) -> Option<R> {
    let task = task::try_id();
    let is_wanted = |context: &Context| context.task == task && is_wanted(context);
    if with_current(|current| is_wanted(current)) {
        return Some(with_current(action));
    }
    let search = |around: &RefCell<Vec<Context>>| {
        around.borrow_mut().iter_mut().rev().find(|it| is_wanted(it)).map(action)
    };
    AROUND.try_with(search).ok()?
}

#[inline]
fn address(circuit: &Circuit) -> usize {
    std::ptr::from_ref(circuit).addr()
}
