//! The task that keeps the history and the trends while nobody is looking.

use std::sync::{Arc, Mutex, Weak};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::history::History;
use super::trend::{self, Trends};
use crate::base::sync::unpoisoned;
use crate::registry::{Current, Registry};

pub(super) struct Sampler {
    pub(super) history: History,
    pub(super) trends: Trends,
    registry: Current,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Sampler {
    pub(super) fn new() -> Arc<Self> {
        let sampler = Arc::new(Self {
            history: History::new(),
            trends: Trends::default(),
            registry: Registry::current(),
            task: Mutex::new(None),
        });
        sampler.start();
        sampler
    }

    /// Starts the task if there is a runtime, and again if its runtime has gone.
    pub(super) fn start(self: &Arc<Self>) {
        let mut task = unpoisoned(self.task.lock());
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            *task = Handle::try_current().ok().map(|it| it.spawn(sample(Arc::downgrade(self))));
        }
    }
}

async fn sample(sampler: Weak<Sampler>) {
    while let Some(sampler) = sampler.upgrade() {
        sampler.history.catch_up();
        sampler.trends.record(&sampler.registry.breakers());
        drop(sampler);
        tokio::time::sleep(trend::STEP).await;
    }
}
