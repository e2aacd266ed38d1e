//! The same request in the plain code that the attribute replaces: a retry loop, tokio's timeout,
//! semaphores and a log of recent starts. It has no breaker, and no hedge.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::draw::Options;
use super::request::{Error, Request};

const PERIOD: Duration = Duration::from_secs(1);

/// The limits of one key.
struct Limits {
    /// Held while a call waits for the limits, so that calls pass them in order.
    turn: Mutex<()>,
    slots: Semaphore,
    starts: RefCell<VecDeque<Instant>>,
}

impl Limits {
    fn rate_is_full_until(&self, options: &Options) -> Option<Instant> {
        let starts = self.starts.borrow();
        let oldest = starts.front().filter(|_| Some(starts.len() as u32) == options.rate_limit)?;
        Some(*oldest + PERIOD).filter(|it| *it > Instant::now())
    }
}

pub struct Plain {
    keys: Vec<Limits>,
    total: Semaphore,
}

impl Plain {
    pub fn new(options: &Options) -> Self {
        let slots = |limit: Option<u32>| Semaphore::new(limit.unwrap_or(1 << 28) as usize);
        let limits = |_| Limits {
            turn: Mutex::new(()),
            slots: slots(options.max_concurrent),
            starts: RefCell::default(),
        };
        let keys = (0..options.keys).map(limits).collect();
        Self { keys, total: slots(options.max_concurrent_total) }
    }

    pub async fn call(&self, request: &Request) -> Result<(), Error> {
        let options = &request.draw.options;
        if !options.is_nested {
            return self.retry(request).await;
        }
        let [first, second] = &request.parts();
        let both = async { try_join(self.retry(first), self.retry(second)).await.map(drop) };
        within(options.deadline, within(options.timeout, both)).await
    }

    /// Waits until the limits have room, as `ready()` does.
    pub async fn ready(&self, request: &Request) {
        let limits = &self.keys[request.key as usize];
        while let Some(free) = limits.rate_is_full_until(&request.draw.options) {
            sleep_until(free).await;
        }
        drop((limits.slots.acquire().await, self.total.acquire().await));
    }

    async fn retry(&self, request: &Request) -> Result<(), Error> {
        let options = &request.draw.options;
        let attempts = async {
            for retried in 0.. {
                let slots = self.admit(request).await?;
                let error = match within(options.timeout, request.send()).await {
                    Ok(stream) => return Ok((stream, slots)),
                    Err(error) => error,
                };
                drop(slots);
                let asked = match &error {
                    _ if retried == options.retries => return Err(error),
                    Error::TimedOut if !options.retries_timeouts => return Err(error),
                    Error::Status(it) if matches!(it.status().as_u16(), 429 | 503) => {
                        request.draw.trouble.asked()
                    }
                    _ => 0.0,
                };
                sleep(Duration::from_secs_f64(backoff(retried).max(asked))).await;
            }
            unreachable!("the retries end")
        };
        let (stream, _slots) = within(options.deadline, attempts).await?;
        stream.try_collect().await
    }

    async fn admit(&self, request: &Request) -> Result<[SemaphorePermit<'_>; 2], Error> {
        let (options, limits) = (&request.draw.options, &self.keys[request.key as usize]);
        let pass = async {
            let _turn = limits.turn.lock().await;
            let own = limits.slots.acquire().await.expect("it is never closed");
            let limit = options.rate_limit.map(|it| it as usize);
            let is_full = Some(limits.starts.borrow().len()) == limit;
            if let Some(free) = limits.rate_is_full_until(options) {
                sleep_until(free).await;
            }
            let shared = self.total.acquire().await.expect("it is never closed");
            let mut starts = limits.starts.borrow_mut();
            starts.drain(..usize::from(is_full));
            starts.extend(limit.map(|_| Instant::now()));
            [own, shared]
        };
        let gives_up = Instant::now() + Duration::from_secs_f64(options.patience());
        timeout_at(gives_up, tokio::task::unconstrained(pass)).await.or(Err(Error::Refused))
    }
}

/// The longest pause after this many retries, in seconds.
pub fn backoff(retried: u32) -> f64 {
    (0.1 * 2_f64.powi(retried.min(10) as i32)).min(10.0)
}

pub async fn within<T>(
    seconds: Option<f64>,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let Some(seconds) = seconds else { return work.await };
    timeout(Duration::from_secs_f64(seconds), work).await.unwrap_or(Err(Error::TimedOut))
}
