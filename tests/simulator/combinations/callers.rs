//! Runs a draw's callers on virtual time, through the attribute or through plain code.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, with_deadline};
use fastrand::Rng;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use super::draw::{Callers, Draw, Trouble};
use super::guarded;
use super::plain::{Plain, within};
use super::request::Request;
use crate::chance::gap;

/// A request that has ended. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub began: f64,
    /// When the call returned, which for a stream is when it opened.
    pub returned: f64,
    pub ended: f64,
    pub is_served: bool,
    pub is_low: bool,
    pub attempts: u32,
    /// How long it spent with no attempt out, before it returned.
    pub waited: f64,
}

enum Code {
    Plain(Plain),
    Guarded(Breaker),
}

struct Run {
    draw: Rc<Draw>,
    epoch: Instant,
    code: Code,
    ended: RefCell<Vec<Ended>>,
}

pub fn run(draw: &Draw, is_guarded: bool) -> Vec<Ended> {
    let _fresh_breakers = isolate();
    fastrand::seed(draw.seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
    runtime.block_on(async {
        let code = match is_guarded {
            true => Code::Guarded(guarded::configure(&draw.options)),
            false => Code::Plain(Plain::new(&draw.options)),
        };
        let (draw, epoch) = (Rc::new(draw.clone()), Instant::now());
        let run = Rc::new(Run { draw, epoch, code, ended: RefCell::default() });
        let tasks = LocalSet::new();
        tasks.spawn_local(Rc::clone(&run).call_for_ever());
        tasks.run_until(run.direct()).await;
        run.ended.take()
    })
}

impl Run {
    /// Plays the person at the controls, and returns when the run is over.
    async fn direct(&self) {
        let at = |seconds| sleep_until(self.epoch + Duration::from_secs_f64(seconds));
        if let (Code::Guarded(breaker), Trouble::ForcedOpen) = (&self.code, self.draw.trouble) {
            at(self.draw.troubled.start).await;
            breaker.force_open();
            at(self.draw.troubled.end).await;
            breaker.reset();
        }
        at(self.draw.judged.end).await;
    }

    async fn call_for_ever(self: Rc<Self>) {
        let mut random = Rng::with_seed(self.draw.seed);
        match self.draw.callers {
            Callers::Handlers | Callers::Impatient(_) | Callers::WithDeadline(_) => loop {
                sleep(Duration::from_secs_f64(gap(self.draw.rate, &mut random))).await;
                let (run, request) = (Rc::clone(&self), self.request(&mut random));
                spawn_local(async move { run.handle(request).await });
            },
            Callers::Pool(workers) | Callers::ReadyPool(workers) => {
                for _ in 0..workers {
                    spawn_local(Rc::clone(&self).work(workers, random.fork()));
                }
            }
            Callers::Buffered(width) => {
                let jobs = stream::repeat_with(|| self.job(self.request(&mut random), width));
                jobs.buffer_unordered(width).collect().await
            }
            Callers::ReadyPushes(width) => {
                let mut jobs = FuturesUnordered::new();
                loop {
                    let request = self.request(&mut random);
                    self.ready(&request).await;
                    jobs.push(self.job(request, width));
                    if jobs.len() >= width {
                        jobs.next().await;
                    }
                }
            }
        }
    }

    async fn work(self: Rc<Self>, workers: usize, mut random: Rng) {
        loop {
            let request = self.request(&mut random);
            if matches!(self.draw.callers, Callers::ReadyPool(_)) {
                self.ready(&request).await;
            }
            self.job(request, workers).await;
        }
    }

    fn request(&self, random: &mut Rng) -> Request {
        Request::new(&self.draw, self.epoch, random.u64(..))
    }

    async fn ready(&self, request: &Request) {
        match &self.code {
            Code::Guarded(it) if self.draw.options.keys > 1 => {
                it.for_key(request.key).ready().await
            }
            Code::Guarded(it) => it.ready().await,
            Code::Plain(it) => it.ready(request).await,
        }
    }

    async fn job(&self, request: Request, workers: usize) {
        self.handle(request).await;
        sleep(Duration::from_secs_f64(self.draw.rest(workers))).await;
    }

    async fn handle(&self, request: Request) {
        let now = || self.epoch.elapsed().as_secs_f64();
        let (began, mut returned) = (now(), None);
        let call = async {
            if let Code::Plain(plain) = &self.code {
                return plain.call(&request).await;
            }
            let opened = guarded::open(&request, self.draw.options.is_nested).await;
            returned = Some(now());
            opened?.try_collect().await
        };
        let answer = match (self.draw.callers, &self.code) {
            (Callers::WithDeadline(time), Code::Guarded(_)) => {
                with_deadline(Duration::from_secs_f64(time), call).await
            }
            (Callers::WithDeadline(time) | Callers::Impatient(time), _) => {
                within(Some(time), call).await
            }
            _ => call.await,
        };
        let returned = returned.unwrap_or(now());
        self.ended.borrow_mut().push(Ended {
            began,
            returned,
            ended: now(),
            is_served: answer.is_ok(),
            is_low: request.is_low(),
            attempts: request.attempts.get(),
            waited: returned - began - request.time_out_there().as_secs_f64(),
        });
    }
}
