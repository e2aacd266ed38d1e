//! How a shared rate is divided, for people to read.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::control::fleet::records;
use crate::control::fleet::store::{Fields, REPLICA};
use crate::options::Input;

const MOST_LISTED: usize = 50;

/// One rate across the fleet, from [`Fleet::rate`](crate::fleet::Fleet::rate).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RateView {
    /// The rate that the fleet keeps to, such as `100/1s`. It is the lowest that any replica states.
    pub rate: String,
    /// Whether some replica is configured with a different rate.
    pub is_disputed: bool,
    /// The replicas that take part.
    pub replicas: usize,
    /// How much of the rate all the replicas together have used in the last period.
    pub spent: u64,
    /// The shares of up to 50 replicas. Replicas whose configured rate is in the minority come first, and then the
    /// largest shares.
    pub shares: Vec<RateShare>,
}

/// One replica's part in a [`RateView`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RateShare {
    /// As in [`View::replica`](crate::fleet::View::replica).
    pub replica: String,
    /// How much of the rate this replica may use in one period.
    pub share: u64,
    /// How much of the rate this replica has used in the last period.
    pub spent: u64,
    /// The rate that its own options state.
    pub stated: String,
}

#[derive(Deserialize)]
struct Entry {
    calls: u32,
    millis: f64,
    #[serde(default)]
    lease: u64,
    #[serde(default)]
    spent: u64,
}

impl Entry {
    fn rate(&self) -> String {
        Input::Rate(self.calls, Duration::try_from_secs_f64(self.millis / 1e3).unwrap_or_default())
            .to_string()
    }
}

/// `None` if no replica shares the rate whose fields these are.
pub(in crate::control::fleet) fn of_entries(fields: &Fields) -> Option<RateView> {
    let rate = records::decode::<Entry>(fields.get(b"sum".as_slice())?).ok()?.rate();
    let share = |(field, text): (&Vec<u8>, &Vec<u8>)| {
        let replica = String::from_utf8_lossy(field).strip_prefix(REPLICA)?.to_owned();
        let entry: Entry = records::decode(text).ok()?;
        Some(RateShare { replica, share: entry.lease, spent: entry.spent, stated: entry.rate() })
    };
    let mut shares: Vec<RateShare> = fields.iter().filter_map(share).collect();
    let (replicas, agreeing) = (shares.len(), shares.iter().filter(|it| it.stated == rate).count());
    let spent = shares.iter().fold(0_u64, |sum, it| sum.saturating_add(it.spent));
    shares.sort_by_cached_key(|it| {
        ((it.stated == rate) == (2 * agreeing > replicas), Reverse(it.share), it.replica.clone())
    });
    shares.truncate(MOST_LISTED);
    Some(RateView { rate, is_disputed: agreeing < replicas, replicas, spent, shares })
}
