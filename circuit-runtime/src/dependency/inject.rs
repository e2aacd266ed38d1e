//! Faults that are injected on purpose, to rehearse an outage.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock};
use std::task::Waker;
use std::time::Duration;

use once_cell::race::OnceBox;

use super::Breaker;
use crate::base::sync::{shielded, unpoisoned};
use crate::base::time::{Moment, Span};
use crate::options::ConfigError;
use crate::telemetry::Count;

const LONGEST: Duration = Duration::from_secs(24 * 3_600);
/// The most faults that one breaker and its keys may have at a time.
const MOST_FAULTS: usize = 1_000;
/// After a fault ends, the breaker needs time to recover. Its state is put down to the fault for this long, plus
/// its wait for a trial.
const AFTERMATH: Duration = Duration::from_secs(60);

/// A transition that comes within this time of a fault's end may still have been caused by the fault.
const LAG: Duration = Duration::from_secs(5);

/// What [`Breaker::inject`] does to a share of the attempts. `percent` is from 1 to 100.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// Fails the chosen attempts with an error of kind `Injected`. The body does not run.
    Fail {
        /// The percentage of attempts to fail.
        percent: f64,
    },
    /// Delays the chosen attempts before the body runs. The delay counts towards their time limits.
    Delay {
        /// The percentage of attempts to delay.
        percent: f64,
        /// How long each chosen attempt is delayed, up to a day.
        time: Duration,
    },
}

impl Fault {
    fn percent(self) -> f64 {
        let (Self::Fail { percent } | Self::Delay { percent, .. }) = self;
        percent
    }

