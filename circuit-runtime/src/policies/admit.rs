//! Decides whether an attempt is admitted, waits or is refused.
//!
//! Each step names the code that holds it, and a test that fails without it. They all run under the circuit's
//! lock, except that `Attempt::admit` first refuses a call that would not wait if the breaker is plainly open.
//!
//! 1. **A call whose deadline has passed is refused** (`last_useful`). So is a waiter with too little time left
//!    to be answered, since it would only waste the dependency's first free capacity.
//!    Test: `a_function_that_may_not_be_dropped_finishes_or_never_starts`.
//! 2. **The breaker is asked first** (`Policies::obstacle_at_the_breaker`). Otherwise a call could queue for a
//!    limit, only to be refused as open. Test: `a_call_does_not_queue_for_a_limit_only_to_be_refused_as_open`.
//!    A call with `retries` may instead be told to ask again after its next backoff. A retry or a hedge then has to
//!    be within the budget. `repeating.rs` has those rules.
//! 3. **The limits are asked** (`Policies::obstacle_at_the_limits`): that of low-priority calls, the rate, the key's
//!    slots, and the slots that all keys share. A newcomer has to leave what the waiters have been offered.
//!    Test: `calls_beyond_the_limit_are_refused_at_once_and_are_not_failures`.
//! 4. **At the first obstacle, the call joins the queue or is refused** (`join_the_queue`), as its options say
//!    for that kind of obstacle. It has taken nothing from any policy so far, so nothing has to be given back.
//!    Test: `waiters_get_slots_in_order_until_their_time_is_up`.
//! 5. **With no obstacle, it takes its slot and its cost, and the breaker gives it a ticket.** `Policies::end` gives the
//!    slot back, however the attempt ends. Test: `every_ending_frees_the_slot_even_after_a_transition`.

use super::Policies;
use super::breaker::{Machine, Repetition, Role};
use super::concurrency::Slot;
use super::pass::{Holding, Pass};
use super::patience::{self, Patience, Stay};
use super::priority::Rank;
use super::queue::{Demand, Needs, Obstacle, Tier, WaitsFor};
use super::rate::share;
use super::retry::{Expense, Skip};
use super::terms::Terms;
use crate::base::error::Refusal;
use crate::base::time::Moment;

/// What an attempt asks for.
#[derive(Debug)]
pub(crate) struct Request<'a> {
    pub(crate) purpose: Purpose,
    /// It asks again from its place in the queue.
    pub(crate) is_queued: bool,
    pub(crate) terms: &'a Terms,
    pub(crate) cost: u64,
    pub(crate) deadline: Moment,
    pub(crate) is_low: bool,
    /// The retries that its call has made, this one included.
    pub(crate) retries: u32,
    /// The server has named the wait before this retry.
    pub(crate) is_invited: bool,
    /// Its call has no retry left after this one, or no time for one.
    pub(crate) is_last_chance: bool,
    /// Where the call keeps the record of its waits. `None` for a permit or a hedge, which never wait.
    pub(crate) patience: Option<&'a mut Option<Box<Patience>>>,
}

/// Why a call makes an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    First,
    Retry,
    Hedge,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Denial {
    Refused(Refusal),
    /// The call may ask again after its next backoff, if it has one left.
    Deferred(Skip),
    /// The call is to ask again at this moment, so that a loop does not race through its work on refusals.
    Held(Moment),
    /// The call has joined the queue. Its `Patience` holds its place there.
    Queued {
        for_a_limit: bool,
    },
}

