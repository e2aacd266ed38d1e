//! What the options that are expressions come to for one call.

use std::borrow::Borrow;
use std::time::Duration;

use crate::base::time::nanos;
use crate::dependency::Breaker;
use crate::options::Value;

/// The breaker for a call that states `cost`.
#[inline]
pub fn cost(breaker: impl Borrow<Breaker>, units: u64) -> Breaker {
    breaker.borrow().with_cost(units)
}

/// The value of `timeout` or `deadline`.
#[inline]
pub fn time(limit: Option<Duration>) -> Value {
    limit.map_or(Value::Off, |time| Value::Time(nanos(time).unsigned_abs()))
}

/// The value of `retries`.
#[inline]
pub fn count(count: u64) -> Value {
    Value::Count(count.try_into().unwrap_or(u32::MAX))
}
