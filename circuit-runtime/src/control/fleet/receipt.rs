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
use super::silence::{LOST, Silent};
use super::store::Fields;
use super::target::{Millis, Target};
use super::turns::TURN;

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
    /// The number of replicas that the order concerns: the live ones, and the silent ones that have not heard it. A
    /// silent replica that another has replaced counts only if it was last seen under what the order would end. For a
    /// control, only replicas that have the breaker are counted.
    pub replicas: usize,
    /// The number of replicas that have not answered yet. A replica that has died is counted for up to ten seconds.
    pub pending: usize,
    /// Up to ten replicas on which the order did not take effect, each with the reason.
    pub problems: Vec<Refusal>,
    /// An order for a whole breaker ends the fleet's controls of that breaker's keys. These are the keys whose
    /// controls this order ended. Only the first receipt of an order lists them.
    pub ended_keys: Vec<String>,
    /// Up to ten side effects that the order had on some replica, such as ending a local control of a key.
    /// They also name the replicas that were left out as replaced.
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
        Ok(self.tally(order, Some(&found.ok_or_else(unknown)?), &self.status().await?))
    }

    /// Waits until every replica has answered, or two seconds have passed.
    pub(super) async fn first_receipt(&self, stamp: Millis) -> Receipt {
        let tally = |status: &Fields| {
            let order = self.enforcer().ledger.find(stamp).cloned();
            self.tally(stamp, order.as_ref(), status)
        };
        let (end, mut receipt) = (Instant::now() + SPREADING, tally(&Fields::new()));
        receipt.add_pending(self.contact().view().replicas.saturating_sub(receipt.replicas));
        // If the store was just emptied, it lacks the reports of replicas that have not written since. Waiting for
        // one turn lets them write again.
        sleep(TURN + LOOK).await;
        while let Ok(Ok(status)) = timeout_at(end, self.status()).await {
            receipt = tally(&status);
            if receipt.pending == 0 || Instant::now() + LOOK >= end {
                break;
            }
            sleep(LOOK).await;
        }
        receipt
    }

    async fn status(&self) -> Result<Fields, FleetError> {
        let mut store = self.contact().store()?;
        store.read_all_status().await.map_err(FleetError::Store)
    }

    /// `order` is `None` if a later one has taken its place.
    fn tally(&self, stamp: Millis, order: Option<&Order>, status: &Fields) -> Receipt {
        let own = (self.id.clone(), evidence::report(self, &Verdict::default()));
        let reports = Reports::of(status, own, self.enforcer().now());
        let mut receipt = Receipt { order: stamp, ..Receipt::default() };
        let known = reports.serving().count();
        receipt.add_pending(self.contact().expected_replicas().saturating_sub(known));
        for (replica, report) in reports.live {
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
        if let Some(order) = order {
            reports.silent.into_iter().for_each(|it| receipt.add_silent(order, it));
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

    fn add_silent(&mut self, order: &Order, Silent { replica, report, is_replaced }: Silent) {
        if report.stamp >= order.stamp || answer(order, &report).is_none() {
            return;
        }
        let problem = match still_under(order, &report) {
            Some(what) => format!("{LOST}, and may still be under its {what}"),
            None if is_replaced => {
                let problem = "it fell silent as another replica joined, so it is not counted";
                return self.notes.push(Refusal { replica, problem: problem.to_owned() });
            }
            None => LOST.to_owned(),
        };
        self.replicas += 1;
        self.problems.push(Refusal { replica, problem });
    }
}

/// For a silent replica: the kind of fault or control that it last reported, if `order` would have ended or
/// replaced that.
fn still_under(order: &Order, report: &Report) -> Option<&'static str> {
    let target = order.target()?;
    let seen = |target: &Target| report.circuits.iter().find(|it| it.target == *target);
    let named = seen(&target.without_key())?;
    match (order.fault(), &target.key) {
        (Some(_), _) => named.has_fault.then_some("injected fault"),
        (None, Some(_)) => seen(target).unwrap_or(named).is_held().then_some("earlier control"),
        (None, None) => named.is_controlled().then_some("earlier control"),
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
    report.circuits.iter().find(|it| it.target.name == target.name)?;
    Some(match report.unapplied.iter().find(|it| it.stamp <= order.stamp) {
        _ if report.stamp < order.stamp => Answer::NotYet,
        Some(it) if it.stamp == order.stamp => Answer::Problem(it.problem.clone()),
        None if report.unapplied.len() >= MOST_UNAPPLIED => Answer::Problem(
            "it has the order, but too many later ones have failed to tell".to_owned(),
        ),
        _ => Answer::Applied,
    })
}
