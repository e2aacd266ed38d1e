//! The dependency that a program calls, through the attribute or through plain code.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use fastrand::Rng;
use futures_util::stream::BoxStream;
use serde_json::json;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout};

use crate::chance::{between, spread};
use crate::protection::{Answer, Error};

/// How long a refused connection takes.
const AT_ONCE: f64 = 0.001;
/// The first backoff of a retry, which is the attribute's default.
const BACKOFF: f64 = 0.1;
/// The longest wait between trials that cost little, and the most that costly ones add to it.
const CHEAP_WAIT: f64 = 4.0;
const COSTLY_WAIT: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Connections are refused.
    Refuses,
    /// Calls are never answered.
    Hangs,
}

/// What the function states besides its name and its `timeout`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Options {
    NameAlone,
    /// `failure_rate = 50`.
    Stated,
    Retries(u32),
    /// `adaptive = false`.
    Classic,
}

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub options: Options,
    pub timeout: Option<f64>,
    /// About how long an answer takes, and the error that a bad row gets.
    pub answer: f64,
    pub error: f64,
    pub trouble: Trouble,
}

impl Setting {
    /// A function with only a name, whose dependency refuses connections when it is down.
    pub fn new(answer: f64) -> Self {
        let (options, trouble) = (Options::NameAlone, Trouble::Refuses);
        Self { options, timeout: None, answer, error: answer, trouble }
    }

    /// `bad_share` of the program's calls fail even while the dependency is well. A stated rate is meant to open on
    /// such errors, so it is drawn only where they are few.
    pub fn draw(bad_share: f64, random: &mut Rng) -> Self {
        let answer = spread(random, 0.005..0.3);
        let options = match random.u8(..4) {
            0 if bad_share < 0.2 => Options::Stated,
            1 => Options::Retries(2),
            _ => Options::NameAlone,
        };
        let error = answer * [0.1, 0.5, 1.0][random.usize(..3)];
        let setting = Self { options, error, ..Self::new(answer) };
        if random.bool() { setting.hanging(spread(random, 2.0..30.0)) } else { setting }
    }

    pub fn hanging(self, timeout: f64) -> Self {
        Self { trouble: Trouble::Hangs, timeout: Some(timeout), ..self }
    }

    pub fn with(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// How long the breaker may take to find that the dependency is back, after an `outage` of this length. Trials
    /// are costly if they hang, or if the program offers so few `calls` a second that they are one call in twenty.
    pub fn time_to_recover(&self, outage: f64, calls: f64) -> f64 {
        let is_costly = self.trouble == Trouble::Hangs || calls * CHEAP_WAIT < 40.0;
        let longer = if is_costly { (outage / 10.0).min(COSTLY_WAIT) } else { 0.0 };
        if outage > 0.0 { CHEAP_WAIT + longer + 2.0 * self.answer } else { 0.0 }
    }
}

/// One call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub host: u32,
    /// It fails even while the dependency is well.
    pub is_bad: bool,
}

impl Row {
    pub fn new(is_bad: bool) -> Self {
        Self { host: 0, is_bad }
    }
}

pub type Subscription = Result<BoxStream<'static, Answer>, Error>;

pub struct Stage {
    pub setting: Setting,
    pub seed: u64,
    pub is_guarded: bool,
    epoch: Instant,
    /// The hosts with a number below this are down.
    hosts_down: Cell<u32>,
    /// The attempts that have reached a host that was down.
    pub wasted: Cell<u32>,
    latencies: RefCell<Rng>,
}

impl Stage {
    /// Runs a program on virtual time, with breakers of its own.
    pub fn play<F: Future>(
        setting: &Setting,
        is_guarded: bool,
        seed: u64,
        program: impl FnOnce(Rc<Self>) -> F,
    ) -> F::Output {
        let _fresh_breakers = isolate();
        fastrand::seed(seed);
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
        LocalSet::new().block_on(&runtime, async {
            configure(setting);
            let stage = Self {
                setting: *setting,
                seed,
                is_guarded,
                epoch: Instant::now(),
                hosts_down: Cell::new(0),
                wasted: Cell::new(0),
                latencies: RefCell::new(Rng::with_seed(seed)),
            };
            program(Rc::new(stage)).await
        })
    }