impl Request<'_> {
    /// Whether an open breaker refuses this request, unless it draws it as a trial. The lock is then seldom needed.
    /// `is_throttled` says that the breaker is open because the server limits its rate, and `outage_ages_from` is
    /// [`Machine::outage_ages_from`].
    #[inline]
    pub(crate) fn is_refused_while_open(
        &self,
        is_throttled: bool,
        outage_ages_from: Moment,
        now: Moment,
    ) -> bool {
        let may_wait = self.terms.wait_while_open.is_some()
            || self.terms.would_rather_wait()
                && (is_throttled || now < outage_ages_from.plus(self.terms.retries.span()))
            || self.is_queued;
        !may_wait && now < self.deadline
    }

    #[inline]
    fn stay(&self) -> Option<Stay> {
        self.patience.as_ref()?.as_ref()?.stay
    }

    fn held_since(&self) -> Option<Moment> {
        self.patience.as_ref()?.as_ref()?.held_since
    }

    /// A copy, so that the request itself can stay in registers.
    #[inline]
    fn reborrow(&mut self) -> Request<'_> {
        Request { patience: self.patience.as_deref_mut(), ..*self }
    }

    /// Whether it has waited only for the store of a shared rate, and for as long as any call does.
    fn has_waited_out_the_store(&self, now: Moment) -> bool {
        self.stay().is_some_and(|it| {
            matches!(it.obstacle, Obstacle::Store(_))
                && it.gives_up == it.since.plus(share::PATIENCE)
                && now >= it.gives_up
        })
    }

    fn needs(&self, policies: &mut Policies, outer: Option<&mut Holding>, now: Moment) -> Needs {
        let (waits_for, is_nested) = (self.waits_for(&policies.breaker), outer.is_some());
        let lender = outer.and_then(|it| it.can_lend(&mut policies.slots).then_some(it));
        let may_wait = waits_for != WaitsFor::Limits || self.terms.would_rather_wait();
        let role = match (self.purpose, &lender) {
            (Purpose::Hedge, _) => Role::Retry,
            // A retry that waits for a recovery has to count for it, as it may be the only call left to be a trial.
            (Purpose::Retry, _) if !may_wait => Role::Retry,
            (_, Some(lender)) if lender.generation == policies.breaker.generation() => {
                Role::Borrower
            }
            _ => Role::First,
        };
        let is_of_backlog = waits_for == WaitsFor::Outage && !is_nested;
        Needs {
            role,
            cost: self.cost,
            needs_slot: lender.is_none(),
            waits_for,
            is_of_backlog,
            is_call: true,
            can_wait: self.patience.is_some()
                && (self.is_queued || policies.queue.has_room())
                && !self.has_waited_out_the_store(now),
            has_failed_a_trial: self
                .patience
                .as_ref()
                .and_then(|it| it.as_ref())
                .is_some_and(|it| it.has_failed_a_trial),
            // A nested call does not give way, since the call around it has done so already. If the outer call had
            // filled the limit on low-priority calls, the two would wait for each other for ever.
            is_low: self.is_low && !is_nested,
        }
    }

    fn waits_for(&self, breaker: &Machine) -> WaitsFor {
        if self.patience.is_none() {
            WaitsFor::Limits
        } else if self.terms.wait_while_open.is_some() {
            WaitsFor::Outage
        } else if self.terms.would_rather_wait()
            && breaker.pause_to_sit_out(self.terms.retries).is_some()
        {
            WaitsFor::Pause
        } else {
            WaitsFor::Limits
        }
    }
}

impl Policies {
    /// `outer` is the attempt on the same circuit that this one is nested in.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        request: &mut Request<'_>,
        outer: Option<&mut Holding>,
        now: Moment,
    ) -> Result<(Pass, Holding), Denial> {
        if now < request.deadline {
            self.breaker.look_for_a_hang(now);
        }
        let has_nothing_to_ask = self.admits_every_call()
            && outer.is_none()
            && now < request.deadline
            && request.purpose == Purpose::First
            && !request.is_queued
            && !request.is_low;
        let (pass, holding) = if has_nothing_to_ask {
            let ticket = self.breaker.admit(Role::First, request.terms.longest_attempt, now);
            (
                Pass { stamp: ticket.stamp(), ticket },
                Holding { generation: ticket.generation, ..Holding::NONE },
            )
        } else {
            ask_the_policies(self, request.reborrow(), outer, now)?
        };
        if let Some(record) = &mut self.record {
            record.begin(pass.stamp());
        }
        Ok((pass, holding))
    }
}

