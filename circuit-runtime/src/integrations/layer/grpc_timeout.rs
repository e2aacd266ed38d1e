//! The header in which a gRPC request says how long its caller will wait.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};

const NAME: &str = "grpc-timeout";
/// Each unit with its nanoseconds, from the finest.
const UNITS: [(&str, u64); 6] = [
    ("n", 1),
    ("u", 1_000),
    ("m", 1_000_000),
    ("S", 1_000_000_000),
    ("M", 60_000_000_000),
    ("H", 3_600_000_000_000),
];
/// The protocol allows eight digits.
const LARGEST: u32 = 99_999_999;

/// `None` if the header is missing or malformed.
pub(super) fn read(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(NAME)?.to_str().ok()?;
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let (_, nanos) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
    Some(Duration::from_nanos(nanos) * number.parse().ok().filter(|it| *it <= LARGEST)?)
}

/// Sets the header to `time`, unless it allows less already.
///
/// The time is rounded up. A call that the server gives up then ends after our own deadline, and so is known to have
/// run out of its caller's time, which is no fault of the server.
pub(super) fn shorten(headers: &mut HeaderMap, time: Duration) {
    if read(headers).is_some_and(|own| own <= time) {
        return;
    }
    let in_unit = |(unit, nanos): (&str, u64)| {
        let number = time.as_nanos().div_ceil(nanos.into());
        (number <= LARGEST.into()).then(|| HeaderValue::try_from(format!("{number}{unit}")).ok())?
    };
    if let Some(value) = UNITS.into_iter().find_map(in_unit) {
        headers.insert(NAME, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(text: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(NAME.parse().unwrap(), HeaderValue::from_static(text))])
    }

    #[test]
    fn the_shorter_time_is_sent_in_the_finest_unit_that_fits() {
        for (own, nanos, sent) in [
            ("1H", 99_999_999, "99999999n"),
            ("1H", 100_000_001, "100001u"),
            ("1H", 200_000_000_000, "200000m"),
            ("5m", 6_000_000, "5m"),
            ("soon", 7, "7n"),
        ] {
            let mut headers = with(own);
            shorten(&mut headers, Duration::from_nanos(nanos));
            assert_eq!(headers[NAME], sent);
        }
    }

    #[test]
    fn a_malformed_header_is_left_unread() {
        assert_eq!(read(&with("99999999H")), Some(Duration::from_secs(3_600) * LARGEST));
        for text in ["", "S", "5", "5s", "-5S", "1.5S", "100000000S"] {
            assert_eq!(read(&with(text)), None, "{text}");
        }
    }
}
