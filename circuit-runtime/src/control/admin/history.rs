//! Recent transitions. They wait in the subscription until somebody asks, so no task is needed.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;

use super::view;
use crate::base::sync::unpoisoned;
use crate::telemetry::events::Transition;

const KEPT: usize = 200;

/// The subscription, and what has been taken from it, newest first.
pub(super) struct History(Mutex<(Receiver<Transition>, VecDeque<Transition>)>);

impl History {
    pub(super) fn new() -> Self {
        Self(Mutex::new((crate::registry::api::subscribe(), VecDeque::new())))
    }

    pub(super) fn recent(&self) -> Value {
        let (subscription, recent) = &mut *unpoisoned(self.0.lock());
        // Counted first, so that transitions which keep coming cannot keep a request here. Having
        // lagged is no loss, because the subscription holds more than is kept.
        for _ in 0..subscription.len() {
            match subscription.try_recv() {
                Ok(transition) => recent.push_front(transition),
                Err(_) if subscription.is_empty() => break,
                Err(_) => {}
            }
            recent.truncate(KEPT);
        }
        json!({ "transitions": recent.iter().map(view::transition).collect::<Vec<Value>>() })
    }
}
