//! Remembers which keys `choose` has given to each attempt of a call, so that the next avoids them.
//!
//! The call owns the list. While one of its attempts is being polled, the list is on this thread's
//! stack below, where `choose` can reach it. A call that never chooses has no list.

use std::cell::RefCell;

use super::context;
use crate::base::time::Moment;
use crate::dependency::Breaker;

/// Each chosen key, with the stamp of the attempt that chose it.
#[derive(Debug, Default)]
pub(super) struct Chosen(Vec<(Breaker, Option<Moment>)>);

/// The list of a call whose attempt is being polled. That attempt's own choices have no stamp here.
struct Lent {
    /// How many contexts are around the attempt's.
    depth: usize,
    chosen: Box<Chosen>,
}

thread_local!(static LENT: RefCell<Vec<Lent>> = const { RefCell::new(Vec::new()) });

/// Puts a call's list where `choose` can reach it. Call this just after entering the context of the attempt whose
/// stamp is `attempt`.
#[cold]
pub(super) fn lend(mut chosen: Box<Chosen>, attempt: Moment) {
    for (_, stamp) in &mut chosen.0 {
        stamp.take_if(|it| *it == attempt);
    }
    let depth = context::note_choices();
    let _ = LENT.try_with(|all| all.borrow_mut().push(Lent { depth, chosen }));
}

/// Takes the list back, and marks the keys just chosen with the stamp `attempt`. Call this just before leaving the
/// attempt's context.
#[cold]
pub(super) fn take_back(attempt: Moment) -> Option<Box<Chosen>> {
    let depth = context::depth();
    let take = |all: &RefCell<Vec<Lent>>| {
        let index = all.borrow().iter().position(|it| it.depth == depth)?;
        Some(all.borrow_mut().swap_remove(index).chosen)
    };
    let mut chosen = LENT.try_with(take).ok()??;
    for (_, stamp) in &mut chosen.0 {
        stamp.get_or_insert(attempt);
    }
    Some(chosen)
}

pub(super) fn was_by_another_attempt(key: &Breaker) -> bool {
    let has =
        |it: &Lent| it.chosen.0.iter().any(|(other, stamp)| stamp.is_some() && is_same(key, other));
    LENT.try_with(|all| all.borrow().iter().any(has)).unwrap_or(false)
}

/// Notes the choice for every call around this code that is guarded.
pub(super) fn note(key: &Breaker) {
    let _ = LENT.try_with(|all| {
        let all = &mut *all.borrow_mut();
        context::mark_attempts_as_choosing(|depth| {
            let index = all.iter().position(|it| it.depth == depth).unwrap_or_else(|| {
                all.push(Lent { depth, chosen: Box::default() });
                all.len() - 1
            });
            let keys = &mut all[index].chosen.0;
            if !keys.iter().any(|(other, _)| is_same(key, other)) {
                keys.push((key.clone(), None));
            }
        });
    });
}

fn is_same(one: &Breaker, other: &Breaker) -> bool {
    std::ptr::eq(one.circuit(), other.circuit())
}