#[inline(never)]
fn ask_the_policies(
    policies: &mut Policies,
    mut request: Request<'_>,
    mut outer: Option<&mut Holding>,
    now: Moment,
) -> Result<(Pass, Holding), Denial> {
    let request = &mut request;
    let needs = request.needs(policies, outer.as_deref_mut(), now);
    let stay = request.stay();
    let rank = note_arrival(policies, request, needs, now);
    let passed = pass_the_obstacles(policies, request, needs, outer.as_deref_mut(), now);
    if !matches!(passed, Err(Denial::Queued { .. }))
        && let Some(Some(patience)) = &mut request.patience
    {
        patience.end_stay(now);
    }
    if let (Err(Denial::Refused(_) | Denial::Deferred(_)), Some(stay)) = (passed, stay) {
        policies.queue.pass_on(stay.place);
    }
    let borrowed = || outer.map_or(Slot::Uncounted, |it| it.lend(&mut policies.slots));
    let (slot, expense) = passed?;
    let slot = slot.unwrap_or_else(borrowed);
    policies.spend(needs, stay.map(|it| it.since), now);
    if let Some((expense, percent)) = expense.zip(policies.breaker.config().retry_budget()) {
        policies.budget.spend(expense, percent);
    }
    let turn = policies.queue.note_admission(needs, stay.map(|it| it.since), now);
    if let Some(patience) = request.patience.as_mut().filter(|_| turn.is_some()) {
        Patience::of(patience, now).turn = turn;
    }
    if needs.waits_for == WaitsFor::Outage && policies.breaker.is_down() {
        policies.breaker.note_demand(now);
    }
    // Outside a recovery, a call is one piece of evidence however often it is tried.
    let is_only_a_retry = request.purpose == Purpose::Retry && policies.breaker.admits_every_call();
    let role = if is_only_a_retry { Role::Retry } else { needs.role };
    // While the breaker recovers with no other calls about, a low-priority call has to be its trial.
    let mut ticket = match request.is_low && !policies.breaker.holds_calls_back() {
        true => policies.breaker.admit_in_the_background(now),
        false => policies.breaker.admit(role, request.terms.longest_attempt, now),
    };
    ticket.repeat = match (request.purpose, needs.waits_for) {
        (Purpose::First, _) => Repetition::No,
        (_, WaitsFor::Outage) => Repetition::Waiting,
        _ => Repetition::Limited,
    };
    let is_stamped = ticket.role != Role::Shadow;
    let stamp = if is_stamped { ticket.stamp() } else { policies.breaker.stamp(now) };
    if let Some(priority) = &mut policies.priority {
        let rate = policies.rate.as_ref().map(|it| it.allowance(now));
        priority.begin(rank, needs.cost, rate, now);
    }
    let is_paid_for = expense.is_some_and(|it| it != Expense::Hedge);
    Ok((
        Pass { stamp, ticket },
        Holding { generation: ticket.generation, slot, rank, is_paid_for, ..Holding::NONE },
    ))
}

/// Steps 1 to 4. Returns the slot that the call has taken, unless it is to borrow one, and what it owes the budget.
fn pass_the_obstacles(
    policies: &mut Policies,
    request: &mut Request<'_>,
    needs: Needs,
    mut outer: Option<&mut Holding>,
    now: Moment,
) -> Result<(Option<Slot>, Option<Expense>), Denial> {
    let stay = request.stay();
    let has_its_turn = stay.is_some_and(|it| !policies.queue.is_hopeless(it.place));
    let is_too_late = now >= last_useful(policies, request, stay.map_or(now, |it| it.since));
    match stay {
        Some(Stay { place, since, .. }) => {
            if is_too_late {
                policies.queue.note_departure(place, now.span_since(since), now);
            }
            policies.queue.leave(place, now);
        }
        None => policies.breaker.await_a_call(false),
    }
    if is_too_late {
        return Err(Denial::Refused(Refusal::Deadline));
    }
    // A waiter that asks again has had its turn, and a nested call's turn was that of the call around it.
    let ahead = match has_its_turn || !needs.needs_slot {
        true => Demand::default(),
        false => policies.queue.ahead_of_a_newcomer(),
    };
    if let Some(obstacle) = policies.obstacle_at_the_breaker(needs, ahead, now) {
        wait_or_refuse(policies, request, needs, obstacle, outer.as_deref_mut(), now)?;
    }
    let expense = policies.ask_the_budget(request, needs, now)?;
    // The loop repeats only if another key takes the last shared slot just after the limits have been asked.
    loop {
        if let Some(obstacle) = policies.obstacle_at_the_limits(needs, ahead, now) {
            wait_or_refuse(policies, request, needs, obstacle, outer.as_deref_mut(), now)?;
        }
        if !needs.needs_slot {
            return Ok((None, expense));
        }
        if let Some(slot) = policies.slots.take(policies.breaker.config(), ahead.slots) {
            return Ok((Some(slot), expense));
        }
    }
}

/// Tells the policy on priorities of a request, if the breaker has that policy.
fn note_arrival(policies: &mut Policies, request: &Request<'_>, needs: Needs, now: Moment) -> Rank {
    if needs.is_low {
        policies.note_low_priority(request.terms.wait_while_open, now);
        return Rank::Low;
    }
    let Some(priority) = policies.priority.as_mut().filter(|_| !request.is_low) else {
        return Rank::Untracked;
    };
    if !request.is_queued {
        priority.note_other(needs, &policies.breaker, now);
    }
    Rank::Normal
}

fn last_useful(policies: &Policies, request: &Request<'_>, since: Moment) -> Moment {
    patience::last_useful(request.deadline, policies.breaker.usual_time(), since)
}

