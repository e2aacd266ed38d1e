//! What each replica did with an order.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep, timeout_at};

use super::census::Refusal;
use super::command::FleetError;
use super::count::Reports;
use super::enforce::MOST_UNAPPLIED;
use super::evidence;
use super::records::{Order, Report, Verdict};
use super::shared::Shared;
use super::target::Millis;
use super::turns::TURN;
use crate::base::state::{Control, State};

/// The longest wait for the replicas to answer, and the time between looks.
const SPREADING: Duration = Duration::from_secs(2);
const LOOK: Duration = Duration::from_millis(200);
const MOST_NAMED: usize = 10;

/// Says that an order is stored, and what the replicas have done with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The order's number, for [`Fleet::receipt`](super::Fleet::receipt).
    pub order: u64,
    /// The number of replicas on which the order took effect, including this replica.
    pub applied: usize,
    /// The number of replicas that the order concerns. These are the live replicas, and any silent replica that was
    /// last seen under a control or fault that the order would end. For a control, only replicas that have the
    /// breaker are counted.
    pub replicas: usize,
    /// The number of replicas that have not answered yet. A replica that has died is counted for up to ten seconds.
    pub pending: usize,
    /// Up to ten replicas on which the order did not take effect, each with the reason.
    pub problems: Vec<Refusal>,
    /// An order for a whole breaker ends the fleet's controls of that breaker's keys. These are the keys whose
    /// controls this order ended. Only the first receipt of an order lists them.
    pub ended_keys: Vec<String>,
    /// Up to ten side effects that the order had on some replica, such as ending a local control of a key.
    pub notes: Vec<Refusal>,
}

enum Answer {
    Applied,
    NotYet,
    Problem(String),
}

impl Shared {
    pub(super) async fn receipt(&self, order: u64) -> Result<Receipt, FleetError> {
        let found = self.enforcer().ledger.find(order).cloned();
        let unknown = || {
            FleetError::Invalid(
                "the order is unknown here, or a later one has replaced it".to_owned(),
            )
        };
        Ok(self.tally(order, Some(&found.ok_or_else(unknown)?), self.reports().await?))
    }

    /// Waits until every replica has answered, or two seconds have passed.
    pub(super) async fn first_receipt(&self, stamp: Millis) -> Receipt {
        let tally = |reports| {
            let order = self.enforcer().ledger.find(stamp).cloned();
            self.tally(stamp, order.as_ref(), reports)
        };
        let (end, mut receipt) = (Instant::now() + SPREADING, tally(Reports::default()));
        receipt.add_pending(self.contact().view().replicas.saturating_sub(receipt.replicas));
        // If the store was just emptied, it lacks the reports of replicas that have not written since. Waiting for
        // one turn lets them write again.
        sleep(TURN + LOOK).await;
        while let Ok(Ok(reports)) = timeout_at(end, self.reports()).await {
            receipt = tally(reports);
            if receipt.pending == 0 || Instant::now() + LOOK >= end {
                break;
            }
            sleep(LOOK).await;
        }
        receipt
    }

    async fn reports(&self) -> Result<Reports, FleetError> {
        let mut store = self.contact().store()?;
        let status = store.read_all_status().await.map_err(FleetError::Store)?;
        Ok(Reports::of(&status, self.enforcer().now()))
    }

    /// `order` is `None` if a later one has taken its place.
    fn tally(&self, stamp: Millis, order: Option<&Order>, reports: Reports) -> Receipt {
        let Reports { live: mut reports, mut silent, .. } = reports;
        silent.remove(&self.id);
        reports.insert(self.id.clone(), evidence::report(self, &Verdict::default()));
        let mut receipt = Receipt { order: stamp, ..Receipt::default() };
        receipt.add_pending(self.contact().expected_replicas().saturating_sub(reports.len()));
        for (replica, report) in reports {
            let replaced = || Some(Answer::Problem("a later order has replaced it".to_owned()));
            let Some(answer) = order.map_or_else(replaced, |order| answer(order, &report)) else {
                continue;
            };
            receipt.replicas += 1;
            let notes = report.notes.iter().filter(|it| it.stamp == stamp);
            receipt.notes.extend(
                notes.map(|it| Refusal { replica: replica.clone(), problem: it.problem.clone() }),
            );
            match answer {
                Answer::Applied => receipt.applied += 1,
                Answer::NotYet => receipt.pending += 1,
                Answer::Problem(problem) => receipt.problems.push(Refusal { replica, problem }),
            }
        }
        for (replica, report) in silent {
            if let Some(what) = order.and_then(|order| still_under(order, &report)) {
                let problem = format!(
                    "it has lost the store or has stopped, and may still be under its {what}"
                );
                receipt.replicas += 1;
                receipt.problems.push(Refusal { replica, problem });
            }
        }
        receipt.problems.truncate(MOST_NAMED);
        receipt.notes.truncate(MOST_NAMED);
        receipt
    }
}

impl Receipt {
    fn add_pending(&mut self, replicas: usize) {
        self.replicas += replicas;
        self.pending += replicas;
    }
}

/// For a silent replica: the kind of fault or control that it last reported, if `order` would have ended or
/// replaced that.
fn still_under(order: &Order, report: &Report) -> Option<&'static str> {
    let name = &order.target().filter(|_| report.stamp < order.stamp)?.name;
    let named = report.circuits.iter().find(|it| it.target.name == *name)?;
    match order.fault() {
        Some(_) => named.has_fault.then_some("injected fault"),
        None => named.is_controlled().then_some("earlier control"),
    }
}

/// `None` if the order is for a breaker that the replica lacks.
fn answer(order: &Order, report: &Report) -> Option<Answer> {
    let Some(target) = order.target() else {
        let refusal = report.refused.first().or(report.unused.first()).cloned();
        return Some(if report.stamp < order.stamp {
            Answer::NotYet
        } else {
            refusal.map_or(Answer::Applied, Answer::Problem)
        });
    };
    let named = report.circuits.iter().find(|it| it.target.name == target.name)?;
    let unsaid = |why: &str| Answer::Problem(format!("it has the order, but {why}"));
    Some(match &report.unapplied {
        None if order.fault().is_some() && order.is_lifting() => Answer::Applied,
        None if order.fault().is_some() => {
            Answer::Problem("its release cannot inject faults".to_owned())
        }
        _ if report.stamp < order.stamp => Answer::NotYet,
        Some(unapplied) => match unapplied.iter().find(|it| it.stamp <= order.stamp) {
            Some(it) if it.stamp == order.stamp => Answer::Problem(it.problem.clone()),
            None if unapplied.len() >= MOST_UNAPPLIED => {
                unsaid("too many later ones have failed to tell")
            }
            _ => Answer::Applied,
        },
        None if target.key.is_some() => unsaid("its release does not report the result"),
        None => {
            let state = State::ALL.into_iter().find(|it| it.as_str() == named.state);
            match state.and_then(Control::behind).unwrap_or(Control::Reset)
                == order.control()?.action
            {
                true => Answer::Applied,
                false => Answer::Problem(format!("it is {}", named.state.replace('_', " "))),
            }
        }
    })
}
