//! Draws a function's options, its callers and a trouble from one seed. Times are in seconds.

use std::fmt;
use std::ops::Range;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::chance::{between, spread};
use crate::dependency::Latency;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    None,
    /// Every call gets a quick 500.
    Fails,
    /// No call is answered. When the trouble ends, the connections are reset.
    Hangs,
    /// Every call gets a 429 that asks for this wait.
    Throttles(f64),
    /// Every call gets a 503 that asks for this wait, as from a proxy whose backend is down.
    Unavailable(f64),
    /// A person forces the breaker open, and later resets it.
    ForcedOpen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callers {
    /// A task for each request.
    Handlers,
    /// Handlers that drop the call after this long, which the breaker cannot know.
    Impatient(f64),
    /// Handlers that give each request this long through `with_deadline`.
    WithDeadline(f64),
    /// This many workers, each of which makes one call after another.
    Pool(usize),
    /// Workers that await `ready()` before each call.
    ReadyPool(usize),
    /// `buffer_unordered` of this width.
    Buffered(usize),
    /// One task that awaits `ready()` before each push to a `FuturesUnordered` of this width. It
    /// polls none of its calls meanwhile.
    ReadyPushes(usize),
}

impl Callers {
    /// The times of calls that lie unpolled while their caller awaits `ready()` say nothing.
    pub fn poll_their_calls(self) -> bool {
        !matches!(self, Self::ReadyPushes(_))
    }

    /// Whether requests arrive whatever becomes of earlier ones.
    pub fn are_handlers(self) -> bool {
        matches!(self, Self::Handlers | Self::Impatient(_) | Self::WithDeadline(_))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub states_failure_rate: bool,
    pub timeout: Option<f64>,
    pub deadline: Option<f64>,
    pub retries: u32,
    pub retries_timeouts: bool,
    pub has_fallback: bool,
    pub wait_while_open: Option<f64>,
    pub hedge_after: Option<f64>,
    pub max_concurrent: Option<u32>,
    pub max_concurrent_total: Option<u32>,
    /// Calls a second.
    pub rate_limit: Option<u32>,
    pub max_wait: Option<f64>,
    /// How many keys the calls are spread over. With one, the function has no `key`.
    pub keys: u32,
    pub is_streamed: bool,
    /// Each request is an outer call that joins two inner ones, all with these options.
    pub is_nested: bool,
    /// The share of the requests that are of low priority.
    pub low_share: f64,
}

impl Options {
    /// How long a call may wait for the limits.
    pub fn patience(&self) -> f64 {
        self.wait_while_open.unwrap_or(0.0).max(self.max_wait.unwrap_or(0.0))
    }

    /// The share of plain code's answers that it owes. Low-priority requests beside others are owed 70% of
    /// theirs. Under a stated limit that is 30%, since the room kept for the others can be half of a small one.
    pub fn share_owed(&self) -> f64 {
        let is_limited =
            self.max_concurrent.or(self.max_concurrent_total).or(self.rate_limit).is_some();
        let may_lose = if is_limited { 0.7 } else { 0.3 };
        if self.low_share < 1.0 { 1.0 - may_lose * self.low_share } else { 1.0 }
    }

    /// The options that have plain values, as settings write them.
    pub fn values(&self) -> Map<String, Value> {
        let time = |it: Option<f64>| it.map(|it| json!(format!("{}ms", (it * 1e3).round())));
        let values = [
            ("failure_rate", self.states_failure_rate.then(|| json!(50))),
            ("timeout", time(self.timeout)),
            ("deadline", time(self.deadline)),
            ("retries", (self.retries > 0).then(|| json!(self.retries))),
            ("wait_while_open", time(self.wait_while_open)),
            ("hedge_after", time(self.hedge_after)),
            ("max_concurrent", self.max_concurrent.map(Value::from)),
            ("max_concurrent_total", self.max_concurrent_total.map(Value::from)),
            ("rate_limit", self.rate_limit.map(|it| json!(format!("{it}/s")))),
            ("max_wait", time(self.max_wait)),
        ];
        values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}

/// The attribute that a user would write.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#[circuit_breaker(name = \"drawn\", protocol = http")?;
        self.values().iter().try_for_each(|(name, value)| write!(f, ", {name} = {value}"))?;
        let code = [
            (self.retries_timeouts, "retry_if = |_| true"),
            (self.has_fallback, "fallback = cached"),
            (self.keys > 1, "key = tenant"),
            (self.is_streamed, "stream = true"),
            (self.low_share == 0.5, "low_priority = is_free"),
            (self.low_share == 1.0, "low_priority = true"),
        ];
        code.iter().filter(|it| it.0).try_for_each(|it| write!(f, ", {}", it.1))?;
        write!(f, ")]")
    }
}

