//! A service with two endpoints and one pool of workers, and a dependency that hangs for a while.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use crate::protection::{Protection, Strategy};

/// Each endpoint gets 50 requests a second, whatever becomes of them.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(20);
/// How long a request takes when all is well.
pub const NORMAL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Scenario {
    /// How long a second of the full-size run lasts. The dependency hangs for ten of them.
    pub second: Duration,
    pub outage: Range<Duration>,
    pub end: Duration,
    pub over_sockets: bool,
}

impl Scenario {
    fn hang(&self) -> Duration {
        self.second * 10
    }

    /// As many as hang at once without protection. A smaller pool would queue without bound, and
    /// flatter every protection.
    pub fn workers(&self) -> usize {
        self.hang().div_duration_f64(BETWEEN_REQUESTS).round() as usize
    }
}

pub struct Unavailable;

struct Server {
    scenario: Scenario,
    began: Instant,
    reached_while_sick: AtomicU32,
}

impl Server {
    async fn answer(&self) -> Result<(), Unavailable> {
        if !self.scenario.outage.contains(&self.began.elapsed()) {
            sleep(NORMAL).await;
            return Ok(());
        }
        self.reached_while_sick.fetch_add(1, Relaxed);
        sleep(self.scenario.hang()).await;
        Err(Unavailable)
    }
}

pub struct Dependency {
    server: Arc<Server>,
    http: Option<(reqwest::Client, String)>,
    /// Each call in flight holds a clone.
    in_flight: Arc<()>,
    peak_in_flight: AtomicU32,
}

impl Dependency {
    async fn start(scenario: &Scenario, began: Instant) -> anyhow::Result<Self> {
        let server =
            Arc::new(Server { scenario: scenario.clone(), began, reached_while_sick: 0.into() });
        let mut http: Option<(reqwest::Client, String)> = None;
        if scenario.over_sockets {
            let server = Arc::clone(&server);
            let answer = move || async move {
                server.answer().await.or(Err(StatusCode::SERVICE_UNAVAILABLE))
            };
            let address = circuit_examples::serve(axum::Router::new().fallback(answer), 0).await?;
            http = Some((circuit_examples::client()?, format!("http://{address}/")));
        }
        Ok(Self { server, http, in_flight: Arc::default(), peak_in_flight: 0.into() })
    }

    pub async fn call(&self) -> Result<(), Unavailable> {
        let held = Arc::clone(&self.in_flight);
        self.peak_in_flight.fetch_max(Arc::strong_count(&held) as u32 - 1, Relaxed);
        let Some((client, url)) = &self.http else { return self.server.answer().await };
        let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
        response.map(drop).or(Err(Unavailable))
    }
}

pub struct Request {
    /// It went to the endpoint that calls the dependency.
    pub dependent: bool,
    pub arrived: Duration,
    pub took: Duration,
    pub succeeded: bool,
}

pub struct Run {
    pub strategy: Strategy,
    pub requests: Vec<Request>,
    pub peak_in_flight: u32,
    pub reached_while_sick: u32,
}

pub async fn run(scenario: Scenario, strategy: Strategy) -> anyhow::Result<Run> {
    let began = Instant::now();
    let service = Arc::new((
        Semaphore::new(scenario.workers()),
        Protection::new(strategy, scenario.second)?,
        Dependency::start(&scenario, began).await?,
    ));
    let arrivals =
        (0_u32..).map(|number| (number.is_multiple_of(2), BETWEEN_REQUESTS / 2 * number));
    let mut tasks = tokio::task::JoinSet::new();
    for (dependent, arrived) in arrivals.take_while(|(_, arrived)| *arrived < scenario.end) {
        sleep_until(began + arrived).await;
        let service = Arc::clone(&service);
        tasks.spawn(async move {
            let (workers, protection, dependency) = &*service;
            let _worker = workers.acquire().await;
            let succeeded = if dependent {
                protection.call(dependency).await
            } else {
                sleep(NORMAL).await;
                true
            };
            Request { dependent, arrived, took: (began + arrived).elapsed(), succeeded }
        });
    }
    let (requests, dependency) = (tasks.join_all().await, &service.2);
    Ok(Run {
        strategy,
        requests,
        peak_in_flight: dependency.peak_in_flight.load(Relaxed),
        reached_while_sick: dependency.server.reached_while_sick.load(Relaxed),
    })
}
