//! The options of a function, as one call uses them.

use std::time::Duration;

use crate::base::time::Span;
use crate::dependency::Breaker;
use crate::options::{Opt, Scope, Stated, Value, find};
use crate::policies::retry::Retries;

/// Fixed when the call begins, so that new settings never change a call halfway.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub(super) timeout: Option<Span>,
    pub(super) retries: Retries,
}

impl Plan {
    /// The breaker alone.
    pub(crate) const NONE: Self = Self::of(&[]);

    /// What a function states, with the built-in values for the rest.
    pub(crate) const fn of(stated: &Stated) -> Self {
        let zero = Span::new(Duration::ZERO);
        Self {
            timeout: span(stated, Opt::Timeout),
            retries: Retries {
                limit: if let Value::Count(limit) = value(stated, Opt::Retries) {
                    limit
                } else {
                    0
                },
                backoff: if let Some(it) = span(stated, Opt::Backoff) { it } else { zero },
                max_backoff: if let Some(it) = span(stated, Opt::MaxBackoff) { it } else { zero },
            },
        }
    }

    /// This plan, which was made of `stated`, with the breaker's settings laid over it.
    #[inline]
    pub(crate) fn tuned(&self, breaker: &Breaker, stated: &Stated) -> Self {
        if breaker.dependency.tunes_functions() {
            Self::with_settings(breaker, stated)
        } else {
            *self
        }
    }

    #[cold]
    fn with_settings(breaker: &Breaker, stated: &Stated) -> Self {
        let sources = breaker.dependency.sources();
        let (mut merged, mut count) = ([(Opt::Name, Value::Off); Opt::COUNT], 0);
        for option in Opt::of(Scope::Function) {
            if let Some(value) = sources.of_function(option, stated) {
                merged[count] = (option, value);
                count += 1;
            }
        }
        Self::of(&merged[..count])
    }
}

const fn value(stated: &Stated, option: Opt) -> Value {
    if let Some(value) = find(stated, option) { value } else { option.built_in() }
}

const fn span(stated: &Stated, option: Opt) -> Option<Span> {
    if let Value::Time(time) = value(stated, option) { Some(Span::new(time)) } else { None }
}
