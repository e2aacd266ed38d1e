//! The order in which the policies are asked to admit an attempt.

use super::context::Context;
use super::plan::Plan;
use crate::base::error::Refusal;
use crate::base::time::Moment;
use crate::policies::Policies;
use crate::policies::breaker::{Kind, Ticket};
use crate::policies::concurrency::Slot;
use crate::policies::queue::{GRACE, Lack, Line, WaiterId};

/// What an attempt asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub(super) purpose: Purpose,
    pub(super) plan: &'a Plan,
    pub(super) cost: u64,
    pub(super) may_queue: bool,
    pub(super) queued: Option<Queued>,
    pub(super) deadline: Moment,
}

/// Why a call makes an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    First,
    Retry,
    /// A retry for which the server has named the wait.
    Invited,
    Hedge,
}

impl Request<'_> {
    fn waiter(&self) -> Option<WaiterId> {
        self.queued.map(|it| it.id)
    }

    /// Whether it may wait for a breaker that is throttled, and so for any that says it is.
    #[inline]
    pub(super) fn sits_out_pauses(&self) -> bool {
        self.plan.retries.limit > 0 && matches!(self.purpose, Purpose::First | Purpose::Invited)
    }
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
    request: &Request<'_>,
    now: Moment,
    outer: Option<&mut Context>,
) -> Result<(Ticket, Slot), Denial> {
    let decision = decide(policies, request, now, outer);
    if let Some(queued) = request.queued.filter(|_| !matches!(decision, Err(Denial::Queued(_)))) {
        policies.queue.leave(queued.id);
    }
    decision
}

/// Every policy is asked before any gives something, so a refusal by one uses up nothing of another.
/// The breaker is asked first, so that no call queues only to be refused as open.
#[inline]
fn decide(
    policies: &mut Policies,
    request: &Request<'_>,
    now: Moment,
    outer: Option<&mut Context>,
) -> Result<(Ticket, Slot), Denial> {
    let Policies { breaker, slots, .. } = policies;
    let lender = outer.and_then(|outer| {
        outer.loan.take_if(|loan| slots.reclaim(*loan));
        outer.loan.is_none().then_some(outer)
    });
    // A retry that waits for the breaker has to count, as it may be the only call left to be a trial.
    let is_retry = match request.purpose {
        Purpose::First => false,
        Purpose::Hedge => true,
        _ if request.plan.wait_while_open.is_some() => false,
        Purpose::Retry => true,
        Purpose::Invited => breaker.holds_for(request.plan.retries).is_none(),
    };
    let kind = match &lender {
        _ if is_retry => Kind::Retry,
        Some(lender) => Kind::Borrower(lender.generation),
        None => Kind::First,
    };
    if now >= request.deadline {
        return Err(Denial::Refused(Refusal::Deadline));
    }
    breaker.look_for_a_hang(now);
    let is_hedge = request.purpose == Purpose::Hedge;
    if is_hedge && !policies.may_hedge(now) {
        return Err(Denial::Refused(Refusal::Full));
    }
    if !policies.breaker.admits_every_call() {
        pass_breaker(policies, request, kind, now)?;
    }
    let slot = match policies.has_limits || lender.is_some() {
        true => pass_limits(policies, request, now, lender)?,
        false => Slot::Uncounted,
    };
    if is_hedge {
        policies.budget.spend(now);
    }
    Ok((policies.breaker.admit(kind, request.plan.patience(), now), slot))
}

#[inline(never)]
fn pass_breaker(
    Policies { breaker, queue, .. }: &mut Policies,
    request: &Request<'_>,
    kind: Kind,
    now: Moment,
) -> Result<(), Denial> {
    let (refusal, stated) = (breaker.refusal(kind, now), request.plan.wait_while_open);
    let for_pause =
        || breaker.holds_for(request.plan.retries).filter(|_| request.sits_out_pauses());
    let position = queue.position(Line::Breaker, request.waiter());
    let gives_up = stated.or_else(for_pause).map(|patience| match request.queued {
        Some(queued) if position.is_some() => queued.gives_up,
        _ => now.after(patience).min(request.deadline),
    });
    // A nested call is part of an attempt that has had its turn.
    let ahead = position.unwrap_or(queue.len(Line::Breaker)).saturating_sub(queue.stalled(now));
    let ahead = if kind == Kind::First { ahead } else { 0 };
    let room = breaker.room(now);
    let turn = match refusal {
        Some(refusal) => refusal.kind_and_wait().1.map_or(Moment::NEVER, |wait| now.after(wait)),
        None if ahead == 0 || ahead < room => return Ok(()),
        None => now,
    };
    let is_hopeless = |gives_up| stated.is_none() && breaker.pause().is_some() && turn >= gives_up;
    if let Some(gives_up) = gives_up.filter(|&it| now < it && !is_hopeless(it))
        && let Some(id) = queue.wait(Line::Breaker, request.waiter(), (Lack::Room, request.cost))
    {
        let until = turn
            .plus(GRACE.saturating_mul(ahead.saturating_sub(room.saturating_sub(1))))
            .min(gives_up);
        return Err(Denial::Queued(Queued { id, until, gives_up }));
    }
    refusal.map_or(Ok(()), |refusal| {
        breaker.note_refusal(kind, now);
        Err(Denial::Refused(refusal))
    })
}

/// A call that has waited for the breaker keeps its place and its patience while it waits for these.
#[inline(never)]
fn pass_limits(
    Policies { breaker, slots, rate, queue, .. }: &mut Policies,
    request: &Request<'_>,
    now: Moment,
    lender: Option<&mut Context>,
) -> Result<Slot, Denial> {
    let (limit, waiter) = (breaker.config.max_concurrent(), request.waiter());
    let [own, in_backlog] = [Line::Limits, Line::Breaker].map(|line| queue.position(line, waiter));
    let ahead = own.unwrap_or(queue.len(Line::Limits)) + in_backlog.unwrap_or(0);
    let rate_wait = rate.as_ref().and_then(|limiter| {
        let backlog = queue.cost(Line::Breaker, in_backlog.or(Some(0)));
        // The waiters may be waiting for the slot that a borrower is about to use.
        let ahead = if lender.is_some() { 0 } else { queue.cost(Line::Limits, own) };
        limiter.check(ahead.saturating_add(backlog), request.cost, now).err()
    });
    if rate_wait.is_some() || lender.is_none() && slots.free(limit) <= ahead {
        let max_wait = breaker.config.max_wait().filter(|_| request.may_queue).unwrap_or_default();
        let gives_up =
            request.queued.map_or(now.plus(max_wait).min(request.deadline), |it| it.gives_up);
        let (lack, until) = match rate_wait {
            Some(wait) => (Lack::Rate, wait.map_or(now, |wait| now.after(wait))),
            None => (Lack::Slot, gives_up),
        };
        let line = if in_backlog.is_some() { Line::Breaker } else { Line::Limits };
        let id = (now < until && until <= gives_up)
            .then(|| queue.wait(line, waiter, (lack, request.cost)));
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
    rate.iter_mut().for_each(|limiter| limiter.take(request.cost, now));
    Ok(slot)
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
        policies.queue.notify_all(Line::Limits);
    }
}
