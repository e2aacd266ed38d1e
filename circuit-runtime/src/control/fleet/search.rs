//! Finds the keys that are in trouble on any replica.
//!
//! Each replica names a few such keys in its report. The replica that counts the reports merges them into a list,
//! which is read only when somebody searches. If the list cannot hold every key in trouble, the searcher leaves its
//! search in the store. The verdict passes that search on to all replicas, and for a while they also report the
//! keys that match it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::census::{OddOne, TroubleView};
use super::command::FleetError;
use super::count::Reports;
use super::handle::Fleet;
use super::records::{self, MOST_FOUND, Observation, Search, Verdict};
use super::store::{Fields, KEYS, SEARCH, VERDICT};
use super::target::{Millis, Target};
use super::troubles::keep_one_of_each_kind;
use crate::base::state::State;

/// The most keys in the list, before running searches add theirs.
const MOST_LISTED: usize = 100;
/// The replicas that are named for one key.
const MOST_REPLICAS: usize = 5;
/// Each search is stored in one of this number of fields, chosen by its hash. New searches overwrite old ones, so
/// nobody has to delete them.
const PLACES: u64 = 32;
const MOST_SEARCHES: usize = 4;
const LIFETIME: Millis = 10_000;
/// The longest search text, in bytes. A breaker keeps no more of a key than this, so a longer text cannot match.
const LONGEST_TEXT: usize = 256;

/// The answer of [`Fleet::find_keys`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FoundKeys {
    /// The keys that were found.
    pub keys: Vec<KeyView>,
    /// False if more keys may match. A search for a text or a breaker then asks the replicas for their matching keys,
    /// so repeat it about three seconds later. If it is still false, over 25 match: narrow the search.
    pub is_complete: bool,
}

/// The record of the keys in trouble.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct List {
    #[serde(flatten)]
    found: FoundKeys,
    /// The running searches whose matches are all in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    answered: Vec<Search>,
}

/// A key that is in trouble or under a control of its own on some replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyView {
    /// The breaker's name.
    pub name: String,
    /// The key.
    pub key: String,
    /// The number of replicas on which the key is in trouble, by its state. Where it is closed, the
    /// [kind of trouble](TroubleView::kind) stands for the state.
    pub states: BTreeMap<String, usize>,
    /// Up to five of the replicas on which the key is in trouble.
    pub replicas: Vec<OddOne>,
    /// Its oldest trouble of each kind, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub troubles: Vec<TroubleView>,
}

#[derive(Serialize, Deserialize)]
struct Asked {
    at: Millis,
    search: Search,
}

impl Fleet {
    /// Finds the keys that contain `text`, ignoring case, and are in trouble or under a control of their own
    /// on some replica. If `breaker` is given, only the keys of that breaker are searched.
    ///
    /// # Errors
    ///
    /// The store does not answer, or the text is over 256 bytes.
    pub async fn find_keys(
        &self,
        breaker: Option<&str>,
        text: &str,
    ) -> Result<FoundKeys, FleetError> {
        if text.len() > LONGEST_TEXT {
            return Err(FleetError::Invalid(format!(
                "search for at most {LONGEST_TEXT} bytes of a key"
            )));
        }
        if breaker.is_some_and(|name| !self.knows(name)) {
            return Ok(FoundKeys { keys: Vec::new(), is_complete: true });
        }
        let search = Search { name: breaker.map(str::to_owned), text: text.to_lowercase() };
        let mut store = self.shared.contact().store()?;
        let status = store.read_status(&[VERDICT, KEYS]).await.map_err(FleetError::Store)?;
        let verdict =
            status.get(VERDICT.as_bytes()).and_then(|it| records::decode::<Verdict>(it).ok());
        let list = verdict.and_then(|it| it.keys).and(status.get(KEYS.as_bytes()));
        let List { mut found, answered } =
            list.and_then(|it| records::decode(it).ok()).unwrap_or_default();
        found.keys.retain(|it| search.finds(&it.name, &it.key));
        if !found.is_complete && (breaker.is_some() || !text.is_empty()) {
            let field = format!("{SEARCH}{}", records::digest(&records::encode(&search)) % PLACES);
            found.is_complete = answered.contains(&search);
            let asked = records::encode(&Asked { at: self.shared.enforcer().now(), search });
            store.write_status(&[(field, asked)]).await.map_err(FleetError::Store)?;
        }
        Ok(found)
    }
}

