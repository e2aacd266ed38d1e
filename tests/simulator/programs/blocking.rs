//! Jobs of blocking calls with `retries`, beside backon's blocking loop with the same backoff.
//!
//! A blocking call sleeps on the real clock. So these troubles are counted in attempts, and not in time, and what a
//! job loses does not depend on how busy the machine is.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use circuit_runtime::{Breaker, Config, Policy};
use fastrand::Rng;

const ROWS: u32 = 200;
const RETRIES: u32 = 10;
const BACKOFF: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// So many attempts fail, from the `first` on.
    Blip { first: u32, attempts: u32 },
    /// This percentage of the attempts fail.
    Errors(u8),
    /// Of every forty attempts, this many are taken.
    Quota(u32),
}

#[derive(Clone, Copy, Debug)]
struct Job {
    workers: u32,
    fault: Fault,
    /// This row always fails.
    poison: u32,
    waits: bool,
}

impl Job {
    fn draw(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let workers = random.u32(4..16);
        let fault = match seed % 3 {
            0 => Fault::Blip { first: random.u32(..100), attempts: workers * random.u32(1..5) },
            1 => Fault::Errors(random.u8(2..30)),
            _ => Fault::Quota(random.u32(28..38)),
        };
        Self { workers, fault, poison: random.u32(..20), waits: random.bool() }
    }

    /// The rows that are lost, if `call` is given each row's attempt to repeat.
    fn lost(self, call: impl Fn(&dyn Fn() -> Result<(), ()>) -> bool + Sync) -> u32 {
        let [attempts, rows, lost] = [0; 3].map(AtomicU32::new);
        let send = |row: u32| {
            let nth = attempts.fetch_add(1, Relaxed);
            let fails = match self.fault {
                Fault::Blip { first, attempts } => (first..first + attempts).contains(&nth),
                Fault::Errors(percent) => Rng::with_seed(nth.into()).fork().u8(..100) < percent,
                Fault::Quota(taken) => nth % 40 >= taken,
            };
            std::thread::sleep(BACKOFF);
            if fails || row == self.poison { Err(()) } else { Ok(()) }
        };
        let work = || {
            while let row @ ..ROWS = rows.fetch_add(1, Relaxed) {
                lost.fetch_add((!call(&|| send(row))).into(), Relaxed);
            }
        };
        std::thread::scope(|scope| (0..self.workers).for_each(|_| _ = scope.spawn(work)));
        lost.into_inner()
    }
}

#[test]
fn a_blocking_job_loses_no_more_rows_than_a_plain_loop() {
    let compare = |job: Job| {
        let backoff =
            ExponentialBuilder::new().with_min_delay(BACKOFF).with_max_times(RETRIES as usize);
        let plain = job.lost(|send| send.retry(backoff).call().is_ok());
        let breaker = Breaker::new("blocking", Config::default());
        let policy = Policy::builder()
            .retries(RETRIES)
            .backoff(BACKOFF)
            .max_backoff(BACKOFF * (1 << (RETRIES - 1)));
        let policy =
            policy.wait_while_open(job.waits.then_some(Duration::from_secs(2))).build().unwrap();
        let ours = job.lost(|send| policy.call_blocking(&breaker, send).is_ok());
        assert!((1..=plain + ROWS / 100).contains(&ours), "{ours} against {plain} in {job:?}");
    };
    std::thread::scope(|scope| {
        for job in (0..12).map(Job::draw) {
            scope.spawn(move || compare(job));
        }
    });
}