    pub fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    pub async fn until(&self, moment: f64) {
        if moment > self.now() {
            rest(moment - self.now()).await;
        }
    }

    pub fn set_hosts_down(&self, hosts: u32) {
        self.hosts_down.set(hosts);
    }

    /// Has the first few `hosts` go down at one moment, and come back at another.
    pub fn plan_an_outage(self: &Rc<Self>, hosts: u32, from: f64, to: f64) {
        let stage = Rc::clone(self);
        self.set_hosts_down(if from <= 0.0 && to > 0.0 { hosts } else { 0 });
        tokio::task::spawn_local(async move {
            stage.until(from).await;
            stage.set_hosts_down(hosts);
            stage.until(to).await;
            stage.set_hosts_down(0);
        });
    }

    pub async fn call(&self, row: Row) -> Answer {
        if self.is_guarded { guarded(self, row).await } else { self.plain(row).await }
    }

    /// Makes two calls at once inside a third, and gives both up if either fails.
    pub async fn call_nested(&self, row: Row) -> Answer {
        if self.is_guarded { nested(self, row).await } else { both(self, row).await }
    }

    /// Connects like any other call, and answers with `events`.
    pub async fn subscribe(&self, events: BoxStream<'static, Answer>) -> Subscription {
        match self.is_guarded {
            true => subscription(self, events).await,
            false => self.plain(Row::default()).await.map(|()| events),
        }
    }

    pub async fn ready(&self) {
        if self.is_guarded {
            circuit_runtime::breaker("program").expect("a breaker").for_key(0).ready().await;
        }
    }

    /// Like the attribute, it does not repeat an attempt that has timed out.
    async fn plain(&self, row: Row) -> Answer {
        let limit = Duration::from_secs_f64(self.setting.timeout.unwrap_or(1e6));
        let retries =
            if let Options::Retries(retries) = self.setting.options { retries } else { 0 };
        for retry in 0.. {
            match timeout(limit, self.send(row)).await {
                Ok(Err(_)) if retry < retries => rest(BACKOFF * f64::from(1 << retry)).await,
                Ok(answer) => return answer,
                Err(_) => break,
            }
        }
        Err(Error::Failed)
    }

    async fn send(&self, row: Row) -> Answer {
        if row.host < self.hosts_down.get() {
            self.wasted.set(self.wasted.get() + 1);
            match self.setting.trouble {
                Trouble::Refuses => rest(AT_ONCE).await,
                Trouble::Hangs => pending().await,
            }
            return Err(Error::Failed);
        }
        let time = if row.is_bad { self.setting.error } else { self.setting.answer };
        let luck = between(&mut self.latencies.borrow_mut(), 0.7..1.3);
        rest(time * luck).await;
        if row.is_bad { Err(Error::Failed) } else { Ok(()) }
    }
}

pub async fn rest(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}

/// Gives the attributes below their values.
fn configure(setting: &Setting) {
    let timeout = setting.timeout.map_or("off".to_owned(), |it| format!("{:.0}ms", it * 1e3));
    let mut values = json!({ "timeout": timeout, "retries": "off" });
    match setting.options {
        Options::NameAlone => {}
        Options::Stated => values["failure_rate"] = json!(50),
        Options::Retries(retries) => values["retries"] = json!(retries),
        Options::Classic => values["adaptive"] = json!(false),
    }
    let settings = serde_json::from_value(json!({ "breakers": { "program": values } }));
    circuit_runtime::configure(settings.expect("settings")).expect("sound options");
}

#[circuit_breaker(name = "program", key = row.host, timeout = "1s", retries = 1)]
async fn guarded(stage: &Stage, row: Row) -> Answer {
    stage.send(row).await
}

#[circuit_breaker(name = "program", key = row.host, retries = 0, timeout = "off")]
async fn nested(stage: &Stage, row: Row) -> Answer {
    both(stage, row).await
}

async fn both(stage: &Stage, row: Row) -> Answer {
    tokio::try_join!(stage.call(row), stage.call(row)).map(drop)
}

#[circuit_breaker(name = "program", stream = true, timeout = "1s", idle_timeout = "off")]
async fn subscription(stage: &Stage, events: BoxStream<'static, Answer>) -> Subscription {
    stage.send(Row::default()).await.map(|()| events)
}
