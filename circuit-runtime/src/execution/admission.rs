//! The order in which the policies are asked to admit an attempt.

use super::context::Context;
use super::plan::Plan;
use crate::base::error::Refusal;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::policies::breaker::{Machine, Role, Ticket};
use crate::policies::concurrency::Slot;
use crate::policies::queue::{GRACE, Line, WaiterId};
use crate::policies::{Policies, TOTAL_RECHECK};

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

    /// How long it waits for a pause, if its function does not say how long to wait.
    fn patience_in_a_pause(&self, breaker: &Machine) -> Option<Span> {
        let is_unstated = self.plan.wait_while_open.is_none();
        breaker.holds_for(self.plan.retries).filter(|_| is_unstated && self.sits_out_pauses())
    }

    /// Whether it may wait for a breaker that is throttled.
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
#[inline(always)]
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
#[inline(always)]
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
    let is_polite = breaker.is_throttled() && request.patience_in_a_pause(breaker).is_some();
    // A retry that waits for the breaker has to count, as it may be the only call left to be a trial.
    let waits = is_polite || request.plan.wait_while_open.is_some();
    let role = match (request.purpose, &lender) {
        (Purpose::Hedge, _) => Role::Retry,
        (Purpose::Retry | Purpose::Invited, _) if !waits => Role::Retry,
        (_, Some(lender)) if lender.generation == breaker.generation => Role::Borrower,
        (_, Some(_)) => Role::First,
        _ if is_polite => Role::Polite,
        _ if waits && breaker.intake.is_some() => Role::Metered,
        _ => Role::First,
    };
    if now >= request.deadline {
        return Err(Denial::Refused(Refusal::Deadline));
    }
    breaker.look_for_a_hang(now);
    let is_hedge = request.purpose == Purpose::Hedge;
    if is_hedge && !policies.may_hedge(now) {
        return Err(Denial::Refused(Refusal::Full));
    }
    if role == Role::Metered || !policies.breaker.admits_every_call() {
        pass_breaker(policies, request, role, now)?;
    }
    let slot = match policies.has_limits || lender.is_some() {
        true => pass_limits(policies, request, now, lender)?,
        false => Slot::Uncounted,
    };
    if is_hedge {
        policies.budget.spend(now);
    }
    Ok((policies.breaker.admit(role, request.plan.patience(), now), slot))
}

#[inline(never)]
fn pass_breaker(
    policies: &mut Policies,
    request: &Request<'_>,
    role: Role,
    now: Moment,
) -> Result<(), Denial> {
    let (room, waiter) = (policies.room(now), request.waiter());
    let Policies { breaker, queue, rate, .. } = policies;
    let (refusal, position) = (breaker.refusal(role, now), queue.position(Line::Breaker, waiter));
    let ahead = position.unwrap_or(queue.len(Line::Breaker)).saturating_sub(queue.stalled(now));
    // One that waits for the limits has had its turn, and so has a nested call.
    let has_had_turn = position.is_none() && waiter.is_some() || role == Role::Borrower;
    let needs_no_room = has_had_turn || role == Role::Polite && breaker.state() == State::Closed;
    let turn = match refusal {
        Some(refusal) => refusal.ends_at(now),
        None if needs_no_room || ahead < room => return Ok(()),
        None if room == 0 => now.after(breaker.next_chance(now)),
        None => now,
    };
    let patience = request.plan.wait_while_open.or_else(|| request.patience_in_a_pause(breaker));
    let gives_up = patience.map(|patience| match request.queued {
        Some(queued) if queue.is_of_backlog(waiter) => queued.gives_up,
        _ => now.after(patience).min(request.deadline),
    });
    let is_hopeless = |gives_up| {
        let is_too_long = role == Role::Polite && breaker.pause().is_some() && turn >= gives_up;
        is_too_long || rate.as_ref().is_some_and(|it| it.check(0, request.cost, now) == Err(None))
    };
    if let Some(gives_up) = gives_up.filter(|&it| now < it && !is_hopeless(it))
        && let Some(id) = queue.wait(Line::Breaker, waiter, request.cost, false)
    {
        let in_the_way =
            if has_had_turn { 0 } else { ahead.saturating_sub(room.saturating_sub(1)) };
        let until = turn.plus(GRACE.saturating_mul(in_the_way)).min(gives_up);
        return Err(Denial::Queued(Queued { id, until, gives_up }));
    }
    refusal.map_or(Ok(()), |refusal| {
        breaker.note_refusal(role, now);
        Err(Denial::Refused(refusal))
    })
}

/// A call that has waited for the breaker keeps its patience while it waits for these.
#[inline(never)]
fn pass_limits(
    Policies { breaker, slots, rate, queue, .. }: &mut Policies,
    request: &Request<'_>,
    now: Moment,
    lender: Option<&mut Context>,
) -> Result<Slot, Denial> {
    let (limit, total) = (breaker.config.max_concurrent(), breaker.config.max_concurrent_total());
    let (waiter, needs_slot) = (request.waiter(), lender.is_none());
    // The waiters may be waiting for the slot that a borrower is about to use.
    let position = if needs_slot { queue.position(Line::Limits, waiter) } else { Some(0) };
    let rate_wait =
        rate.as_ref().and_then(|it| it.check(queue.cost_ahead(position), request.cost, now).err());
    let lacks_slot = needs_slot && slots.free(limit) <= position.unwrap_or(queue.len(Line::Limits));
    let lacks_shared_slot =
        || needs_slot && queue.is_of_backlog(waiter) && slots.are_all_taken(total);
    if rate_wait.is_some() || lacks_slot || lacks_shared_slot() {
        let max_wait = breaker.config.max_wait().filter(|_| request.may_queue).unwrap_or_default();
        let gives_up =
            request.queued.map_or(now.plus(max_wait).min(request.deadline), |it| it.gives_up);
        let until = match rate_wait {
            Some(wait) => wait.map_or(now, |wait| now.after(wait)),
            None if lacks_slot => gives_up,
            None => now.plus(TOTAL_RECHECK),
        };
        let id = (now < until && until <= gives_up).then(|| {
            queue.wait(Line::Limits, waiter, request.cost, lacks_slot && rate_wait.is_none())
        });
        return Err(match id.flatten() {
            Some(id) => Denial::Queued(Queued { id, until, gives_up }),
            None => Denial::Refused(rate_wait.map_or(Refusal::Full, Refusal::RateLimited)),
        });
    }

    let slot = match lender {
        Some(lender) => Slot::Borrowed(*lender.loan.insert(slots.lend(lender.slot))),
        None => slots.take(limit, total).ok_or(Denial::Refused(Refusal::Full))?,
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
