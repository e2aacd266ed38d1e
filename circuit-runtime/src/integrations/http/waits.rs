//! Reads from a response's headers how long the server wants its client to wait.

use std::time::{Duration, SystemTime};

use http::HeaderMap;

use super::providers::{QUOTAS, Reset};

/// No quota lasts for this many seconds, so a larger number is a date.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3_600);

/// The wait in a `retry-after-ms` header, or in `Retry-After`, which is in seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_units = |name, unit| number_of(text(headers, name)?, unit);
    let until_a_date =
        || Some(until(httpdate::parse_http_date(text(headers, "retry-after")?).ok()?, headers));
    in_units("retry-after-ms", 1e-3).or_else(|| in_units("retry-after", 1.0)).or_else(until_a_date)
}

/// The time until every quota that is spent has been reset. `None` if none is spent.
pub(super) fn until_quotas_reset(headers: &HeaderMap) -> Option<Duration> {
    let spent = QUOTAS.into_iter().filter(|(remaining, ..)| text(headers, remaining) == Some("0"));
    spent.filter_map(|(_, name, form)| until_reset(text(headers, name)?, form, headers)).max()
}

fn until_reset(value: &str, form: Reset, headers: &HeaderMap) -> Option<Duration> {
    match form {
        Reset::Epoch => match number_of(value, 1.0)? {
            left if left < YEAR => Some(left),
            date => Some(until(SystemTime::UNIX_EPOCH.checked_add(date)?, headers)),
        },
        Reset::Duration => humantime::parse_duration(value).ok(),
        Reset::Rfc3339 => Some(until(humantime::parse_rfc3339(value).ok()?, headers)),
    }
}

/// A date is on the server's clock, which may differ from ours.
fn until(date: SystemTime, headers: &HeaderMap) -> Duration {
    let sent = text(headers, "date").and_then(|it| httpdate::parse_http_date(it).ok());
    date.duration_since(sent.unwrap_or_else(SystemTime::now)).unwrap_or_default()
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
