//! The five troubles, and the figures by which each is judged. Times are counted from the start of the run.

use std::ops::Range;
use std::time::Duration;

use crate::traffic::{Call, Outcome};

/// The healthy time before a trouble, which fills every breaker's window.
const BEGINS: Duration = Duration::from_secs(40);
const BLIP_ENDS: Duration = Duration::from_secs(42);
const ENDS: Duration = Duration::from_secs(100);
const MINUTE: Duration = Duration::from_secs(60);
/// When the last call begins.
pub const END: Duration = ENDS.saturating_add(MINUTE);

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    /// The server closes every connection unanswered, for two seconds.
    Blip,
    /// The server answers nothing.
    Hang,
    /// One client sends twice as many calls as all the others, and each of its calls fails.
    BadClient,
    /// The server slows until it can serve half the demand, and queues the rest.
    Overload,
    /// The only caller is a job that runs each minute, and one of its runs meets an outage.
    Job,
}

impl Trouble {
    pub const ALL: [Self; 5] = [Self::Blip, Self::Hang, Self::BadClient, Self::Overload, Self::Job];

    pub fn title(self) -> &'static str {
        match self {
            Self::Blip => "A blip of 2 s",
            Self::Hang => "A hang",
            Self::BadClient => "One bad client",
            Self::Overload => "An overload",
            Self::Job => "A job after an outage",
        }
    }

    pub fn span(self) -> Range<Duration> {
        BEGINS..if self == Self::Blip { BLIP_ENDS } else { ENDS }
    }

    pub fn figures(self) -> Vec<Figure> {
        let served = |title: &'static str, span: Range<Duration>| Figure {
            title,
            span,
            outcome: Outcome::Served,
        };
        let during = self.span();
        let after = during.end..during.end + MINUTE;
        let recovery = served("calls served in the next minute", after.clone());
        match self {
            Self::Blip => vec![recovery],
            // A breaker that never closed again would win the first figure, so there is a second.
            Self::Hang => vec![
                Figure { title: "calls left hanging", span: during, outcome: Outcome::TimedOut },
                recovery,
            ],
            Self::BadClient => vec![served("other clients' calls served", during)],
            Self::Overload => vec![served("calls served, where half can be", during)],
            Self::Job => vec![served("rows served in its next run", after)],
        }
    }
}

/// The share of the calls begun in a span that had one outcome.
pub struct Figure {
    pub title: &'static str,
    span: Range<Duration>,
    outcome: Outcome,
}

impl Figure {
    /// It leaves out the last second, whose calls can still be in flight when the trouble begins.
    pub const BEFORE_THE_TROUBLE: Self = Self {
        title: "calls served before the trouble",
        span: Duration::ZERO..BEGINS.saturating_sub(Duration::from_secs(1)),
        outcome: Outcome::Served,
    };

    pub fn percent(&self, calls: &[Call]) -> f64 {
        let in_span = || calls.iter().filter(|call| self.span.contains(&call.began));
        let counted = in_span().filter(|call| call.outcome == self.outcome).count();
        100.0 * counted as f64 / in_span().count() as f64
    }
}
