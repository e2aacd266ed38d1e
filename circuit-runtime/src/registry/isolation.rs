//! The registries that tests have put in place of the program's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Lifetime, Registry};
use crate::base::sync::unpoisoned;
use crate::dependency::Breaker;

pub(crate) struct Isolated {
    pub(super) registry: Registry,
    /// The breakers of the sites that have been called, by the site's address.
    sites: Mutex<BTreeMap<usize, Breaker>>,
}

thread_local! {
    /// The last one is in force.
    static ISOLATED: RefCell<Vec<Arc<Isolated>>> = const { RefCell::new(Vec::new()) };
}

impl Isolated {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { registry: Registry::new(Lifetime::Test), sites: Mutex::default() })
    }

    /// Puts it in force on this thread.
    pub(crate) fn enter(self: &Arc<Self>) {
        ISOLATED.with_borrow_mut(|stack| stack.push(Arc::clone(self)));
    }

    pub(crate) fn leave(self: &Arc<Self>) {
        let _ = ISOLATED.try_with(|stack| stack.borrow_mut().retain(|it| !Arc::ptr_eq(it, self)));
    }

    pub(super) fn of_site(&self, site: usize, find: impl FnOnce(&Registry) -> Breaker) -> Breaker {
        let known = unpoisoned(self.sites.lock()).get(&site).cloned();
        known.unwrap_or_else(|| {
            let breaker = find(&self.registry);
            unpoisoned(self.sites.lock()).insert(site, breaker.clone());
            breaker
        })
    }
}

#[inline]
pub(super) fn current() -> Option<Arc<Isolated>> {
    ISOLATED.try_with(|stack| stack.borrow().last().cloned()).ok().flatten()
}