/// Queues or refuses a call that has met `obstacle`. Returns `Ok` if the call cannot wait and need not be refused:
/// the obstacle only keeps waiters in order, or the breaker takes the call as a further trial.
fn wait_or_refuse(
    policies: &mut Policies,
    request: &mut Request<'_>,
    needs: Needs,
    obstacle: Obstacle,
    outer: Option<&mut Holding>,
    now: Moment,
) -> Result<(), Denial> {
    let has_joined = join_the_queue(policies, request, needs, obstacle, outer, now).is_some();
    let is_news =
        if has_joined { !request.is_queued } else { matches!(obstacle, Obstacle::Priority(_)) };
    if let Some(priority) = policies.priority.as_mut().filter(|_| needs.is_low && is_news) {
        priority.note_held_back(has_joined);
    }
    if has_joined {
        return Err(Denial::Queued { for_a_limit: obstacle.is_a_limit() });
    }
    let Obstacle::Breaker(refusal) = obstacle else {
        let refusal = policies.note_refusal(needs, obstacle, now).refusal();
        return refusal.map_or(Ok(()), |refusal| Err(Denial::Refused(refusal)));
    };
    let breaker = &mut policies.breaker;
    let is_sampled =
        request.is_refused_while_open(breaker.is_throttled(), breaker.outage_ages_from(), now);
    // A call that was held has had its appeal.
    if request.held_since().is_none() && breaker.appeal(needs.role, is_sampled, now) {
        return Ok(());
    }
    policies.refuse_or_defer(request, refusal, now).map_err(|denial| match denial {
        Denial::Refused(_) => hold(policies, request, now).map_or(denial, Denial::Held),
        _ => denial,
    })
}

/// Until when a call is held, if there is a rush. One that has already waited for something else is not.
fn hold(policies: &mut Policies, request: &mut Request<'_>, now: Moment) -> Option<Moment> {
    let is_new = request.purpose == Purpose::First && request.retries == 0 && !request.is_queued;
    let until = policies.breaker.hold_until(request.held_since(), now)?;
    let patience = request.patience.as_mut().filter(|_| is_new && until < request.deadline)?;
    Patience::of(patience, now).held_since.get_or_insert(now);
    Some(until)
}

/// `None` if the call may not wait for this obstacle, could not outwait it, or finds the line full.
fn join_the_queue(
    policies: &mut Policies,
    request: &mut Request<'_>,
    needs: Needs,
    obstacle: Obstacle,
    outer: Option<&mut Holding>,
    now: Moment,
) -> Option<()> {
    let (old, terms, breaker) = (request.stay(), request.terms, &policies.breaker);
    let max_wait = breaker.config().max_wait().filter(|_| obstacle.is_a_limit());
    let never_waits = needs.waits_for == WaitsFor::Limits && max_wait.is_none() && old.is_none();
    let asks_the_store = matches!(obstacle, Obstacle::Store(_));
    if never_waits && !asks_the_store || policies.can_never_afford(needs.cost) {
        return None;
    }
    let since = old.map_or(now, |it| it.since);
    let last_useful = last_useful(policies, request, since);
    let patience = Patience::of(request.patience.as_mut()?, now);
    let for_a_pause = old.and_then(|it| it.for_a_pause).or_else(|| {
        let pause = breaker.pause_to_sit_out(terms.retries)?;
        let longest = terms.retries.longest_wait(breaker.config().max_pause());
        let left = terms.retries.limit.saturating_sub(request.retries);
        (needs.waits_for == WaitsFor::Pause)
            .then(|| patience.for_a_pause(pause, left, longest, since))
    });
    let limits = [
        patience.for_an_outage(terms),
        for_a_pause.filter(|_| needs.waits_for == WaitsFor::Pause || obstacle.is_a_limit()),
        max_wait.map(|time| since.plus(time)),
        asks_the_store.then(|| since.plus(share::PATIENCE)),
    ];
    let gives_up = limits.into_iter().flatten().max()?.min(last_useful);
    // The end of a pause and of a rate's period are known. A breaker that is open may be reset.
    let is_hopeless = match obstacle {
        Obstacle::Rate(Some(wait)) => now.after(wait) > gives_up,
        _ if needs.waits_for == WaitsFor::Pause => {
            breaker.pause().is_some_and(|it| it.end >= gives_up)
        }
        _ => false,
    };
    if is_hopeless || now >= gives_up {
        return None;
    }
    let tier = match outer {
        Some(_) if !needs.needs_slot => Tier::Borrower,
        Some(outer) => Tier::Nested(outer.loan(&mut policies.slots)),
        None if needs.is_low => Tier::Low,
        None if needs.has_failed_a_trial && needs.waits_for == WaitsFor::Outage => Tier::Tried,
        None if needs.waits_for == WaitsFor::Pause && request.retries > 0 => Tier::Retry,
        None => Tier::Normal,
    };
    let place = policies.queue.join(tier, old.map(|it| it.place), needs, since)?;
    policies.queue.waiter_mut(place)?.gives_up = gives_up;
    patience.stay = Some(Stay { place, since, obstacle, gives_up, for_a_pause });
    Some(())
}
