//! Sends a world's people and its batch to one server, on virtual time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use circuit_runtime::{Breaker, Config, Policy};
use fastrand::Rng;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use super::world::World;
use crate::chance::gap;
use crate::server::{Cores, Model, Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The batch has this many workers over all replicas, and no priority.
    Fixed(u32),
    LowPriority,
}

#[derive(Clone, Copy, Debug)]
pub struct Figures {
    /// Of the people's calls, in seconds. A refused one counts as endless.
    pub p95: f64,
    pub are_all_served: bool,
    /// The batch's work, as a share of the cores that the people leave.
    pub share: f64,
}

struct Run {
    world: World,
    began: Instant,
    server: Server,
    breakers: Vec<Breaker>,
    times: RefCell<Vec<f64>>,
    work_done: Cell<f64>,
}

pub fn run(world: &World, way: Way) -> Figures {
    fastrand::seed(world.seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
    let ([_, _, judged, end], cores) = (world.schedule(), f64::from(world.cores));
    let contention = world.shares_cores.then_some(0.0);
    let model =
        Model { usual_cores: cores, cores: Cores::Are(cores), contention, works_for_leavers: true };
    runtime.block_on(async {
        let run = Rc::new(Run {
            world: *world,
            began: Instant::now(),
            server: Server::new(model, 0.0..0.0),
            breakers: (0..world.replicas)
                .map(|_| Breaker::new("shared", Config::default()))
                .collect(),
            times: RefCell::default(),
            work_done: Cell::new(0.0),
        });
        let tasks = LocalSet::new();
        tasks.spawn_local(Rc::clone(&run).people(way));
        let workers = if let Way::Fixed(workers) = way { workers } else { world.workers() };
        for worker in 0..workers {
            tasks.spawn_local(Rc::clone(&run).work(worker, way));
        }
        tasks.run_until(run.server.run(run.began, end)).await;
        let mut times = run.times.take();
        times.sort_by(f64::total_cmp);
        Figures {
            p95: times.get(times.len() * 95 / 100).copied().unwrap_or(f64::INFINITY),
            are_all_served: times.last().is_some_and(|it| it.is_finite()),
            share: run.work_done.get() / (end - judged) / (cores * (1.0 - world.load)),
        }
    })
}

impl Run {
    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    async fn serve(&self, work: f64) -> Result<(), ()> {
        self.server.serve(work).await;
        Ok(())
    }

    async fn people(self: Rc<Self>, way: Way) {
        let (mut random, [mut next, _, judged, _]) =
            (Rng::with_seed(self.world.seed), self.world.schedule());
        loop {
            next += gap(self.world.rate(), &mut random);
            sleep_until(self.began + Duration::from_secs_f64(next)).await;
            let (replica, work) =
                (random.usize(..self.breakers.len()), self.world.latency.draw(&mut random));
            let run = Rc::clone(&self);
            spawn_local(async move {
                let began = run.now();
                let is_served = match way {
                    Way::Fixed(_) => run.serve(work).await.is_ok(),
                    Way::LowPriority => run.breakers[replica].call(run.serve(work)).await.is_ok(),
                };
                let took = if is_served { run.now() - began } else { f64::INFINITY };
                run.times.borrow_mut().extend((began >= judged).then_some(took));
            });
        }
    }

    async fn work(self: Rc<Self>, worker: u32, way: Way) {
        let (world, breaker) = (&self.world, &self.breakers[worker as usize % self.breakers.len()]);
        let (mut random, [_, begins, judged, _]) =
            (Rng::with_seed(world.seed << 16 | u64::from(worker)).fork(), world.schedule());
        let patience = world.batch_waits.then_some(Duration::from_secs(3_600));
        let policy = Policy::builder()
            .low_priority(true)
            .wait_while_open(patience)
            .build()
            .expect("a policy");
        sleep(Duration::from_secs_f64(begins)).await;
        loop {
            let work = world.slower * world.latency.draw(&mut random);
            if way == Way::LowPriority {
                while policy.call(breaker, || self.serve(work)).await.is_err() {
                    sleep(Duration::from_secs_f64(
                        2.0 * random.f64() * world.mean * world.slower.sqrt(),
                    ))
                    .await;
                }
            } else {
                let _ = self.serve(work).await;
            }
            self.work_done.update(|done| done + if self.now() >= judged { work } else { 0.0 });
        }
    }
}