/// The latest searches, in an order that does not change while they go on.
pub(super) fn running(status: &Fields, now: Millis) -> Vec<Search> {
    let places = (0..PLACES).filter_map(|place| status.get(format!("{SEARCH}{place}").as_bytes()));
    let mut asked: Vec<Asked> = places.filter_map(|it| records::decode(it).ok()).collect();
    asked.retain(|it| it.at.abs_diff(now) < LIFETIME);
    asked.sort_by_key(|it| Reverse(it.at));
    let latest: BTreeSet<Search> =
        asked.into_iter().take(MOST_SEARCHES).map(|it| it.search).collect();
    latest.into_iter().collect()
}

/// The keys that the reports name: those on most replicas first, with the breakers taking turns.
pub(super) fn list(reports: &Reports, searches: &[Search]) -> List {
    let mut places: BTreeMap<&Target, Vec<Place<'_>>> = BTreeMap::new();
    let (mut is_complete, mut answered) = (true, searches.to_vec());
    for (replica, report, is_silent) in reports.serving() {
        let (mut named, mut troubled, mut usual) = (0, 0, None);
        // A report has each name just before its keys.
        for seen in &report.circuits {
            if seen.target.key.is_none() {
                (troubled, usual) =
                    (troubled + seen.keys.values().sum::<usize>(), Some(&seen.state));
            } else if seen.is_tripped()
                || !seen.troubles.is_empty()
                || seen.is_held() && usual != Some(&seen.state) && !is_silent
            {
                places.entry(&seen.target).or_default().push(Place { replica, seen, is_silent });
                named += 1;
            }
        }
        // A silent replica cannot be asked for more.
        if named < troubled && !is_silent {
            is_complete = false;
            answered.retain(|it| report.answered.contains(it));
        }
    }
    let mut all: Vec<_> = places.into_iter().collect();
    all.sort_by_key(|(_, places)| Reverse(places.len()));
    let mut turns: BTreeMap<&str, usize> = BTreeMap::new();
    let mut all: Vec<_> = (all.into_iter())
        .map(|(target, places)| {
            let turn = *turns.entry(&target.name).and_modify(|it| *it += 1).or_default();
            (turn, target.name.as_str(), target.key.as_deref().unwrap_or_default(), places)
        })
        .collect();
    all.sort_by_key(|(turn, ..)| *turn);

    let mut chosen: BTreeSet<usize> = (0..all.len().min(MOST_LISTED)).collect();
    for search in searches {
        let mut found: Vec<usize> =
            (0..all.len()).filter(|&it| search.finds(all[it].1, all[it].2)).collect();
        answered.retain(|it| it != search || found.len() <= MOST_FOUND);
        // The shortest is the exact match, if there is one.
        found.sort_by_key(|&it| all[it].2.len());
        chosen.extend(found.into_iter().take(MOST_FOUND));
    }
    let keys = chosen.iter().map(|&it| view(all[it].1, all[it].2, &all[it].3)).collect();
    let is_complete = is_complete && chosen.len() == all.len();
    List { found: FoundKeys { keys, is_complete }, answered }
}

/// What one replica says of a key.
struct Place<'a> {
    replica: &'a str,
    seen: &'a Observation,
    is_silent: bool,
}

fn view(name: &str, key: &str, places: &[Place<'_>]) -> KeyView {
    let (mut states, mut troubles) = (BTreeMap::<String, usize>::new(), Vec::new());
    for Place { replica, seen, is_silent } in places {
        let trouble = seen.troubles.first().filter(|_| seen.state == State::Closed.as_str());
        *states.entry(trouble.map_or(&seen.state, |it| &it.kind).clone()).or_default() += 1;
        troubles.extend(seen.troubles_on(replica, *is_silent));
    }
    keep_one_of_each_kind(&mut troubles);
    let replicas = places.iter().take(MOST_REPLICAS).map(|it| OddOne::of(it.replica, it.seen));
    let (name, key) = (name.to_owned(), key.to_owned());
    KeyView { name, key, states, replicas: replicas.collect(), troubles }
}
