//! Two protections that are not breakers, modelled on their published descriptions.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::time::Instant;

use crate::protection::{Answer, Error};

/// Client-side throttling with K = 2, over two minutes. A request is counted when it ends.
#[derive(Default)]
struct Throttle {
    /// The requests and the accepted ones of each second, newest last.
    seconds: VecDeque<(f64, f64)>,
    ticks: u64,
}

impl Throttle {
    fn admits(&mut self, now: f64) -> bool {
        while self.ticks <= now as u64 {
            self.ticks += 1;
            self.seconds.push_back((0.0, 0.0));
            self.seconds.drain(..self.seconds.len().saturating_sub(120));
        }
        let (requests, accepts) =
            self.seconds.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        fastrand::f64() >= (requests - 2.0 * accepts) / (requests + 1.0)
    }

    fn count(&mut self, is_accepted: bool) {
        if let Some(second) = self.seconds.back_mut() {
            *second = (second.0 + 1.0, second.1 + f64::from(is_accepted));
        }
    }
}

/// A limit on calls in flight in the manner of Netflix's Gradient2, with its defaults. The limit
/// shrinks while answers are slower than their long average, and grows otherwise.
struct Gradient {
    limit: f64,
    in_flight: u32,
    average: f64,
    samples: f64,
}

impl Default for Gradient {
    fn default() -> Self {
        Self { limit: 20.0, in_flight: 0, average: 0.0, samples: 0.0 }
    }
}

impl Gradient {
    fn sample(&mut self, time: f64) {
        self.samples += 1.0;
        let weight = if self.samples <= 10.0 { 1.0 / self.samples } else { 2.0 / 601.0 };
        self.average += (time - self.average) * weight;
        if self.average > 2.0 * time {
            self.average *= 0.95;
        }
        if f64::from(self.in_flight) >= self.limit / 2.0 {
            let wanted = self.limit * (1.5 * self.average / time).clamp(0.5, 1.0) + 4.0;
            self.limit = (0.8 * self.limit + 0.2 * wanted).clamp(20.0, 200.0);
        }
    }
}

/// Counts a call out, however it ends.
struct InFlight<'a>(&'a Mutex<Gradient>);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap().in_flight -= 1;
    }
}

/// Each replica has its own.
#[derive(Default)]
pub struct Models {
    throttle: Mutex<Throttle>,
    gradient: Mutex<Gradient>,
}

impl Models {
    pub async fn throttle(&self, now: f64, call: impl Future<Output = Answer>) -> Answer {
        let is_admitted = self.throttle.lock().unwrap().admits(now);
        let answer = if is_admitted { call.await } else { Err(Error::Refused) };
        self.throttle.lock().unwrap().count(answer.is_ok());
        answer
    }

    pub async fn gradient(&self, call: impl Future<Output = Answer>) -> Answer {
        let _in_flight = {
            let mut gradient = self.gradient.lock().unwrap();
            if gradient.in_flight >= gradient.limit as u32 {
                return Err(Error::Refused);
            }
            gradient.in_flight += 1;
            InFlight(&self.gradient)
        };
        let began = Instant::now();
        let answer = call.await;
        // A quick error says nothing about load, but a timeout does.
        let (time, mut gradient) = (began.elapsed().as_secs_f64(), self.gradient.lock().unwrap());
        if answer.is_ok() || time > gradient.average {
            gradient.sample(time.max(1e-6));
        }
        answer
    }
}
