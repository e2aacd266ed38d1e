//! Sends a world's calls to its replicas, on virtual time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use circuit_runtime::{Breaker, Config, Policy};
use fastrand::Rng;
use tokio::sync::Semaphore;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::world::{Sickness, World};
use crate::chance::gap;

/// The first two have no breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Random,
    /// The better of two random replicas, by the client's calls in flight.
    BetterOfTwo,
    Choose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Error {
    Failed,
    Rejected,
}

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    #[cfg_attr(not(test), expect(dead_code))]
    pub began: f64,
    #[cfg_attr(not(test), expect(dead_code))]
    pub replica: Option<usize>,
    /// How long it took, if it was served.
    pub took: Option<f64>,
}

struct Client {
    breaker: Breaker,
    in_flight: Vec<Cell<u32>>,
}

struct Run {
    world: World,
    way: Way,
    began: Instant,
    names: Vec<usize>,
    workers: Vec<Semaphore>,
    clients: Vec<Client>,
    policy: Policy<(), Error>,
    calls: RefCell<Vec<Call>>,
}

pub fn run(world: &World, way: Way) -> Vec<Call> {
    fastrand::seed(world.seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
    runtime.block_on(async {
        let client = |_| Client {
            breaker: Breaker::new("replicas", Config::default()),
            in_flight: vec![Cell::new(0); world.replicas],
        };
        let run = Rc::new(Run {
            world: world.clone(),
            way,
            began: Instant::now(),
            names: (0..world.replicas).collect(),
            workers: (0..world.replicas).map(|_| Semaphore::new(world.workers)).collect(),
            clients: (0..world.clients).map(client).collect(),
            policy: Policy::builder()
                .ignore(|it| *it == Error::Rejected)
                .build()
                .expect("a policy"),
            calls: RefCell::default(),
        });
        let tasks = LocalSet::new();
        tasks.spawn_local(Rc::clone(&run).send_all());
        tasks.await;
        run.calls.take()
    })
}

impl Run {
    async fn send_all(self: Rc<Self>) {
        let (mut random, mut at) = (Rng::with_seed(self.world.seed), 0.0);
        for _ in 0..self.world.calls {
            at += gap(self.world.rate(), &mut random);
            if at > self.now() {
                sleep_until(self.began + Duration::from_secs_f64(at)).await;
            }
            let (run, luck) = (Rc::clone(&self), random.fork());
            spawn_local(async move { run.call(luck).await });
        }
    }

    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    async fn call(&self, mut luck: Rng) {
        let (began, client) = (self.now(), &self.clients[luck.usize(..self.clients.len())]);
        let (replica, mut took) = (self.pick(client), None);
        if let Some(replica) = replica {
            let answer = || self.answer(replica, luck.clone());
            let call = async {
                match self.way {
                    Way::Choose => {
                        self.policy.call(&client.breaker.for_key(replica), answer).await.is_ok()
                    }
                    Way::Random | Way::BetterOfTwo => answer().await.is_ok(),
                }
            };
            client.in_flight[replica].update(|it| it + 1);
            let is_served =
                timeout(Duration::from_secs_f64(self.world.patience), call).await == Ok(true);
            client.in_flight[replica].update(|it| it - 1);
            took = is_served.then(|| self.now() - began);
        }
        self.calls.borrow_mut().push(Call { began, replica, took });
    }

    fn pick(&self, client: &Client) -> Option<usize> {
        let replicas = self.names.len();
        let first = fastrand::usize(..replicas);
        let second = (first + fastrand::usize(1..replicas)) % replicas;
        match self.way {
            Way::Random => Some(first),
            Way::BetterOfTwo => {
                [first, second].into_iter().min_by_key(|&it| client.in_flight[it].get())
            }
            Way::Choose => client.breaker.choose(&self.names).copied(),
        }
    }

    async fn answer(&self, replica: usize, mut luck: Rng) -> Result<(), Error> {
        let is_sick = replica == 0 && self.now() < self.world.heals;
        let (time, fails) = (self.world.latency.draw(&mut luck), luck.f64() < self.world.errors);
        let usual = if fails { Err(Error::Failed) } else { Ok(()) };
        let (factor, answer) = match if is_sick { self.world.sickness } else { Sickness::None } {
            Sickness::IsSlow(factor) => (factor, usual),
            Sickness::Fails(share) if luck.f64() < share => (0.1, Err(Error::Failed)),
            Sickness::Rejects => (1.0 / 30.0, Err(Error::Rejected)),
            Sickness::Hangs => return std::future::pending().await,
            Sickness::None | Sickness::Fails(_) => (1.0, usual),
        };
        let _working = self.workers[replica].acquire().await;
        sleep(Duration::from_secs_f64(time * factor)).await;
        answer
    }
}
