//! What a breaker remembers of its latest failures, for people. No rule depends on it.

use std::sync::Arc;
use std::time::Duration;

use crate::base::time::Moment;
use crate::base::trouble::LastError;

/// Formatting an error takes time, so a failure is looked at only this often: while many calls fail, and while few do.
const OFTEN: Duration = Duration::from_secs(1);
const SELDOM: Duration = Duration::from_secs(60);
/// An error that is older than this says nothing about trouble that begins now.
const STALE: Duration = Duration::from_secs(120);
const STILL_COMING: Duration = Duration::from_secs(5);
/// This many real failures with no answer between them are a real outage, whatever is injected beside them.
const REAL_IN_A_ROW: u8 = 3;
#[cfg(feature = "inject")]
const LONGEST_LEAD: u8 = 8;

/// Whether a failure was the dependency's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "inject"), allow(dead_code))]
pub(crate) enum Blame {
    Dependency,
    /// It was the dependency's own, but other attempts are meeting an injected fault.
    DependencyBesideAFault,
    Fault,
}

#[derive(Debug, Default)]
pub(crate) struct Symptoms {
    /// When the first real failure since the last answer came.
    down_since: Option<Moment>,
    last_error: Option<LastError>,
    /// When a real failure was last looked at, and when an injected one was.
    looked_at: [Moment; 2],
    /// The real failures beside a fault since the last answer.
    real_in_a_row: u8,
    /// By how many the attempts that met a fault have lately outnumbered the real failures.
    lead_of_faults: u8,
}

impl Symptoms {
    pub(crate) fn down_since(&self) -> Option<Moment> {
        self.down_since
    }

    /// Whether an injected fault explains the latest failures better than the dependency does.
    pub(crate) fn blame_a_fault(&self) -> bool {
        self.lead_of_faults > 0 && self.real_in_a_row < REAL_IN_A_ROW
    }

    /// The last error, if it came after `since` or shortly before, and no fault has taken its place.
    pub(super) fn error_since(&self, since: Moment) -> Option<LastError> {
        self.last_error.clone().filter(|it| since < it.at.plus(STALE) && !self.blame_a_fault())
    }

    #[inline]
    pub(crate) fn note_answer(&mut self) {
        self.down_since = None;
        self.real_in_a_row = 0;
    }

    pub(super) fn note_hang(&mut self, now: Moment) {
        if !self.blame_a_fault() {
            self.down_since.get_or_insert(now);
        }
    }

    pub(super) fn note_failure(&mut self, blame: Blame, now: Moment) {
        let (lead, real) = (self.lead_of_faults, self.real_in_a_row);
        (self.lead_of_faults, self.real_in_a_row) = match blame {
            Blame::Dependency => (0, 0),
            Blame::DependencyBesideAFault => (lead.saturating_sub(1), real.saturating_add(1)),
            Blame::Fault => (lead.max(1), real),
        };
        if blame != Blame::Fault {
            self.down_since.get_or_insert(now);
        }
    }

    /// Whether to look at the failure that has just come. One that `is_news` is always looked at.
    pub(super) fn take_a_look(
        &mut self,
        blame: Blame,
        is_unwell: bool,
        is_news: bool,
        now: Moment,
    ) -> bool {
        let looked_at = &mut self.looked_at[usize::from(blame == Blame::Fault)];
        let is_due = is_news || now >= looked_at.plus(if is_unwell { OFTEN } else { SELDOM });
        if is_due {
            *looked_at = now;
        }
        is_due
    }

    /// An error with no `text` must not pass for an earlier one, unless errors like that one still come.
    pub(crate) fn note_error(&mut self, text: Option<Arc<str>>, at: Moment) {
        let earlier = self.last_error.take().filter(|it| at < it.at.plus(STILL_COMING));
        self.last_error = text.map(|text| LastError { text, at }).or(earlier);
    }

    #[cfg(feature = "inject")]
    pub(crate) fn note_fault(&mut self) {
        self.lead_of_faults = LONGEST_LEAD.min(self.lead_of_faults + 1);
    }

    /// Keeps an error from being shown with an outage that it has no part in.
    pub(super) fn forget_the_error(&mut self) {
        self.last_error = None;
        self.looked_at = Default::default();
    }
}
