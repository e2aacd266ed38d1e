//! The registries that tests have put in place of the program's.

use std::cell::RefCell;
use std::rc::Rc;

use super::Registry;

thread_local! {
    /// The last one is in force.
    static ISOLATED: RefCell<Vec<Rc<Registry>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn begin(registry: Rc<Registry>) {
    ISOLATED.with_borrow_mut(|stack| stack.push(registry));
}

pub(crate) fn end(registry: &Rc<Registry>) {
    let _ = ISOLATED.try_with(|stack| stack.borrow_mut().retain(|it| !Rc::ptr_eq(it, registry)));
}

#[inline]
pub(super) fn current() -> Option<Rc<Registry>> {
    ISOLATED.try_with(|stack| stack.borrow().last().cloned()).ok().flatten()
}
