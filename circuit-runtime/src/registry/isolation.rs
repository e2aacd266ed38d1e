//! The registries that tests have put in place of the program's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Lifetime, Registry};
use crate::dependency::Breaker;

pub(crate) struct Isolated {
    pub(super) registry: Registry,
    /// The breakers of the sites that have been called, by the site's address.
    sites: RefCell<BTreeMap<usize, Breaker>>,
}

impl Isolated {
    pub(super) fn of_site(&self, site: usize, find: impl FnOnce(&Registry) -> Breaker) -> Breaker {
        let known = self.sites.borrow().get(&site).cloned();
        known.unwrap_or_else(|| {
            let breaker = find(&self.registry);
            self.sites.borrow_mut().insert(site, breaker.clone());
            breaker
        })
    }
}

thread_local! {
    /// The last one is in force.
    static ISOLATED: RefCell<Vec<Rc<Isolated>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn begin() -> Rc<Isolated> {
    let isolated =
        Rc::new(Isolated { registry: Registry::new(Lifetime::Test), sites: RefCell::default() });
    ISOLATED.with_borrow_mut(|stack| stack.push(Rc::clone(&isolated)));
    isolated
}

pub(crate) fn end(isolated: &Rc<Isolated>) {
    let _ = ISOLATED.try_with(|stack| stack.borrow_mut().retain(|it| !Rc::ptr_eq(it, isolated)));
}

#[inline]
pub(super) fn current() -> Option<Rc<Isolated>> {
    ISOLATED.try_with(|stack| stack.borrow().last().cloned()).ok().flatten()
}
