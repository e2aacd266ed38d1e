//! What a dependency and its callers do during one run.

use std::ops::Range;

use crate::dependency::{Behaviour, Latency};
use crate::server::Model;
use crate::traffic::{Arrivals, BadClient};

#[derive(Clone, Copy, Debug)]
pub enum Caller {
    Waits,
    /// Its HTTP client returns an error after this long.
    HasClientTimeout(f64),
    /// This share of callers drop the guarded call after a time.
    Leaves(f64, Latency),
    /// It makes two calls, and drops the slower.
    Races,
}

/// Times are in seconds.
#[derive(Clone, Debug)]
pub struct Weather {
    pub latency: Latency,
    /// The share of calls that fail throughout, and how long they take to.
    pub errors: (f64, f64),
    pub troubles: Vec<(Range<f64>, Behaviour)>,
    pub end: f64,
    pub caller: Caller,
    pub arrivals: Arrivals,
    pub is_streamed: bool,
    pub bad_client: Option<BadClient>,
    /// A server with cores, whose answers slow down with load.
    pub server: Option<Model>,
    /// How often the caller repeats a call that has failed or been refused.
    pub retries: u32,
}

impl Weather {
    pub fn healthy(latency: Latency) -> Self {
        Self {
            latency,
            errors: (0.0, 0.0),
            troubles: Vec::new(),
            end: 180.0,
            caller: Caller::Waits,
            arrivals: Arrivals::Poisson,
            is_streamed: false,
            bad_client: None,
            server: None,
            retries: 0,
        }
    }

    pub fn by(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// The behaviour at `now`, and when it holds.
    pub fn at(&self, now: f64) -> (Behaviour, Range<f64>) {
        let trouble = self.troubles.iter().find(|(range, _)| range.contains(&now));
        trouble.map_or((Behaviour::Answers, 0.0..self.end), |(range, it)| (*it, range.clone()))
    }

    /// The share of the demand that the dependency can serve.
    pub fn capacity(&self, now: f64) -> f64 {
        let (behaviour, Range { start, end }) = self.at(now);
        behaviour.capacity((now - start) / (end - start))
    }

    /// Whether it is in a trouble that began with too little capacity for most of the demand, or in
    /// one of a loaded server.
    pub fn is_sick(&self, now: f64) -> bool {
        let (behaviour, _) = self.at(now);
        behaviour.capacity(0.0) <= 0.5 || matches!(behaviour, Behaviour::IsLoaded(_))
    }
}