    /// Checks that the percentage, the delay and the fault's duration (`lasts`) are in range.
    pub(crate) fn check(self, lasts: Duration) -> Result<(), ConfigError> {
        let is_sound = |time: Duration| !time.is_zero() && time <= LONGEST;
        let problems = [
            (!(1.0..=100.0).contains(&self.percent())).then_some(
                "a fault's share is a percentage from 1 to 100: write 30 for three calls in ten",
            ),
            matches!(self, Self::Delay { time, .. } if !is_sound(time))
                .then_some("a delay is longer than zero and at most a day"),
            (!is_sound(lasts)).then_some("a fault lasts longer than zero and at most a day"),
        ];
        ConfigError::check(problems.into_iter().flatten().map(str::to_owned).collect())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fail { percent } => write!(f, "fail {percent}% of attempts"),
            Self::Delay { percent, time } => write!(f, "delay {percent}% of attempts by {time:?}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Injection {
    /// `None` once the fault has ended and its end has been logged.
    fault: Option<Fault>,
    since: Moment,
    until: Moment,
    /// When the breaker's state stops being put down to this fault, so that the entry can be removed.
    forgotten: Moment,
}

/// The faults by key, with `None` for the whole breaker. A fault is kept here and not in its key, so that the fault
/// goes on if the key is evicted.
type ByKey = BTreeMap<Option<Arc<str>>, Injection>;

/// The attempts that are being delayed, by when their delay ends and by the address of their timer.
type Delayed = BTreeMap<(Moment, usize), Waker>;

struct Table {
    by_key: RwLock<ByKey>,
    /// The earliest end of any fault whose end has not been logged yet, or `NEVER` if there is no such fault.
    next_end: AtomicI64,
    /// When a fault was last stopped, and the attempts that are delayed.
    delays: Mutex<(Moment, Delayed)>,
}

/// The faults of one breaker. The table is allocated only when the first fault is injected.
#[derive(Default)]
pub(super) struct Injections(OnceBox<Table>);

impl Injections {
    pub(super) fn in_force(&self) -> u32 {
        let now = Moment::now();
        self.read(|all| all.values().filter(|it| now < it.until).count() as u32)
    }

    fn read<R: Default>(&self, read: impl FnOnce(&ByKey) -> R) -> R {
        self.0
            .get()
            .map(|table| unpoisoned(table.by_key.read()))
            .map(|all| read(&all))
            .unwrap_or_default()
    }
}

impl Breaker {
    /// Fails or delays a share of the attempts that are admitted, for at most a day.
    ///
    /// The new fault replaces any earlier fault of this breaker or key. A key that has no fault of its own gets its
    /// breaker's fault. Injected failures count like real failures here, but the other replicas of a fleet do not
    /// take them as evidence of an outage.
    ///
    /// # Errors
    ///
    /// The share or a time is out of range, or 1,000 of the breaker's keys have faults.
    pub fn inject(&self, fault: Fault, for_how_long: Duration) -> Result<(), ConfigError> {
        fault.check(for_how_long)?;
        let (until, config) = (Moment::now().plus(for_how_long), self.circuit().config());
        let wait = config.max_open_for().unwrap_or(config.open_for());
        let injection = Injection {
            fault: Some(fault),
            since: Moment::now(),
            until,
            forgotten: until.plus(wait).plus(AFTERMATH),
        };
        let fits = self.edit_faults(|all| {
            let since = all
                .get(&self.label())
                .filter(|it| it.fault.is_some())
                .map_or(injection.since, |it| it.since);
            let injection = Injection { since, ..injection };
            let others = all.iter().filter(|(key, it)| it.fault.is_some() && **key != self.label());
            (others.count() < MOST_FAULTS).then(|| all.insert(self.label(), injection)).is_some()
        });
        let problem = format!(
            "{MOST_FAULTS} keys have faults: stop some, or inject one for the whole breaker"
        );
        ConfigError::check((!fits).then_some(problem).into_iter().collect())?;
        let (name, key, seconds) = (self.name(), self.key(), for_how_long.as_secs_f64());
        shielded(
            || tracing::warn!(name, key, %fault, seconds, "circuit breaker is injecting a fault"),
        );
        Ok(())
    }

    /// The fault that currently applies to this breaker or key, and the time until that fault ends.
    pub fn injected(&self) -> Option<(Fault, Duration)> {
        let now = Moment::now();
        let next_end = self.dependency.injections.0.get()?.next_end.load(Relaxed);
        if now.0 >= next_end {
            self.edit_faults(|_| ());
        } else if next_end == Moment::NEVER.0 {
            return None;
        }
        self.dependency.injections.read(|all| {
            let of = |key| all.get(&key).and_then(|it| Some((it.fault?, it.until.since(now))));
            of(self.label()).or_else(|| of(None))
        })
    }

    /// Ends injected faults early. On a key, this ends the key's own fault. On a named breaker, it ends the faults
    /// of the breaker and all its keys. Attempts that an ended fault was delaying go on at once.
    pub fn stop_injecting(&self) {
        let now = Moment::now();
        if let Some(table) = self.dependency.injections.0.get() {
            self.edit_faults(|all| {
                let own =
                    all.iter_mut().filter(|(key, _)| self.key.is_none() || **key == self.label());
                for (_, it) in own.filter(|(_, it)| now < it.until) {
                    (it.until, it.forgotten) = (now, it.forgotten.minus(it.until.since(now)));
                }
            });
            let (_, delayed) =
                std::mem::replace(&mut *unpoisoned(table.delays.lock()), (now, BTreeMap::new()));
            delayed.into_values().for_each(|waker| _ = shielded(|| waker.wake()));
        }
    }

    /// For an attempt that is being delayed from `began` until `end`: whether its fault has been stopped early.
    /// `waiter` is registered to be woken by the next stop. It holds the attempt's waker, and a number that no
    /// other attempt has.
    pub(crate) fn is_delay_stopped(
        &self,
        (began, end): (Moment, Moment),
        waiter: Option<(&Waker, usize)>,
    ) -> bool {
        let Some(table) = self.dependency.injections.0.get() else { return true };
        let waiter = waiter.map(|(waker, number)| (waker.clone(), number));
        // The wakers that are replaced or out of date are dropped with no lock held.
        let (stopped, _old) = {
            let (stopped, delayed) = &mut *unpoisoned(table.delays.lock());
            let running = delayed.split_off(&(Moment::now(), 0));
            let ended = std::mem::replace(delayed, running);
            (*stopped, (ended, waiter.map(|(waker, number)| delayed.insert((end, number), waker))))
        };
        stopped >= began && self.injected().is_none()
    }

    /// Whether a fault is behind trouble that began at `moment`: there was one then or up to `LAG` before, and the
    /// dependency has not been failing by itself. Only recent faults are remembered.
    pub(crate) fn is_a_fault_behind(&self, moment: Moment) -> bool {
        let covers = |it: &Injection| it.since <= moment && moment < it.until.plus(LAG);
        let had_one = self
            .dependency
            .injections
            .read(|all| [self.label(), None].iter().filter_map(|key| all.get(key)).any(covers));
        had_one
            && self
                .circuit()
                .peek(|it| it.journal().symptoms().is_some_and(|it| it.blame_a_fault()))
    }

    /// The faults of the breaker and of all its keys, each with the time that it has left.
    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(crate) fn faults(&self) -> Vec<(Option<Arc<str>>, Fault, Duration)> {
        let now = Moment::now();
        self.dependency.injections.read(|all| {
            let running = all.iter().filter(|(_, it)| now < it.until);
            running
                .filter_map(|(key, it)| Some((key.clone(), it.fault?, it.until.since(now))))
                .collect()
        })
    }

    /// Whether an injected fault may have caused the breaker's state. Such a state says nothing about the
    /// dependency.
    #[cfg(feature = "fleet")]
    pub(crate) fn is_rehearsing(&self) -> bool {
        let now = Moment::now();
        self.dependency.injections.read(|all| {
            [self.label(), None].iter().filter_map(|key| all.get(key)).any(|it| now < it.forgotten)
        })
    }

    /// Decides at random whether an attempt that has just been admitted gets the fault, and counts it if so.
    #[inline]
    pub(crate) fn draw_fault(&self) -> Option<Fault> {
        self.dependency.injections.0.get()?;
        let (fault, _) =
            self.injected().filter(|(it, _)| fastrand::f64() * 100.0 < it.percent())?;
        self.circuit().take(|it| {
            // A short delay cannot make calls look hung.
            let overdue =
                it.breaker().learned().overdue_after.map_or(Duration::ZERO, Span::duration);
            if !matches!(fault, Fault::Delay { time, .. } if 2 * time < overdue) {
                it.symptoms().note_fault();
            }
        });
        let is_delay = matches!(fault, Fault::Delay { .. });
        self.count(if is_delay { Count::InjectedDelay } else { Count::InjectedFailure }, 0);
        Some(fault)
    }

    /// Runs `edit` on the table of faults. Then logs the faults that have ended, and updates the gauges.
    fn edit_faults<R>(&self, edit: impl FnOnce(&mut ByKey) -> R) -> R {
        let table = self.dependency.injections.0.get_or_init(|| {
            Box::new(Table {
                by_key: RwLock::default(),
                next_end: AtomicI64::new(Moment::NEVER.0),
                delays: Mutex::default(),
            })
        });
        let mut all = unpoisoned(table.by_key.write());
        let (result, now) = (edit(&mut all), Moment::now());
        let ended = all.iter_mut().filter(|(_, it)| it.until <= now);
        let ended: Vec<_> =
            ended.filter_map(|(key, it)| Some((key.clone(), it.fault.take()?))).collect();
        all.retain(|_, it| now < it.forgotten);
        let ends = all.values().filter_map(|it| it.fault.and(Some(it.until)));
        table.next_end.store(ends.min().unwrap_or(Moment::NEVER).0, Relaxed);
        drop(all);
        for (key, fault) in ended {
            let (name, key) = (self.name(), key.as_deref());
            shielded(
                || tracing::warn!(name, key, %fault, "circuit breaker has stopped injecting a fault"),
            );
        }
        self.dependency.report(|to| self.dependency.publish_gauges(to));
        result
    }
}
