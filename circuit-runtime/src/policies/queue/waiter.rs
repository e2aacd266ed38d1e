//! What a waiter is to the queue: its place, what it needs, and what is in its way.

use std::ops::{Add, Sub};

use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::policies::breaker::Role;
use crate::policies::concurrency::Loan;

/// Waiters of an earlier tier go before all those of a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tier {
    /// A nested call that borrows the slot of the attempt around it. It goes first, since the waiters for that slot
    /// cannot get it until this call has ended.
    Borrower,
    /// A nested call that cannot borrow the slot of the attempt around it, because another nested call has the slot
    /// under this loan.
    Nested(Loan),
    /// A retry that sits out a pause. Behind the calls that came while it slept, it would find the
    /// server's quota spent again each time.
    Retry,
    Normal,
    /// A call that has failed as a trial, and so may be one that can never succeed.
    Tried,
    /// A low-priority call.
    Low,
}

/// Where a waiter stands in the line. No two have the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(super) tier: Tier,
    pub(super) number: u64,
}

/// What a waiter is willing to wait for. Each variant includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WaitsFor {
    /// The rate limit and the limits on calls in flight, as under `max_wait`.
    Limits,
    /// A pause that the server has asked for because it limits its rate.
    Pause,
    /// Any time for which the breaker is open, as under `wait_while_open`.
    Outage,
}

/// What a call, or the call that a watcher has in mind, needs in order to be admitted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    pub(crate) role: Role,
    pub(crate) cost: u64,
    /// The call needs a slot of its own, since it cannot borrow one from an attempt around it.
    pub(crate) needs_slot: bool,
    pub(crate) waits_for: WaitsFor,
    /// After an outage, it is let in only as fast as the backlog drains.
    pub(crate) is_of_backlog: bool,
    /// `true` for a call, and `false` for a watcher.
    pub(crate) is_call: bool,
    /// It can wait for the store of a shared rate, which a permit, a hedge or `is_ready()` does not.
    pub(crate) can_wait: bool,
    /// It gives way to the other calls.
    pub(crate) is_low: bool,
    /// It leaves the next trial to any other call that comes for it.
    pub(crate) has_failed_a_trial: bool,
}

impl Needs {
    /// The needs of `ready()`.
    pub(crate) fn of_a_watcher(cost: u64, needs_slot: bool) -> Self {
        let (role, waits_for) = (Role::First, WaitsFor::Outage);
        Self {
            role,
            cost,
            needs_slot,
            waits_for,
            is_of_backlog: false,
            is_call: false,
            can_wait: false,
            is_low: false,
            has_failed_a_trial: false,
        }
    }

    pub(super) fn demand(self) -> Demand {
        Demand {
            calls: self.is_call.into(),
            room: (self.role == Role::First).into(),
            backlog: self.is_of_backlog.into(),
            slots: self.needs_slot.into(),
            low: self.is_low.into(),
            cost: self.cost,
        }
    }
}

/// The needs of several waiters, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    pub(super) calls: u32,
    /// How much of the breaker's room they need: trials, or places in a ramp.
    pub(crate) room: u32,
    pub(crate) backlog: u32,
    pub(crate) slots: u32,
    /// How many of them count towards the limit on low-priority calls.
    pub(crate) low: u32,
    /// It wraps, as costs matter only under a rate limit, which keeps them small.
    pub(crate) cost: u64,
}

impl Add for Demand {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            room: self.room + other.room,
            backlog: self.backlog + other.backlog,
            slots: self.slots + other.slots,
            low: self.low + other.low,
            cost: self.cost.wrapping_add(other.cost),
        }
    }
}

impl Sub for Demand {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            calls: self.calls - other.calls,
            room: self.room - other.room,
            backlog: self.backlog - other.backlog,
            slots: self.slots - other.slots,
            low: self.low - other.low,
            cost: self.cost.wrapping_sub(other.cost),
        }
    }
}

/// Why a call cannot be admitted now.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Obstacle {
    /// The breaker refuses it.
    Breaker(Refusal),
    /// The breaker has room, but has offered all of it to other waiters.
    Offered,
    /// The breaker has room for a trial, but the call has failed as one. Others may claim it for this much longer.
    Tried(Span),
    /// The backlog of an outage is being let in no faster.
    Drain,
    /// The rate limit is used up. The value is the time until it allows the call, or `None` if the call's cost is
    /// over the whole limit.
    Rate(Option<Span>),
    /// Nothing is drawn of a shared rate, so the store has to be asked. The value is how long it has left to answer.
    Store(Span),
    /// The key has `max_concurrent` calls in flight.
    Slot,
    /// All keys together have `max_concurrent_total` calls in flight.
    SharedSlot,
    /// The call is of low priority, and has to give way. The value is how long to wait before asking again.
    Priority(Span),
}

impl Obstacle {
    pub(crate) fn is_a_limit(self) -> bool {
        self.is_the_rate() || matches!(self, Self::Slot | Self::SharedSlot | Self::Priority(_))
    }

    pub(crate) fn is_the_rate(self) -> bool {
        matches!(self, Self::Rate(_) | Self::Store(_))
    }

    /// What a call that does not wait is told. `None` if the obstacle only keeps waiters in order.
    pub(crate) fn refusal(self) -> Option<Refusal> {
        match self {
            Self::Breaker(refusal) => Some(refusal),
            Self::Offered | Self::Tried(_) | Self::Drain => None,
            Self::Rate(wait) => Some(Refusal::RateLimited(wait)),
            Self::Store(wait) => Some(Refusal::RateLimited(Some(wait))),
            Self::Slot | Self::SharedSlot => Some(Refusal::Full),
            Self::Priority(_) => Some(Refusal::Priority),
        }
    }

    /// When time alone may remove it.
    pub(crate) fn ends_at(self, now: Moment) -> Moment {
        match self {
            Self::Priority(wait) | Self::Tried(wait) => now.after(wait),
            _ => self.refusal().map_or(Moment::NEVER, |it| it.ends_at(now)),
        }
    }
}

/// An attempt whose end the queue has to hear of.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    /// When the call began to wait for it.
    pub(crate) since: Moment,
    /// When it was admitted, if it counts towards a draining backlog.
    pub(crate) drains_since: Option<Moment>,
}
