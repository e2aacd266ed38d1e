//! The order in which the policies are asked to admit an attempt.

use super::context::Context;
use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::policies::Policies;
use crate::policies::breaker::{Kind, Ticket};
use crate::policies::concurrency::Slot;
use crate::policies::queue::WaiterId;

/// What an attempt asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub(super) is_retry: bool,
    pub(super) may_queue: bool,
    pub(super) queued: Option<Queued>,
    pub(super) deadline: Moment,
    /// The longest that the function lets an attempt run.
    pub(super) patience: Option<Span>,
    /// That is its `timeout`, and not its `deadline`.
    pub(super) times_out: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Queued {
    pub(super) id: WaiterId,
    /// When to ask again, unless it is woken sooner.
    pub(super) until: Moment,
    pub(super) gives_up: Moment,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Denial {
    Refused(Refusal),
    Queued(Queued),
}

/// `outer` is the attempt on the same circuit that this one is nested in.
#[inline]
pub(super) fn admit(
    policies: &mut Policies,
    request: &Request,
    now: Moment,
    outer: Option<&mut Context>,
) -> Result<(Ticket, Slot), Denial> {
    let decision = decide(policies, request, now, outer);
    if let Some(queued) = request.queued.filter(|_| !matches!(decision, Err(Denial::Queued(_)))) {
        leave(policies, queued);
    }
    decision
}

/// Every policy is asked before any gives something, so a refusal by one uses up nothing of another.
/// The breaker is asked first, so that no call queues only to be refused as open.
#[inline]
fn decide(
    policies: &mut Policies,
    request: &Request,
    now: Moment,
    outer: Option<&mut Context>,
) -> Result<(Ticket, Slot), Denial> {
    let Policies { breaker, slots, .. } = policies;
    let lender = outer.and_then(|outer| {
        outer.loan.take_if(|loan| slots.reclaim(*loan));
        outer.loan.is_none().then_some(outer)
    });
    let kind = match &lender {
        _ if request.is_retry => Kind::Retry,
        Some(lender) => Kind::Borrower(lender.generation),
        None => Kind::First,
    };
    if now >= request.deadline {
        return Err(Denial::Refused(Refusal::Deadline));
    }
    breaker.look_for_a_hang(now);
    if let Some(refusal) = breaker.refusal(kind, now) {
        breaker.note_refusal(kind, now);
        return Err(Denial::Refused(refusal));
    }
    let slot = match policies.has_limits || lender.is_some() {
        true => pass_limits(policies, request, now, lender)?,
        false => Slot::Uncounted,
    };
    Ok((policies.breaker.admit(kind, request.patience, now), slot))
}

#[inline(never)]
fn pass_limits(
    Policies { breaker, slots, rate, queue, .. }: &mut Policies,
    request: &Request,
    now: Moment,
    lender: Option<&mut Context>,
) -> Result<Slot, Denial> {
    let (limit, waiter) = (breaker.config.max_concurrent(), request.queued.map(|it| it.id));
    // The waiters may be waiting for the slot that a borrower is about to use.
    let ahead = if lender.is_some() { 0 } else { queue.ahead_of(waiter) };
    let rate_wait = rate.as_ref().and_then(|limiter| limiter.wait(ahead, now));
    if rate_wait.is_some() || lender.is_none() && slots.free(limit) <= ahead {
        let max_wait = breaker.config.max_wait().filter(|_| request.may_queue).unwrap_or_default();
        let gives_up =
            request.queued.map_or(now.plus(max_wait).min(request.deadline), |it| it.gives_up);
        let until = rate_wait.map_or(gives_up, |wait| now.plus(wait.duration()));
        let id =
            (now < until && until <= gives_up).then(|| queue.wait(waiter, rate_wait.is_none()));
        return Err(match id.flatten() {
            Some(id) => Denial::Queued(Queued { id, until, gives_up }),
            None => Denial::Refused(rate_wait.map_or(Refusal::Full, Refusal::RateLimited)),
        });
    }

    let slot = match lender {
        Some(lender) => Slot::Borrowed(*lender.loan.insert(slots.lend(lender.slot))),
        None => slots
            .take(limit, breaker.config.max_concurrent_total())
            .ok_or(Denial::Refused(Refusal::Full))?,
    };
    rate.iter_mut().for_each(|limiter| limiter.take(now));
    Ok(slot)
}

pub(super) fn leave(policies: &mut Policies, queued: Queued) {
    policies.queue.leave(queued.id);
    policies.offer_slots();
}

/// Gives back the slot of an attempt that has ended.
#[inline]
pub(super) fn release(policies: &mut Policies, ended: &Context, outer: Option<&mut Context>) {
    if ended.slot != Slot::Uncounted || ended.loan.is_some() {
        give_back(policies, ended, outer);
    }
}

#[inline(never)]
fn give_back(policies: &mut Policies, ended: &Context, outer: Option<&mut Context>) {
    let slot = ended.loan.map_or(ended.slot, |loan| policies.slots.end_loan(loan, ended.slot));
    let lent = outer.and_then(|outer| outer.loan.take_if(|loan| slot == Slot::Borrowed(*loan)));
    if lent.is_none() {
        policies.slots.release(slot);
    }
    if matches!(slot, Slot::Borrowed(_)) {
        // The next to borrow it may be anywhere in the queue.
        policies.queue.notify_all();
    } else {
        policies.offer_slots();
    }
}
