//! The options of a function, as one call uses them.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::base::time::Span;
use crate::dependency::Breaker;
use crate::options::{Opt, Stated, Value, find, function_value};
use crate::policies::Terms;
use crate::policies::retry::Retries;

/// The size of each thread's cache of plans. Functions that share an entry displace each other, which only costs
/// time.
const ENTRIES: usize = 32;

/// What a function's plan came to under one breaker's settings.
#[derive(Clone, Copy)]
struct Tuned {
    /// The cache key: which settings were in force, the function's own plan, and a bit for each option that the
    /// function states.
    of: (NonZeroU64, Plan, u64),
    plan: Plan,
}

thread_local! {
    static TUNED: [Cell<Option<Tuned>>; ENTRIES] = const { [const { Cell::new(None) }; ENTRIES] };
}

/// Fixed when the call begins, so that new settings never change a call halfway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub(super) timeout: Option<Span>,
    pub(super) deadline: Option<Span>,
    pub(super) terms: Terms,
}

impl Plan {
    /// The breaker alone.
    pub(crate) const NONE: Self = Self::of(&[]);

    /// What a function states, with the built-in values for the rest.
    pub(crate) const fn of(stated: &Stated) -> Self {
        let zero = Span::new(Duration::ZERO);
        let (timeout, deadline) = (span(stated, Opt::Timeout), span(stated, Opt::Deadline));
        let terms = Terms {
            longest_attempt: shorter(timeout, deadline),
            wait_while_open: span(stated, Opt::WaitWhileOpen),
            has_fallback: false,
            retries: Retries {
                states_max_backoff: find(stated, Opt::MaxBackoff).is_some(),
                limit: if let Value::Count(limit) = function_value(stated, Opt::Retries) {
                    limit
                } else {
                    0
                },
                backoff: if let Some(it) = span(stated, Opt::Backoff) { it } else { zero },
                max_backoff: if let Some(it) = span(stated, Opt::MaxBackoff) { it } else { zero },
            },
        };
        Self { timeout, deadline, terms }
    }

    /// The plan of a call that has a fallback, if it does.
    #[inline]
    pub(crate) const fn with_fallback(self, has_fallback: bool) -> Self {
        Self { terms: Terms { has_fallback, ..self.terms }, ..self }
    }

    pub(crate) fn has_fallback(&self) -> bool {
        self.terms.has_fallback
    }

    /// Gives each attempt this long, and returns the timeout from before.
    #[cfg(any(feature = "stream", feature = "tower"))]
    pub(super) fn replace_timeout(&mut self, timeout: Span) -> Option<Span> {
        self.terms.longest_attempt = shorter(Some(timeout), self.deadline);
        self.timeout.replace(timeout)
    }

    /// Lays the breaker's settings over this plan, which was made of `stated`.
    #[inline]
    pub(crate) fn tune(&mut self, breaker: &Breaker, stated: &Stated) {
        if let Some(tuning) = breaker.dependency.tuning() {
            *self = self.with_settings(tuning, breaker, stated, stated);
        }
    }

    /// The plan of one call of the function that has this plan and has `declared` its options. `stated` has what its
    /// expressions came to for this call.
    pub(crate) fn for_one_call(
        &self,
        breaker: &Breaker,
        stated: &Stated,
        declared: &Stated,
    ) -> Self {
        let mut plan = Self::of(stated).with_fallback(self.terms.has_fallback);
        if let Some(tuning) = breaker.dependency.tuning() {
            plan = plan.with_settings(tuning, breaker, stated, declared);
        }
        // No attempt could succeed, and its timeout would be held against the dependency. So the call is refused.
        if plan.timeout == Some(Span::new(Duration::ZERO)) {
            plan.deadline = plan.timeout;
        }
        plan
    }

    /// This plan with the breaker's settings applied. Each thread caches the result, so that later calls neither
    /// lock nor search the settings. The address of `declared` chooses the function's entry.
    #[inline(never)]
    fn with_settings(
        &self,
        tuning: NonZeroU64,
        breaker: &Breaker,
        stated: &Stated,
        declared: &Stated,
    ) -> Self {
        const { assert!(Opt::COUNT <= u64::BITS as usize) };
        let options = stated.iter().fold(0, |bits, (option, _)| bits | 1 << *option as u32);
        let of = (tuning, *self, options);
        let entry = (tuning.get() as usize + declared.as_ptr().addr() / size_of::<(Opt, Value)>())
            % ENTRIES;
        TUNED.with(|entries| match entries[entry].get() {
            Some(tuned) if tuned.of == of => tuned.plan,
            _ => {
                let plan = breaker.dependency.sources().with_function(stated, Self::of);
                let plan = plan.with_fallback(self.terms.has_fallback);
                entries[entry].set(Some(Tuned { of, plan }));
                plan
            }
        })
    }

    /// A limit that only streams need. `None` if it is not stated, and `Some(None)` if it is off.
    #[cfg(any(feature = "stream", feature = "tower"))]
    pub(super) fn limit(breaker: &Breaker, stated: &Stated, option: Opt) -> Option<Option<Span>> {
        Some(Self::value(breaker, stated, option)?.time().map(Span::new))
    }

    /// An option that few functions use, and so is no part of the plan. `None` if it is not stated.
    pub(super) fn value(breaker: &Breaker, stated: &Stated, option: Opt) -> Option<Value> {
        let own = find(stated, option)?;
        match breaker.dependency.tuning() {
            Some(_) => breaker.dependency.sources().with_function(stated, |all| find(all, option)),
            None => Some(own),
        }
    }

    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn has_retries(&self) -> bool {
        self.terms.retries.limit > 0
    }

    #[inline]
    pub(super) fn is_safe_to_drop(&self) -> bool {
        self.terms.longest_attempt.is_some()
    }
}

const fn shorter(one: Option<Span>, other: Option<Span>) -> Option<Span> {
    match (one, other) {
        (Some(a), Some(b)) if a.duration().as_nanos() <= b.duration().as_nanos() => one,
        (_, None) => one,
        _ => other,
    }
}

const fn span(stated: &Stated, option: Opt) -> Option<Span> {
    if let Some(time) = function_value(stated, option).time() {
        Some(Span::new(time))
    } else {
        None
    }
}
