//! The order in which the policies are asked to admit an attempt.

use super::context::Context;
use super::plan::Plan;
use crate::base::error::Refusal;
use crate::base::time::Moment;
use crate::policies::Policies;
use crate::policies::breaker::Ticket;
use crate::policies::concurrency::Place;

/// Every policy is asked before any gives something, so a refusal by one uses up nothing of another.
///
/// `outer` is the attempt on the same circuit that this one is nested in.
pub(super) fn admit(
    Policies { breaker, places }: &mut Policies,
    plan: &Plan,
    now: Moment,
    outer: Option<&mut Context>,
) -> Result<(Ticket, Place), Refusal> {
    let lender = outer.and_then(|outer| {
        outer.loan.take_if(|loan| places.reclaim(*loan));
        outer.loan.is_none().then_some(outer)
    });
    let lent = lender.as_ref().map(|lender| lender.generation);
    let limit = breaker.config.max_concurrent();

    if let Some(refusal) = breaker.refusal(now, lent) {
        return Err(refusal);
    }
    if lender.is_none() && places.free(limit) == 0 {
        return Err(Refusal::Full);
    }

    let place = match lender {
        Some(lender) => Place::Borrowed(*lender.loan.insert(places.lend(lender.place))),
        None => places.take(limit),
    };
    Ok((breaker.admit(now, lent, plan.timeout), place))
}

/// Gives back the place of an attempt that has ended.
pub(super) fn release(policies: &mut Policies, ended: &Context, outer: Option<&mut Context>) {
    let place = ended.loan.map_or(ended.place, |loan| policies.places.end_loan(loan, ended.place));
    let lent = outer.and_then(|outer| outer.loan.take_if(|loan| place == Place::Borrowed(*loan)));
    if lent.is_none() {
        policies.places.release(place);
    }
}
