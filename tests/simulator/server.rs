//! A server with a number of cores, which slows down with load. Times are in seconds.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

const TICK: f64 = 0.005;

/// What becomes of the cores during the trouble.
#[derive(Clone, Copy, Debug)]
pub enum Cores {
    Are(f64),
    /// Over the first half of the trouble.
    FallTo(f64),
    StallFor(f64),
    /// Each call takes `slower` times as long, until `warmed_by` calls have been served.
    AreCold {
        slower: f64,
        warmed_by: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub usual_cores: f64,
    pub cores: Cores,
    /// Without this it queues. With it, it runs every call at once, and each further round of calls
    /// on its cores wastes this share of them.
    pub contention: Option<f64>,
    pub works_for_leavers: bool,
}

#[derive(Default)]
struct Work {
    queued: VecDeque<(f64, oneshot::Sender<()>)>,
    /// All running calls advance together. Each is filed under the progress, in microseconds, at which it ends.
    running: BTreeMap<(u64, u64), oneshot::Sender<()>>,
    progress: f64,
    started: u64,
    served_in_trouble: f64,
}

pub struct Server {
    model: Model,
    trouble: Range<f64>,
    work: Mutex<Work>,
}

impl Server {
    pub fn new(model: Model, trouble: Range<f64>) -> Self {
        Self { model, trouble, work: Mutex::default() }
    }

    /// Answers a call that takes one core for this long.
    pub async fn serve(&self, time: f64) {
        let (done, is_done) = oneshot::channel();
        self.work.lock().unwrap().queued.push_back((time, done));
        let _ = is_done.await;
    }

    /// Does the work, until `end`.
    pub async fn run(&self, began: Instant, end: f64) {
        for tick in 0_u64.. {
            sleep(Duration::from_secs_f64(TICK)).await;
            let (now, work) = (began.elapsed().as_secs_f64(), &mut *self.work.lock().unwrap());
            if now > end {
                return;
            }
            if !self.model.works_for_leavers && tick.is_multiple_of(20) {
                work.queued.retain(|it| !it.1.is_closed());
                work.running.retain(|_, it| !it.is_closed());
            }
            self.advance(work, now);
        }
    }

    fn advance(&self, work: &mut Work, now: f64) {
        let (cores, speed) = self.cores_and_speed(now, work.served_in_trouble);
        while self.model.contention.is_some() || (work.running.len() as f64) < cores.round() {
            let Some((time, done)) = work.queued.pop_front() else { break };
            work.started += 1;
            // A call begins and ends on a tick, which on average takes half a tick too long.
            let ends = work.progress + time - TICK / 2.0;
            work.running.insert(((ends * 1e6) as u64, work.started), done);
        }
        let rounds = (work.running.len() as f64 / cores).max(1.0);
        let waste = 1.0 + self.model.contention.unwrap_or(0.0) * (rounds - 1.0);
        work.progress += TICK * speed / rounds / waste;
        while let Some(first) =
            work.running.first_entry().filter(|it| it.key().0 as f64 <= work.progress * 1e6)
        {
            let is_served = first.remove().send(()).is_ok();
            work.served_in_trouble += f64::from(is_served && self.trouble.contains(&now));
        }
    }

    fn cores_and_speed(&self, now: f64, served: f64) -> (f64, f64) {
        let (usual, so_far) = (self.model.usual_cores, now - self.trouble.start);
        match self.model.cores {
            _ if !self.trouble.contains(&now) => (usual, 1.0),
            Cores::Are(cores) => (cores, 1.0),
            Cores::FallTo(cores) => {
                let progress = (2.0 * so_far / (self.trouble.end - self.trouble.start)).min(1.0);
                (1.0 / (progress / cores + (1.0 - progress) / usual), 1.0)
            }
            Cores::StallFor(time) => (usual, f64::from(so_far >= time)),
            Cores::AreCold { slower, warmed_by } => {
                (usual, 1.0 / (1.0 + (slower - 1.0) * (1.0 - served / warmed_by).max(0.0)))
            }
        }
    }
}
