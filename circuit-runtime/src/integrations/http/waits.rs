//! Reads from a response's headers how long the server wants its client to wait.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;

use super::providers::{QUOTAS, Reset};

/// No quota lasts this long, so a reset that is further away has been misread.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3_600);

/// The wait in a `retry-after-ms` header, or in `Retry-After`, which is in seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_units = |name, unit| number_of(text(headers, name)?, unit);
    let until_a_date = || {
        let left = date(headers, "retry-after")?.duration_since(servers_time(headers));
        Some(left.unwrap_or_default())
    };
    in_units("retry-after-ms", 1e-3).or_else(|| in_units("retry-after", 1.0)).or_else(until_a_date)
}

/// The time until every quota that is spent has been reset. `None` if none is spent.
pub(super) fn until_quotas_reset(headers: &HeaderMap) -> Option<Duration> {
    let spent = QUOTAS.into_iter().filter(|(remaining, ..)| text(headers, remaining) == Some("0"));
    spent.filter_map(|(_, name, form)| until_reset(text(headers, name)?, form, headers)).max()
}

/// `None` for a value that makes no sense.
fn until_reset(value: &str, form: Reset, headers: &HeaderMap) -> Option<Duration> {
    let now = servers_time(headers);
    let until = |date: SystemTime| match date.duration_since(now) {
        Ok(left) => Some(left).filter(|it| *it < YEAR),
        Err(past) => (past.duration() < YEAR).then_some(Duration::ZERO),
    };
    let after = |start: SystemTime, time: Option<Duration>| until(start.checked_add(time?)?);
    match form {
        // The three readings are so far apart that at most one of them is near the present.
        Reset::Epoch => [(now, 1.0), (UNIX_EPOCH, 1.0), (UNIX_EPOCH, 1e-3)]
            .into_iter()
            .find_map(|(start, unit)| after(start, number_of(value, unit))),
        Reset::Duration => after(now, humantime::parse_duration(value).ok()),
        Reset::Rfc3339 => until(humantime::parse_rfc3339(value).ok()?),
    }
}

/// A date is on the server's clock, which may differ from ours.
fn servers_time(headers: &HeaderMap) -> SystemTime {
    date(headers, "date").unwrap_or_else(SystemTime::now)
}

fn date(headers: &HeaderMap, name: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers, name)?).ok()
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// A plain number of some unit, which is given in seconds. One that is too large saturates.
pub(super) fn number_of(text: &str, unit: f64) -> Option<Duration> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let number: f64 = text.parse().ok().filter(|_| is_plain)?;
    Some(Duration::try_from_secs_f64(number * unit).unwrap_or(Duration::MAX))
}
