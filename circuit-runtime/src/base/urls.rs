//! Takes the secrets out of the URLs in a text.
//!
//! An API key can be a URL's user, password, path or query. So only its scheme, host and port are ever logged,
//! shown or stored. A URL parser would not do here: the URLs in errors are often the malformed ones.

use std::fmt::{self, Display};
use std::net::Ipv4Addr;

/// What follows a scheme: as it is, escaped for JSON, and percent-encoded.
const SEPARATORS: [&str; 4] = ["://", r":\/\/", "%3A%2F%2F", "%3a%2f%2f"];
/// What may close a URL in a sentence.
const PUNCTUATION: [char; 10] = [')', ']', '}', '>', '"', '\'', '`', ',', '.', ':'];
/// A word with one of these in it may be the rest of a URL that has a space in it.
const SIGNS: [char; 5] = ['/', '?', '&', '=', '#'];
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
    let pieces: Vec<&str> = text.split_inclusive(char::is_whitespace).collect();
    let mut rest = &pieces[..];
    while let Some(&piece) = rest.first() {
        let mut taken = 1;
        if let Some(origin) = Origin::in_word(word_in(piece)).map(|it| it.to_string()) {
            if origin != word_in(piece) {
                taken = pieces_of_url(rest);
            }
            safe.extend([&origin, after_word(rest[taken - 1])]);
        } else {
            safe.push_str(piece);
        }
        rest = &rest[taken..];
    }
    safe
}

/// A piece of text without the punctuation and the white space at its end.
fn word_in(piece: &str) -> &str {
    piece.trim_end().trim_end_matches(PUNCTUATION)
}

fn after_word(piece: &str) -> &str {
    &piece[word_in(piece).len()..]
}

/// How many of `pieces` belong to the URL in the first. A URL that is put together by hand can hold spaces, as in
/// `?q=green tea&key=1`. So it runs on to the last word that looks like part of one, until a bracket, a quote, a
/// colon, the end of the line or another URL closes it.
fn pieces_of_url(pieces: &[&str]) -> usize {
    let is_closed = |piece: &str| after_word(piece).contains(|it| !matches!(it, ' ' | ',' | '.'));
    let begins_anew = |piece: &str| piece.split_once("://").is_some_and(|it| !it.0.contains(SIGNS));
    let last = pieces.windows(2).position(|it| is_closed(it[0]) || begins_anew(it[1]));
    let open = last.map_or(pieces, |last| &pieces[..=last]);
    open.iter().rposition(|it| it.contains(SIGNS)).map_or(1, |last| last + 1)
}

/// Whether `text` has `first`, and somewhere after it `then`.
fn has_in_order(text: &str, first: char, then: char) -> bool {
    text.split_once(first).is_some_and(|it| it.1.contains(then))
}

/// Whether text with no scheme is a URL all the same: it has a query, or a path after an address. Names such as
/// `eu/orders` and `shop.Cart/Add` have no address.
fn is_a_bare_url(text: &str) -> bool {
    let is_an_address = |before: &str| {
        let is_foreign = |it: char| !it.is_alphanumeric() && !"-._:[]".contains(it);
        let address = before.rsplit(is_foreign).next().unwrap_or_default();
        let is_top_level = |it: &str| it.len() > 1 && it.bytes().all(|it| it.is_ascii_lowercase());
        address == "localhost"
            || address.parse::<Ipv4Addr>().is_ok()
            || address.rsplit_once(':').is_some_and(|it| it.1.parse::<u16>().is_ok())
            || address.rsplit_once('.').is_some_and(|it| is_top_level(it.1))
    };
    has_in_order(text, '?', '=') || text.split_once('/').is_some_and(|it| is_an_address(it.0))
}

/// What to call a key that is a URL with more than a scheme, a host and a port. `None` for any other key.
///
/// A digest stands for the rest, so that two webhooks on one host keep a breaker each. It is the same on every
/// replica, and the name that this gives needs no further hiding.
pub(crate) fn name_for_key(key: &str) -> Option<impl Display> {
    let before = key.split("://").next().unwrap_or_default();
    let (start, rest) =
        if is_a_bare_url(before) { ("", key) } else { key.split_at_checked(before.len() + 3)? };
    let host = host_of(rest);
    let is_digest =
        |it: &str| it.len() == DIGEST_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit());
    let is_safe = rest.strip_prefix(host).is_some_and(|more| {
        matches!(more, "" | "/") || more.strip_prefix("/…").is_some_and(is_digest)
    });
    let digest = || rapidhash::v3::rapidhash_v3(key.as_bytes());
    (!is_safe).then(|| KeyName { start, host, digest: digest() })
}

/// A key that an operator has given, as it may be logged and stored.
#[cfg(any(feature = "admin", feature = "settings"))]
pub(crate) fn safe_key(key: &str) -> String {
    name_for_key(key).map_or_else(|| key.to_owned(), |name| name.to_string())
}

struct KeyName<'a> {
    /// The key as far as the end of its `://`, if it has a scheme.
    start: &'a str,
    host: &'a str,
    digest: u64,
}

impl Display for KeyName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/…{:0DIGEST_DIGITS$x}", self.start, self.host, self.digest)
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
        // A request's target has no scheme, and a malformed URL may have lost its own, or be cut in two by a space.
        let follows = |first, then| has_in_order(before, first, then);
        if is_a_bare_url(before) || follows('&', '=') || follows(':', '@') {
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
            ("GET http://h/s?q=green tea&key=1 failed", "GET http://h failed"),
            ("GET /s?q=tea, hot or iced&key=1: I/O error", "GET …: I/O error"),
            ("(http://h/my own files/x) a=b", "(http://h) a=b"),
            ("http://h/s?q=(hot) tea&key=1", "http://h) …"),
            ("http://h/x\nI/O error at http://h a=b", "http://h\nI/O error at http://h a=b"),
            ("POST localhost:80/hooks/x, hooks.example/x", "POST localhost:80"),
            ("src/main.rs: HTTP/1.1 shop.Cart/Add", "src/main.rs: HTTP/1.1 shop.Cart/Add"),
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
        let names = ["acme", "eu/orders", "shop.Cart/Add", "user:ada@example.com", "host:80/"];
        for key in names.into_iter().chain(["http://host:80", "http://host/"]) {
            assert_eq!(name(key), None);
        }
        for (key, shown) in [
            ("localhost:8080/hooks/x?k=1", "localhost:8080"),
            ("hooks.example/x?next=http://host", "hooks.example"),
            ("hooks.example/x", "hooks.example"),
            ("ada:word@10.0.0.1/x", "10.0.0.1"),
            ("host?k=1", "host"),
            ("POST localhost/x", ""),
            ("/x?k=1", ""),
        ] {
            let found = name(key).unwrap();
            assert_eq!((found.split_once("/…").unwrap().0, name(&found)), (shown, None));
        }
        assert_eq!(name("https://host/hook").unwrap(), "https://host/…e116f5f723fb60eb");
        for key in ["https://host/hook", "https://a:b@host", "file:///x", "x://a:b/c@d"] {
            assert_eq!(name(&name(key).unwrap()), None);
        }
    }
}