#[derive(Clone, Debug)]
pub struct Draw {
    pub seed: u64,
    pub options: Options,
    pub callers: Callers,
    /// The requests in a second while the dependency is healthy.
    pub rate: f64,
    pub latency: Latency,
    /// The share of calls that fail at random throughout.
    pub errors: f64,
    pub trouble: Trouble,
    pub troubled: Range<f64>,
    /// The time in which the recovery is judged. The run ends with it.
    pub judged: Range<f64>,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let (median, sigma) = (spread(random, 0.005..10.0), [0.25, 0.7][random.usize(..2)]);
        let (p90, mean) = (median * (1.28_f64 * sigma).exp(), median * (sigma * sigma / 2.0).exp());
        let rate = spread(random, 3.0..60.0);
        let long_enough = |random: &mut Rng| time(random, 3.0 * p90..8.0 * p90).max(0.3);
        let width = ((rate * mean).ceil() as usize).max(random.usize(1..20));
        let callers = match random.u8(..8) {
            0 | 1 => Callers::Handlers,
            2 => Callers::Impatient(long_enough(random)),
            3 => Callers::WithDeadline(long_enough(random)),
            4 => Callers::Pool(width),
            5 => Callers::ReadyPool(width),
            6 => Callers::Buffered(width),
            _ => Callers::ReadyPushes(width),
        };
        let mut options = Options {
            states_failure_rate: random.bool(),
            timeout: random.bool().then(|| long_enough(random)),
            deadline: one_in(3, random).then(|| long_enough(random) + time(random, 0.1..10.0)),
            retries: [0, 1, 2, 5][random.usize(..4)],
            has_fallback: one_in(3, random),
            wait_while_open: random.bool().then(|| time(random, 1.0..300.0)),
            hedge_after: one_in(5, random).then(|| time(random, p90..2.0 * p90)),
            // One task that waits for one key after another would stand still for the slowest.
            keys: if one_in(3, random) && !matches!(callers, Callers::ReadyPushes(_)) {
                4
            } else {
                1
            },
            is_streamed: one_in(4, random),
            is_nested: one_in(6, random),
            ..Options::default()
        };
        options.retries_timeouts = options.retries > 0 && one_in(3, random);
        limit(&mut options, callers, (rate, mean), random);

        let asked = [1.0, 5.0, 30.0][random.usize(..3)];
        let trouble = match random.u8(..8) {
            0 | 1 => Trouble::None,
            2 => Trouble::Fails,
            3 | 4 => Trouble::Hangs,
            5 => Trouble::Throttles(asked),
            6 => Trouble::Unavailable(asked),
            _ => Trouble::ForcedOpen,
        };
        let begins = [0.0, 10.0 + 5.0 * p90, 10.0 + 5.0 * p90][random.usize(..3)];
        let troubled = begins..begins + spread(random, 1.0..90.0);
        // A retry's backoff, the wait for a trial, the server's wait, and a few calls one after another.
        let recovered = troubled.end + 15.0 + trouble.asked() + 12.0 * p90;
        let errors = if random.bool() { between(random, 0.0..0.03) } else { 0.0 };
        options.low_share = [0.0, 0.0, 0.0, 0.0, 0.5, 1.0][random.usize(..6)];
        Self {
            seed,
            options,
            callers,
            rate,
            latency: Latency::LogNormal { median, sigma, outliers: 0.0 },
            errors,
            trouble,
            troubled,
            judged: recovered..recovered + 30.0 + 10.0 * p90,
        }
    }

    /// How long a worker rests after a request, so that the workers together make about `rate`.
    pub fn rest(&self, workers: usize) -> f64 {
        (workers as f64 / self.rate / 2.0).min(0.5)
    }
}

impl Trouble {
    /// The wait that the server asks for, or zero.
    pub fn asked(self) -> f64 {
        if let Self::Throttles(wait) | Self::Unavailable(wait) = self { wait } else { 0.0 }
    }
}

impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, options, callers, rate, latency, errors, trouble, troubled, .. } = self;
        let nesting = if options.is_nested { ", nested" } else { "" };
        writeln!(f, "seed {seed}: {options}{nesting}")?;
        write!(f, "    {callers:.2?}, {rate:.1} a second, {latency:.3?}, {errors:.3} fail, ")?;
        write!(f, "{trouble:?} during {troubled:.1?}")
    }
}

/// Draws limits from half of what the traffic needs to four times as much.
fn limit(options: &mut Options, callers: Callers, (rate, mean): (f64, f64), random: &mut Rng) {
    // Calls that nobody polls keep their slots, so that caller would stall any semaphore.
    let may_limit_slots = !matches!(callers, Callers::ReadyPushes(_));
    // Plain code has no way to lend a slot to a nested call, so the two differ under tight limits.
    let (calls, room) = if options.is_nested { (3.0, 3.0..4.0) } else { (1.0, 0.5..4.0) };
    let spare = if options.is_nested { 60.0 } else { 0.0 };
    let mut around = |need: f64, is_allowed: bool| {
        let limit = (need * calls * spread(random, room.clone()) + spare).ceil() as u32;
        (one_in(4, random) && is_allowed).then_some(limit)
    };
    let keys = f64::from(options.keys);
    options.max_concurrent = around(rate * mean / keys, may_limit_slots);
    options.max_concurrent_total = around(rate * mean, may_limit_slots && keys > 1.0);
    options.rate_limit = around(rate / keys, true);
    options.max_wait = random.bool().then(|| time(random, 0.05..10.0));
}

fn one_in(times: u8, random: &mut Rng) -> bool {
    random.u8(..times) == 0
}

/// In whole milliseconds, as the attribute shows it.
fn time(random: &mut Rng, range: Range<f64>) -> f64 {
    (spread(random, range) * 1e3).ceil() / 1e3
}
