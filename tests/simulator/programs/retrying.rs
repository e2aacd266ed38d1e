//! Jobs and handlers whose calls have `retries`, beside a backon loop with the same backoff.
//!
//! Every call counts, also during the trouble.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use backon::{ExponentialBuilder, Retryable};
use circuit_runtime::circuit_breaker;
use circuit_runtime::http::StatusError;
use fastrand::Rng;
use futures_util::future::{LocalBoxFuture, ready};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::task::{JoinSet, spawn_local};

use super::stage::{Setting, Stage, rest};
use super::{Caller, Effort, Program, Tally};
use crate::chance::{between, gap, spread};

/// The first backoff and the longest, and the wait that a function's own `retry_after` names.
const BACKOFF: f64 = 0.1;
const MAX_BACKOFF: f64 = 10.0;
const NAMED_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Every call gets a 503 for `length`, from `first` on and once in each `period`.
    Blips { first: f64, length: f64, period: f64 },
    /// This share of the attempts get a 500.
    Errors(f64),
    /// The server takes so many calls a second, and gives the others this status.
    Quota { rate: f64, status: u16 },
    /// This share of the rows always get a 500.
    Poison(f64),
}

#[derive(Clone, Copy, Debug)]
pub enum Load {
    Job { rows: u64, at_once: usize },
    Handlers { rate: f64, length: f64 },
}

/// What the function states besides `retries`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Plain,
    /// `protocol = http`.
    Http,
    /// The same, with a `retry_after` of its own.
    NamesAWait,
    /// The same as `Http`, with the guide's options for a batch.
    Waits,
}

#[derive(Clone, Copy, Debug)]
pub struct Retrying {
    pub retries: u32,
    pub max_backoff: f64,
    pub is_stated: bool,
    pub manner: Manner,
    pub load: Load,
    pub is_in_order: bool,
    pub fault: Fault,
    /// The calls in a second that people make to the same dependency, with no retries.
    pub people: f64,
}

impl Retrying {
    pub fn new(retries: u32, load: Load, fault: Fault) -> Self {
        let (manner, max_backoff) = (Manner::Http, MAX_BACKOFF);
        Self {
            retries,
            max_backoff,
            is_stated: false,
            manner,
            load,
            is_in_order: false,
            fault,
            people: 0.0,
        }
    }

    fn draw(retries: u32, fault: Fault, random: &mut Rng) -> Self {
        let load = match random.bool() {
            true => draw_a_job(random),
            false => Load::Handlers { rate: spread(random, 2.0..300.0), length: 20.0 },
        };
        let manner = if random.bool() { Manner::Plain } else { Manner::Http };
        Self { manner, is_in_order: random.bool(), ..Self::new(retries, load, fault) }
    }

    fn program(self, random: &mut Rng) -> Program {
        Program { setting: Setting::new(spread(random, 0.005..0.3)), caller: Box::new(self) }
    }
}

fn draw_a_job(random: &mut Rng) -> Load {
    let rows = spread(random, 100.0..3_000.0) as u64;
    Load::Job { rows, at_once: spread(random, 2.0..1_000.0) as usize }
}

/// A blip is shorter than the span. A longer one is an outage, in which calls are meant to fail fast.
pub fn draw_blips(random: &mut Rng) -> Program {
    let retries = random.u32(1..=8);
    let span: f64 = (0..retries).map(|it| MAX_BACKOFF.min(BACKOFF * f64::from(1 << it))).sum();
    let length = span * between(random, 0.05..1.0);
    let first = [0.0, 1.0][random.usize(..2)] * between(random, 0.1..3.0);
    let fault = Fault::Blips { first, length, period: span + length + spread(random, 0.5..60.0) };
    Retrying { is_stated: random.u8(..3) == 0, ..Retrying::draw(retries, fault, random) }
        .program(random)
}

pub fn draw_errors(random: &mut Rng) -> Program {
    let (retries, share) = (random.u32(1..=7), between(random, 0.02..0.5));
    let is_stated = share < 0.3 && random.bool();
    Retrying { is_stated, ..Retrying::draw(retries, Fault::Errors(share), random) }.program(random)
}

pub fn draw_quota(random: &mut Rng) -> Program {
    let status = [429, 503][random.usize(..2)];
    let fault = Fault::Quota { rate: spread(random, 20.0..500.0), status };
    let batch = Retrying::draw(random.u32(5..=10), fault, random);
    let manner = [batch.manner, Manner::NamesAWait, Manner::Waits][random.usize(..3)];
    Retrying { load: draw_a_job(random), manner, ..batch }.program(random)
}

pub fn draw_poison(random: &mut Rng) -> Program {
    let batch = Retrying::draw(3, Fault::Poison(spread(random, 0.002..0.05)), random);
    let people = [0.0, 1.0][random.usize(..2)] * spread(random, 1.0..20.0);
    Retrying { load: draw_a_job(random), manner: Manner::Waits, people, ..batch }.program(random)
}

struct Server {
    stage: Rc<Stage>,
    program: Retrying,
    attempts: Cell<f64>,
    /// What is left of the quota, and when that was worked out.
    quota: Cell<(f64, f64)>,
}

/// One call, with the luck of its attempts.
struct Row {
    is_poison: bool,
    luck: Cell<u64>,
}

