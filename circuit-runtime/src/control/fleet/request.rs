//! What a handle asks of the task that speaks to the store.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::command::FleetError;
use super::records::Content;
use super::store::ANSWERING;
use super::target::Millis;

pub(super) enum Request {
    /// The answer has the order's stamp.
    Give(Draft, oneshot::Sender<Result<Millis, FleetError>>),
    Leave(oneshot::Sender<()>),
}

/// An order that has no stamp yet.
pub(super) struct Draft {
    pub(super) content: Content,
    pub(super) expires_in: Option<Duration>,
    /// When its caller will be told that it failed.
    deadline: Instant,
    /// The stamps under which it has been sent.
    pub(super) sent: Vec<Millis>,
    /// A write has had no reply, so it may be in the store. Its caller reads this too.
    pub(super) in_doubt: Arc<AtomicBool>,
}

impl Draft {
    pub(super) fn new(
        content: Content,
        expires_in: Option<Duration>,
        deadline: Instant,
        in_doubt: Arc<AtomicBool>,
    ) -> Self {
        Self { content, expires_in, deadline, sent: Vec::new(), in_doubt }
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(SeqCst)
    }

    /// Whether a write that is sent now will have its reply by the deadline.
    pub(super) fn has_time(&self) -> bool {
        Instant::now() + ANSWERING <= self.deadline
    }
}
