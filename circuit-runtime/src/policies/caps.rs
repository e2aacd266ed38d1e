//! The cap on each time that the policies learn.
//!
//! One odd call must not decide what happens for hours. A stream may run for a day before it is cut, and a nightly
//! job leaves a day between two successes. Neither says how long to wait for the next call.

use std::time::Duration;

/// How long an answer takes, or a stream takes to open. The usual time, the age at which a call is overdue, and
/// the ramp's and the slowdown's idea of a quick answer all follow from this.
pub(super) const ANSWER: Duration = Duration::from_secs(3_600);
/// How long a stream lasts. One that lasts longer is a subscription, whose length is not learned at all.
pub(super) const STREAM: Duration = Duration::from_secs(600);
/// How long a call takes to fail. It is also at most the age at which a call is stuck.
pub(super) const FAILURE: Duration = Duration::from_secs(600);
/// How long a stream takes to break. One that is cut later has served its reader.
pub(super) const BREAKING: Duration = Duration::from_secs(30);
/// The age at which a call is overdue, as a late answer raises it.
pub(super) const LATE_ANSWER: Duration = Duration::from_secs(60);
/// The gap between two successes.
pub(super) const GAP: Duration = Duration::from_secs(60);
/// The gap between two bursts of successes.
pub(super) const RHYTHM: Duration = Duration::from_secs(30);
/// How much older an outage gets in one stretch without calls.
pub(super) const IDLE_OUTAGE: Duration = Duration::from_secs(60);
/// How long a call is held before it is refused.
pub(super) const HOLD: Duration = Duration::from_secs(1);
/// The wait between two trials.
pub(super) const WAIT: Duration = Duration::from_secs(300);
/// How long a waiting caller stays before it leaves.
pub(super) const STAY: Duration = Duration::from_secs(600);
