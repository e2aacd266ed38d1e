//! Who has spent a shared rate, for people to read.

use std::cmp::Reverse;
use std::time::Duration;

use serde::Serialize;

use crate::control::fleet::store::{Store, Trouble};
use crate::control::fleet::target::Target;
use crate::options::Input;

const SCRIPT: &str = include_str!("view.lua");
const MOST_LISTED: usize = 50;

/// One rate across the fleet, from [`Fleet::rate`](crate::fleet::Fleet::rate).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RateView {
    /// The rate that the fleet keeps to, such as `100/1s`. It is the lowest that any replica states.
    pub rate: String,
    /// Whether some replica is configured with a different rate.
    pub is_disputed: bool,
    /// The replicas that have spent some of the rate in the last period, or have stated it in the last 30 seconds.
    pub replicas: usize,
    /// How much of the rate all the replicas together have drawn in the last period.
    pub spent: u64,
    /// Up to 50 of those replicas. Replicas whose configured rate is in the minority come first, and then those that
    /// have spent most.
    pub shares: Vec<RateShare>,
}

/// One replica's part in a [`RateView`]. Its figures are up to two seconds old.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RateShare {
    /// As in [`View::replica`](crate::fleet::View::replica).
    pub replica: String,
    /// An equal part of the rate. A replica may spend more while the others leave it.
    pub share: u64,
    /// How much of the rate this replica has drawn in about the last period.
    pub spent: u64,
    /// How many of its calls the rate has refused, since the replica began to use the breaker or key.
    pub refused: u64,
    /// How many of its calls have waited for the rate in that time. A wait for the store's answer does not count.
    pub delayed: u64,
    /// The rate that its own options state.
    pub stated: String,
}

/// So many calls in so many milliseconds.
type Rate = (u32, u64);
type Row = (String, Rate, u64, u64, u64);

/// `None` if no replica shares the rate.
pub(in crate::control::fleet) async fn read(
    store: &mut Store,
    target: &Target,
) -> Result<Option<RateView>, Trouble> {
    let found: Option<(Rate, u64, Vec<redis::Value>)> =
        store.read_rate(SCRIPT, &target.field()).await?;
    let Some((lowest, spent, rows)) = found else { return Ok(None) };
    let in_words = |(calls, millis)| Input::Rate(calls, Duration::from_millis(millis)).to_string();
    let (rate, replicas) = (in_words(lowest), rows.len());
    let share = |row| {
        let (replica, stated, own, refused, delayed): Row = redis::from_redis_value(row).ok()?;
        let share = u64::from(lowest.0) / replicas as u64;
        // A replica's own figure is coarser than the sum, and errs on the high side.
        let spent = own.min(spent);
        Some(RateShare { replica, share, spent, refused, delayed, stated: in_words(stated) })
    };
    let mut shares: Vec<RateShare> = rows.into_iter().filter_map(share).collect();
    let agreeing = shares.iter().filter(|it| it.stated == rate).count();
    shares.sort_by_cached_key(|it| {
        ((it.stated == rate) == (2 * agreeing > replicas), Reverse(it.spent), it.replica.clone())
    });
    shares.truncate(MOST_LISTED);
    Ok(Some(RateView { rate, is_disputed: agreeing < replicas, replicas, spent, shares }))
}
