//! Numbers and durations written as text. Parsed here because no library does it in `const`.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

/// Nanoseconds in each unit, with its spellings.
const UNITS: &[(u128, &[&str])] = &[
    (1, &["ns"]),
    (1_000, &["us", "µs", "μs"]),
    (1_000_000, &["ms", "millisecond", "milliseconds"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (60 * SECOND, &["m", "min", "mins", "minute", "minutes"]),
    (3_600 * SECOND, &["h", "hr", "hour", "hours"]),
    (86_400 * SECOND, &["d", "day", "days"]),
];

/// The number `digits / scale`, kept in integers so that `"0.1s"` is exact.
struct Decimal {
    digits: u128,
    scale: u128,
}

pub(super) const fn is_off(text: &str) -> bool {
    is(text.as_bytes(), "off")
}

/// Compares, ignoring letter case, `_`, `-` and spaces.
pub(super) const fn is_word(text: &str, word: &str) -> bool {
    let (mut text, mut word) = (text.as_bytes(), word.as_bytes());
    loop {
        (text, word) = match (text, word) {
            ([b'_' | b'-' | b' ', rest @ ..], _) => (rest, word),
            ([a, text @ ..], [b, word @ ..]) if a.eq_ignore_ascii_case(b) => (text, word),
            _ => return text.is_empty() && word.is_empty(),
        }
    }
}

pub(super) const fn switch(text: &str) -> Option<bool> {
    let text = text.as_bytes();
    if is(text, "true") || is(text, "on") || is(text, "yes") {
        Some(true)
    } else if is(text, "false") || is(text, "off") || is(text, "no") {
        Some(false)
    } else {
        None
    }
}

/// Reads a number that is followed by `suffix` and nothing else.
pub(super) const fn number(text: &str, suffix: &str) -> Option<f64> {
    match decimal(text.as_bytes()) {
        Some((number, rest)) if is(rest, suffix) => {
            Some(number.digits as f64 / number.scale as f64)
        }
        _ => None,
    }
}

/// Reads `"250ms"`, `"1.5 s"` or `"1m30s"`. A duration too long for `Duration` saturates.
pub(crate) const fn duration(text: &str) -> Option<Duration> {
    let mut rest = text.as_bytes();
    let mut nanos: u128 = 0;
    loop {
        let Some((number, after)) = decimal(rest) else {
            return None;
        };
        let mut end: usize = 0;
        while end < after.len() && !after[end].is_ascii_digit() {
            end += 1;
        }
        let (word, next) = after.split_at(end);
        let Some(unit) = unit(word) else {
            return None;
        };
        nanos = nanos.saturating_add(number.digits.saturating_mul(unit) / number.scale);
        if next.is_empty() {
            break;
        }
        rest = next;
    }
    if nanos > Duration::MAX.as_nanos() {
        return Some(Duration::MAX);
    }
    Some(Duration::new((nanos / SECOND) as u64, (nanos % SECOND) as u32))
}

/// Reads `"100/s"` or `"5/250ms"`.
pub(super) const fn rate(text: &str) -> Option<(f64, Duration)> {
    let Some((calls, rest)) = decimal(text.as_bytes()) else { return None };
    let [b'/', period @ ..] = rest.trim_ascii_start() else { return None };
    let period = match (unit(period), str::from_utf8(period)) {
        (Some(nanos), _) => Some(Duration::from_nanos(nanos as u64)),
        (None, Ok(period)) => duration(period),
        (None, Err(_)) => None,
    };
    match period {
        Some(period) => Some((calls.digits as f64 / calls.scale as f64, period)),
        None => None,
    }
}

/// Splits a leading number from what follows it.
const fn decimal(text: &[u8]) -> Option<(Decimal, &[u8])> {
    let mut rest = text.trim_ascii_start();
    let mut number = Decimal { digits: 0, scale: 1 };
    let (mut any_digit, mut past_point) = (false, false);
    while let [byte, tail @ ..] = rest {
        match *byte {
            b'.' if !past_point => past_point = true,
            // Further decimals are too small to matter, and would overflow the scale.
            b'0'..=b'9' if number.scale == SECOND * SECOND => {}
            b'0'..=b'9' => {
                any_digit = true;
                let digit = (*byte - b'0') as u128;
                number.digits = number.digits.saturating_mul(10).saturating_add(digit);
                number.scale *= if past_point { 10 } else { 1 };
            }
            _ => break,
        }
        rest = tail;
    }
    if any_digit { Some((number, rest)) } else { None }
}

const fn unit(word: &[u8]) -> Option<u128> {
    let mut units = UNITS;
    while let [(nanos, spellings), other_units @ ..] = units {
        let mut spellings = *spellings;
        while let [spelling, other_spellings @ ..] = spellings {
            if is(word, spelling) {
                return Some(*nanos);
            }
            spellings = other_spellings;
        }
        units = other_units;
    }
    None
}

/// Compares, ignoring letter case and the space around `text`.
const fn is(text: &[u8], word: &str) -> bool {
    let (mut text, mut word) = (text.trim_ascii(), word.as_bytes());
    while let ([a, text_tail @ ..], [b, word_tail @ ..]) = (text, word) {
        if !a.eq_ignore_ascii_case(b) {
            return false;
        }
        (text, word) = (text_tail, word_tail);
    }
    text.is_empty() && word.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_exactly() {
        for (text, millis) in [
            ("250ms", 250),
            ("1.5s", 1_500),
            (" 1500 ms ", 1_500),
            (".1S", 100),
            ("2m", 120_000),
            ("1m 30s", 90_000),
            ("0.5 hours", 1_800_000),
            ("1d", 86_400_000),
            ("2000µs", 2),
            ("1.000000000000000000000000000000000000000000001s", 1_000),
        ] {
            assert_eq!(duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn doubtful_durations_are_refused() {
        for text in ["", "s", "30", "1m30", "1,5s", "-1s", "1..5s", "1e3s", "1 fortnight", "."] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn random_text_is_read_alike_with_space_around_it_and_never_panics() {
        let mut random = fastrand::Rng::with_seed(14);
        let pieces: Vec<&str> =
            "0|7|99999999999999999999|.|_|-| |/|%|ms|s|m|h|d|e|é|off".split('|').collect();
        let read = |text: &str| (duration(text), rate(text), number(text, "%"), switch(text));
        let mut understood = 0;
        for _ in 0..50_000 {
            let text: String =
                (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(read(&text), read(&format!(" {text} ")), "{text:?}");
            understood += usize::from(duration(&text).is_some());
        }
        assert!(understood > 100, "{understood}");
    }

    #[test]
    fn any_duration_is_read_back_from_its_digits() {
        let mut random = fastrand::Rng::with_seed(14);
        for millis in (0..10_000).map(|_| random.u64(..1 << 40)) {
            let (seconds, rest) = (millis / 1000, millis % 1000);
            let expected = Duration::from_millis(millis);
            for text in [
                format!("{millis}ms"),
                format!("{seconds}.{rest:03} s"),
                format!("{seconds}s{rest}ms"),
            ] {
                assert_eq!(duration(&text), Some(expected), "{text}");
                assert_eq!(rate(&format!("3/{text}")), Some((3.0, expected)), "{text}");
            }
        }
    }

    #[test]
    fn a_huge_duration_saturates() {
        assert_eq!(duration(&format!("{}d", "9".repeat(60))), Some(Duration::MAX));
    }

    #[test]
    fn numbers_match_their_literals() {
        assert_eq!(number("33.3", ""), Some(33.3));
        assert_eq!(number("99.9 %", "%"), Some(99.9));
        assert_eq!(number("25%", ""), None);
        assert_eq!(number("1,000", ""), None);
    }
}
