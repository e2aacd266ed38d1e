//! Takes the secrets out of the URLs in a text.
//!
//! An API key can be a URL's user, password, path or query. So only its scheme, host and port are ever logged,
//! shown or stored. A URL parser would not do here: the URLs in errors are often the malformed ones.

use std::fmt::{self, Display};

/// What follows a scheme: as it is, escaped for JSON, and percent-encoded.
const SEPARATORS: [&str; 4] = ["://", r":\/\/", "%3A%2F%2F", "%3a%2f%2f"];
/// What may close a URL in a sentence.
const PUNCTUATION: [char; 10] = [')', ']', '}', '>', '"', '\'', '`', ',', '.', ':'];
/// How the `url` crate's `Debug` begins. It lists a URL's parts one by one.
const DEBUG_FORM: &str = "Url {";
/// The hexadecimal digits that stand for the secret parts of a key.
const DIGEST_DIGITS: usize = 16;

/// `text` with each URL cut to its scheme, host and port.
pub(crate) fn without_secrets(text: &str) -> String {
    if let Some((before, _)) = text.split_once(DEBUG_FORM) {
        return without_secrets(before) + "…";
    }
    let mut safe = String::new();
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end().trim_end_matches(PUNCTUATION);
        match Origin::in_word(word) {
            Some(origin) => safe.extend([&origin.to_string(), &piece[word.len()..]]),
            None => safe.push_str(piece),
        }
    }
    safe
}

/// What to call a key that is a URL with more than a scheme, a host and a port. `None` for any other key.
///
/// A digest stands for the rest, so that two webhooks on one host keep a breaker each. It is the same on every
/// replica, and the name that this gives needs no further hiding.
pub(crate) fn name_for_key(key: &str) -> Option<impl Display> {
    let (scheme, rest) = key.split_once("://")?;
    let host = host_of(rest);
    let is_digest =
        |it: &str| it.len() == DIGEST_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit());
    let is_safe = rest.strip_prefix(host).is_some_and(|more| {
        matches!(more, "" | "/") || more.strip_prefix("/…").is_some_and(is_digest)
    });
    let digest = || rapidhash::v3::rapidhash_v3(key.as_bytes());
    (!is_safe).then(|| KeyName { scheme, host, digest: digest() })
}

/// A key that an operator has given, as it may be logged and stored.
#[cfg(any(feature = "admin", feature = "settings"))]
pub(crate) fn safe_key(key: &str) -> String {
    name_for_key(key).map_or_else(|| key.to_owned(), |name| name.to_string())
}

struct KeyName<'a> {
    scheme: &'a str,
    host: &'a str,
    digest: u64,
}

impl Display for KeyName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/…{:0DIGEST_DIGITS$x}", self.scheme, self.host, self.digest)
    }
}

/// What may be shown of a word that holds a URL.
struct Origin<'a> {
    /// The word as far as the end of its `://`.
    start: &'a str,
    host: &'a str,
}

impl<'a> Origin<'a> {
    fn in_word(word: &'a str) -> Option<Self> {
        let separators = SEPARATORS.iter().filter_map(|it| Some((word.find(it)?, it.len())));
        let (before, start) = match separators.min() {
            Some((at, length)) => (&word[..at], &word[..at + length]),
            None => (word, ""),
        };
        // A request's target has no scheme, and a malformed URL may have lost its own.
        let follows = |first, then| before.split_once(first).is_some_and(|it| it.1.contains(then));
        if follows('?', '=') || follows(':', '@') {
            Some(Self { start: "", host: host_of(before) })
        } else {
            (!start.is_empty()).then(|| Self { start, host: host_of(&word[start.len()..]) })
        }
    }
}

impl Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.start, if self.host.is_empty() { "…" } else { self.host })
    }
}

/// The host and port in what follows a URL's scheme. Empty if they cannot be told from a user and a password.
fn host_of(rest: &str) -> &str {
    let (authority, more) = rest.split_at(rest.find(['/', '?', '#', '\\']).unwrap_or(rest.len()));
    let address = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port),
        _ => (address, ""),
    };
    let is_host = match host.strip_prefix('[') {
        Some(ip) => ip.chars().all(|it| it.is_ascii_hexdigit() || ":.]".contains(it)),
        None => host.chars().all(|it| it.is_alphanumeric() || "-._".contains(it)),
    };
    let is_port = port.is_empty() || port.parse::<u16>().is_ok();
    // In `ada:12/34@db`, a password with a slash in it passes for a port and a path.
    let may_be_a_login = more.contains('@') && (!host.contains('.') || address != authority);
    if is_host && is_port && !may_be_a_login { address } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_its_scheme_host_and_port_and_other_words_stay() {
        for (text, expected) in [
            ("for url (https://a:b@host:8/v2?k=1): no", "for url (https://host:8): no"),
            ("http://[::1]:80/x, http://[::1]/y.", "http://[::1]:80, http://[::1]."),
            ("http://[::1]", "http://[::1]"),
            ("https://npm.example/@scope/x", "https://npm.example"),
            ("postgres://ada:12/34@db/shop", "postgres://…"),
            ("redis://:p@s.s/word@db", "redis://…"),
            ("cut short at https://token…", "cut short at https://…"),
            (r#"{"url":"https:\/\/host\/x"}"#, r#"{"url":"https:\/\/host"}"#),
            ("GET /v2/x?key=1&next=http://host failed", "GET … failed"),
            ("ada:word@db:5432/shop", "db:5432"),
            (r#"bad Url { scheme: "https", path: "/x" }"#, "bad …"),
            ("/etc/x: ada@example.com, why? a=b", "/etc/x: ada@example.com, why? a=b"),
        ] {
            assert_eq!(without_secrets(text), expected);
            assert_eq!(without_secrets(expected), expected);
        }
    }

    #[test]
    fn the_name_for_a_key_is_the_same_in_every_release_and_is_its_own_name() {
        let name = |key: &str| name_for_key(key).map(|it| it.to_string());
        for key in ["acme", "a:b@c/d?e=f", "http://host:80", "http://host/"] {
            assert_eq!(name(key), None);
        }
        assert_eq!(name("https://host/hook").unwrap(), "https://host/…e116f5f723fb60eb");
        for key in ["https://host/hook", "https://a:b@host", "file:///x", "x://a:b/c@d"] {
            assert_eq!(name(&name(key).unwrap()), None);
        }
    }
}
