//! The calls that wait, in order, for the rate limit or for a slot.
//!
//! A waiter is given nothing until it asks again, so one that leaves has nothing to give back. It is
//! admitted once there is enough for it and for all those ahead of it.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::task::{Poll, Waker};

const MOST_WAITERS: usize = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaiterId(NonZeroU64);

#[derive(Debug)]
struct Waiter {
    id: WaiterId,
    /// Otherwise it waits for the rate limit, and has a timer for that.
    lacks_slot: bool,
    is_notified: bool,
    waker: Option<Waker>,
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    waiters: VecDeque<Waiter>,
    joined: u64,
    /// To be woken once the lock is released. No waker is dropped under it either.
    pub(crate) to_wake: VecDeque<Waker>,
}

impl Queue {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// The waiters ahead of this one, which for a newcomer is all of them.
    pub(crate) fn ahead_of(&self, waiter: Option<WaiterId>) -> u32 {
        waiter.and_then(|id| self.position(id)).unwrap_or(self.waiters.len()) as u32
    }

    /// Puts a newcomer at the back, or keeps a waiter where it is. `None` if the queue is full.
    pub(crate) fn wait(&mut self, waiter: Option<WaiterId>, lacks_slot: bool) -> Option<WaiterId> {
        if let Some(index) = waiter.and_then(|id| self.position(id)) {
            let waiter = &mut self.waiters[index];
            (waiter.lacks_slot, waiter.is_notified) = (lacks_slot, false);
            return Some(waiter.id);
        }
        (self.waiters.len() < MOST_WAITERS).then(|| {
            let id = WaiterId(NonZeroU64::MIN.saturating_add(self.joined));
            self.joined += 1;
            self.waiters.push_back(Waiter { id, lacks_slot, is_notified: false, waker: None });
            id
        })
    }

    /// Ready once the waiter has a reason to ask again. It swaps `waker` for the one from before,
    /// which the caller drops outside the lock.
    pub(crate) fn poll(&mut self, id: WaiterId, waker: &mut Option<Waker>) -> Poll<()> {
        let waiter = self.position(id).map(|index| &mut self.waiters[index]);
        let Some(waiter) = waiter.filter(|waiter| !waiter.is_notified) else {
            return Poll::Ready(());
        };
        std::mem::swap(&mut waiter.waker, waker);
        Poll::Pending
    }

    pub(crate) fn leave(&mut self, id: WaiterId) {
        let waiter = self.position(id).and_then(|index| self.waiters.remove(index));
        self.to_wake.extend(waiter.and_then(|waiter| waiter.waker));
        self.notify(1, |_| true);
    }

    /// Tells the first waiters that this many slots are free.
    pub(crate) fn offer_slots(&mut self, free: u32) {
        self.notify(free as usize, |waiter| waiter.lacks_slot);
    }

    pub(crate) fn notify_all(&mut self) {
        self.notify(usize::MAX, |_| true);
    }

    fn notify(&mut self, first: usize, is_concerned: impl Fn(&Waiter) -> bool) {
        for waiter in self.waiters.iter_mut().take(first).filter(|waiter| is_concerned(waiter)) {
            waiter.is_notified = true;
            self.to_wake.extend(waiter.waker.take());
        }
    }

    fn position(&self, id: WaiterId) -> Option<usize> {
        self.waiters.binary_search_by_key(&id, |waiter| waiter.id).ok()
    }
}
