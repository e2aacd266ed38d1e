//! Sends traffic through a protection to a dependency, in virtual time or over sockets.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use circuit_runtime::testing::isolate;
use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::dependency::{Behaviour, Call, Dependency};
use crate::models::Models;
use crate::protection::{Answer, Error, Protection};
use crate::server::Server;
use crate::sockets::Sockets;
use crate::streams;
use crate::traffic::{Arrival, Arrivals};
use crate::weather::{Caller, Weather};

#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// Calls a second, over all replicas.
    pub rate: f64,
    pub seed: u64,
    pub replicas: u32,
    pub over_sockets: bool,
}

impl Traffic {
    pub fn new(rate: f64, seed: u64) -> Self {
        Self { rate, seed, replicas: 1, over_sockets: false }
    }
}

/// The calls that arrived in one second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Second {
    pub arrived: u32,
    pub reached: u32,
    pub ended: u32,
    pub served: u32,
    pub refused: u32,
    /// From arrival to the end, summed over those that ended.
    pub waited: f64,
}

pub struct Run {
    pub protection: Protection,
    pub seconds: Vec<Second>,
}

pub struct Simulation {
    weather: Weather,
    began: Instant,
    dependency: Mutex<Dependency>,
    server: Option<Server>,
    /// One for each replica.
    models: Vec<Models>,
    seconds: Mutex<Vec<Second>>,
}

impl Simulation {
    fn now(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    fn count(&self, arrived: f64, edit: impl FnOnce(&mut Second)) {
        self.seconds.lock().unwrap().get_mut(arrived as usize).map(edit);
    }

    /// The dependency's side of a call.
    pub async fn answer(&self, call: Call) -> Answer {
        let reply = self.dependency.lock().unwrap().reply(&self.weather, call, self.now());
        let Some(after) = reply.after else { return pending().await };
        match self.server.as_ref().filter(|_| reply.is_ok) {
            Some(server) => server.serve(after).await,
            None => sleep(Duration::from_secs_f64(after)).await,
        }
        if reply.is_ok { Ok(()) } else { Err(Error::Failed) }
    }

    /// A streamed call, to its end. Other protections take all of it for one call.
    async fn stream(&self, protection: Protection, call: Call, arrived: f64) -> Answer {
        let open = async {
            self.count(arrived, |second| second.reached += 1);
            let reply = self.dependency.lock().unwrap().reply(&self.weather, call, self.now());
            streams::open(reply).await
        };
        match protection {
            Protection::Ours => streams::read(streams::guarded(open)).await,
            Protection::SpeltOut => streams::read(streams::spelt_out(open)).await,
            _ => protection.guard((None, arrived), &self.models[0], streams::read(open)).await,
        }
    }

    /// The guarded body.
    async fn send(&self, sockets: Option<&Sockets>, call: Call, arrived: f64) -> Answer {
        self.count(arrived, |second| second.reached += 1);
        let is_listening = !matches!(self.weather.at(self.now()).0, Behaviour::RefusesConnections);
        let request = async {
            match sockets {
                Some(sockets) => Box::pin(sockets.get(is_listening)).await,
                None => self.answer(call).await,
            }
        };
        let Caller::HasClientTimeout(limit) = self.weather.caller else { return request.await };
        timeout(Duration::from_secs_f64(limit), request).await.unwrap_or(Err(Error::Failed))
    }
}

/// Seeded and on one thread, so that a run in virtual time always gives the same figures.
pub fn run(weather: &Weather, protection: Protection, traffic: Traffic) -> Run {
    let _fresh_breakers = isolate();
    fastrand::seed(traffic.seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime =
        builder.enable_all().start_paused(!traffic.over_sockets).build().expect("a runtime");
    Run { protection, seconds: runtime.block_on(send_traffic(weather, protection, traffic)) }
}

async fn send_traffic(weather: &Weather, protection: Protection, traffic: Traffic) -> Vec<Second> {
    let simulation = Arc::new(Simulation {
        weather: weather.clone(),
        began: Instant::now(),
        dependency: Mutex::new(Dependency::new(traffic.rate)),
        server: weather.server.map(|model| Server::new(model, weather.troubles[0].0.clone())),
        models: (0..traffic.replicas).map(|_| Models::default()).collect(),
        seconds: Mutex::new(vec![Second::default(); weather.end as usize]),
    });
    let sockets = match traffic.over_sockets {
        true => {
            Some(Arc::new(Sockets::start(Arc::clone(&simulation)).await.expect("a loopback port")))
        }
        false => None,
    };
    let mut random = Rng::with_seed(traffic.seed.wrapping_mul(0x9e37_79b9));
    let mut arrivals = weather.arrivals.draw(traffic.rate, weather.end, &mut random);
    weather
        .bad_client
        .iter()
        .for_each(|it| it.join(&mut arrivals, traffic.rate, weather.end, &mut random));
    if simulation.server.is_some() {
        let it = Arc::clone(&simulation);
        tokio::spawn(async move {
            it.server.as_ref()?.run(it.began, it.weather.end + 60.0).map(Some).await
        });
    }
    for arrival in arrivals {
        if arrival.at > simulation.now() {
            sleep_until(simulation.began + Duration::from_secs_f64(arrival.at)).await;
        }
        let replica = (traffic.replicas > 1).then(|| random.u32(..traffic.replicas));
        let (simulation, sockets, mut random) =
            (Arc::clone(&simulation), sockets.clone(), random.fork());
        tokio::spawn(async move {
            loop {
                request(&simulation, sockets.as_deref(), protection, replica, arrival, &mut random)
                    .await;
                let Arrivals::Pool { rest, .. } = simulation.weather.arrivals else { break };
                sleep(Duration::from_secs_f64(rest)).await;
                if simulation.now() >= simulation.weather.end {
                    break;
                }
            }
        });
    }
    sleep_until(simulation.began + Duration::from_secs_f64(weather.end)).await;
    // The last calls get time to end.
    sleep(Duration::from_secs(if traffic.over_sockets { 1 } else { 360_000 })).await;
    simulation.seconds.lock().unwrap().clone()
}

async fn request(
    simulation: &Simulation,
    sockets: Option<&Sockets>,
    protection: Protection,
    replica: Option<u32>,
    Arrival { work, fails_after, .. }: Arrival,
    random: &mut Rng,
) {
    let patience = match simulation.weather.caller {
        Caller::Leaves(share, after) if random.f64() < share => Some(after.draw(random)),
        _ => None,
    };
    let arrived = simulation.now();
    simulation.count(arrived, |second| second.arrived += 1);
    let mut call = || {
        let call = Call { seed: random.u64(..), work, fails_after };
        if simulation.weather.is_streamed {
            return simulation.stream(protection, call, arrived).boxed();
        }
        protection
            .guard(
                (replica, arrived),
                &simulation.models[replica.unwrap_or(0) as usize],
                simulation.send(sockets, call, arrived),
            )
            .boxed()
    };
    let mut answer = match (simulation.weather.caller, patience) {
        (Caller::Races, _) => {
            tokio::select! { biased; first = call() => first, second = call() => second }
        }
        (_, Some(limit)) => {
            timeout(Duration::from_secs_f64(limit), call()).await.unwrap_or(Err(Error::Failed))
        }
        (_, None) => call().await,
    };
    for _ in 0..simulation.weather.retries {
        answer = if answer.is_ok() { break } else { call().await };
    }
    simulation.count(arrived, |second| {
        second.ended += 1;
        second.served += u32::from(answer.is_ok());
        second.refused += u32::from(answer == Err(Error::Refused));
        second.waited += simulation.now() - arrived;
    });
}