impl Server {
    async fn send(&self, row: &Row) -> anyhow::Result<()> {
        let (now, mut random) = (self.stage.now(), Rng::with_seed(row.luck.get()));
        row.luck.set(random.u64(..));
        self.attempts.set(self.attempts.get() + 1.0);
        let status = match self.program.fault {
            Fault::Blips { first, length, period }
                if now >= first && (now - first) % period < length =>
            {
                503
            }
            Fault::Errors(share) if random.f64() < share => 500,
            Fault::Quota { rate, status } if !self.takes_from_the_quota(rate, now) => status,
            _ if row.is_poison => 500,
            _ => 200,
        };
        let time = self.stage.setting.answer * between(&mut random, 0.7..1.3);
        rest(if matches!(status, 429 | 503) { 0.002 } else { time }).await;
        Ok(StatusError::check(StatusCode::from_u16(status)?, &HeaderMap::new())?)
    }

    fn takes_from_the_quota(&self, rate: f64, now: f64) -> bool {
        let (left, since) = self.quota.get();
        let left = (left + (now - since) * rate).min(rate);
        self.quota.set((if left >= 1.0 { left - 1.0 } else { left }, now));
        left >= 1.0
    }

    /// Returns whether the row was served.
    async fn call(&self, nth: u64) -> bool {
        let mut random = Rng::with_seed(self.stage.seed << 32 | nth).fork();
        let is_poison = matches!(self.program.fault, Fault::Poison(share) if random.f64() < share);
        let row = &Row { is_poison, luck: random.u64(..).into() };
        let answer = match self.program.manner {
            _ if !self.stage.is_guarded => self.in_a_plain_loop(row).await,
            Manner::Plain => plain(self, row).await,
            Manner::Http => http(self, row).await,
            Manner::NamesAWait => names_a_wait(self, row).await,
            Manner::Waits => waits(self, row).await,
        };
        answer.is_ok()
    }

    async fn in_a_plain_loop(&self, row: &Row) -> anyhow::Result<()> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_secs_f64(BACKOFF))
            .with_max_delay(Duration::from_secs_f64(self.program.max_backoff))
            .with_max_times(self.program.retries as usize);
        let least =
            if self.program.manner == Manner::NamesAWait { NAMED_WAIT } else { Duration::ZERO };
        (|| self.send(row)).retry(backoff).adjust(|_, wait| wait.map(|it| it.max(least))).await
    }

    /// Counts the people who call, and those who are refused.
    async fn serve_people(self: Rc<Self>, people: Rc<Cell<(f64, f64)>>) {
        if !self.stage.is_guarded || self.program.people == 0.0 {
            return;
        }
        let mut random = Rng::with_seed(self.stage.seed);
        loop {
            rest(gap(self.program.people, &mut random)).await;
            let is_refused = person(self.stage.setting.answer).await.is_err();
            people.update(|(all, refused)| (all + 1.0, refused + f64::from(is_refused)));
        }
    }

    async fn run(self: &Rc<Self>) -> (u64, usize) {
        match self.program.load {
            Load::Job { rows, at_once } => {
                let calls = stream::iter(0..rows).map(|nth| self.call(nth));
                let answers = match self.program.is_in_order {
                    true => calls.buffered(at_once).left_stream(),
                    false => calls.buffer_unordered(at_once).right_stream(),
                };
                (rows, answers.filter(|it| ready(*it)).count().await)
            }
            Load::Handlers { rate, length } => {
                let (mut handlers, mut random) = (JoinSet::new(), Rng::with_seed(self.stage.seed));
                let (calls, mut at) = ((rate * length) as u64, 0.0);
                for nth in 0..calls {
                    at += gap(rate, &mut random);
                    self.stage.until(at).await;
                    let server = Rc::clone(self);
                    handlers.spawn_local(async move { server.call(nth).await });
                }
                (calls, handlers.join_all().await.into_iter().filter(|it| *it).count())
            }
        }
    }
}

impl Caller for Retrying {
    /// The harm is the share of the people who are refused.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let max_backoff = format!("{:.0}ms", self.max_backoff * 1e3);
            let mut values = json!({ "retries": self.retries, "max_backoff": max_backoff });
            if self.is_stated {
                values["failure_rate"] = json!(50);
            }
            let settings = serde_json::from_value(json!({ "breakers": { "retrying": values } }));
            circuit_runtime::configure(settings.expect("settings")).expect("sound options");
            let quota = Cell::new((0.0, f64::MIN));
            let server = Rc::new(Server { stage, program: *self, attempts: Cell::new(0.0), quota });
            let people = Rc::new(Cell::new((0.0, 0.0)));
            spawn_local(Rc::clone(&server).serve_people(Rc::clone(&people)));
            let (calls, served) = server.run().await;
            let (all, refused) = people.get();
            let effort = Effort {
                calls: calls as f64,
                attempts: server.attempts.get(),
                took: server.stage.now(),
            };
            let harm = (all > 0.0).then_some((refused / all, 0.0));
            Tally { served: served as f64, harm, effort: Some(effort) }
        })
    }
}

#[circuit_breaker(name = "retrying", retries = 1)]
async fn plain(server: &Server, row: &Row) -> anyhow::Result<()> {
    server.send(row).await
}

#[circuit_breaker(name = "retrying", retries = 1, protocol = http)]
async fn http(server: &Server, row: &Row) -> anyhow::Result<()> {
    server.send(row).await
}

#[circuit_breaker(name = "retrying", retries = 1, protocol = http, retry_after = |_| Some(NAMED_WAIT))]
async fn names_a_wait(server: &Server, row: &Row) -> anyhow::Result<()> {
    server.send(row).await
}

#[circuit_breaker(name = "retrying", retries = 1, protocol = http, retry_if = |_| true, wait_while_open = "1h")]
async fn waits(server: &Server, row: &Row) -> anyhow::Result<()> {
    server.send(row).await
}

#[circuit_breaker(name = "retrying")]
async fn person(time: f64) -> anyhow::Result<()> {
    rest(time).await;
    Ok(())
}
