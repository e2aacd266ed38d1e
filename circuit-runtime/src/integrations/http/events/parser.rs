//! Splits bytes into server-sent events, as the HTML standard lays them out, in bounded memory.
//!
//! It departs from the standard in three ways, since its job is to judge a stream and not to deliver it:
//!
//! 1. An event is given as soon as [`LONGEST`] bytes of it have come, and the rest of it is skipped.
//! 2. An event that the end of the body cuts short is still given. Servers often end on an error that way.
//! 3. A line that is no field is reported at once, because many servers send raw text under this content
//!    type. Such lines also stand in for missing data, which is how Gemini sends an error. Lines that begin like
//!    an error in JSON are given only as an event, which ends with that JSON.

use std::borrow::Cow;

use super::Event;
use crate::integrations::http::providers::BARE_ERRORS;

const LONGEST: usize = 64 * 1_024;
/// Whether bare text begins like an error is decided within this many bytes.
const LONGEST_OPENING: usize = 64;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// A comment is a field with no name.
const FIELDS: [&[u8]; 5] = [b"", b"data", b"event", b"id", b"retry"];

pub(super) enum Piece<'a> {
    Event(Event<'a>),
    /// Bytes that are no part of an event.
    Foreign,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Parser {
    /// The line that has not ended yet.
    line: Vec<u8>,
    name: Vec<u8>,
    /// Each line of it ends in a newline.
    data: Vec<u8>,
    /// The event has had a `data` field, so foreign lines do not stand in for one.
    has_data_field: bool,
    /// The rest of this event is not looked at.
    is_skipping: bool,
    /// The last byte was a carriage return, so a newline that follows ends no further line.
    follows_return: bool,
}

impl Parser {
    pub(super) fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Piece<'_>)) {
        while !bytes.is_empty() {
            let end = memchr::memchr2(b'\r', b'\n', bytes).map_or(bytes.len(), |at| at + 1);
            let part = &bytes[..end];
            bytes = &bytes[end..];
            let followed_return =
                std::mem::replace(&mut self.follows_return, part.ends_with(b"\r"));
            match part {
                b"\n" if followed_return => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.extend_line(text, emit);
                    self.end_line(emit);
                }
                text => self.extend_line(text, emit),
            }
        }
    }

    /// The body has ended.
    pub(super) fn finish(&mut self, emit: &mut impl FnMut(Piece<'_>)) {
        self.end_line(emit);
        self.end_event(emit);
    }

    /// Looks at nothing before the next empty line.
    pub(super) fn skip_event(&mut self) {
        *self = Self { line: b":".to_vec(), is_skipping: true, ..Self::default() };
    }

    fn extend_line(&mut self, text: &[u8], emit: &mut impl FnMut(Piece<'_>)) {
        let room = LONGEST.saturating_sub(self.line.len() + self.data.len());
        self.line.extend_from_slice(&text[..text.len().min(room.max(1))]);
        if self.line.starts_with(BYTE_ORDER_MARK) {
            self.line.drain(..BYTE_ORDER_MARK.len());
        }
        if self.is_skipping || self.line.starts_with(b":") {
            return self.line.truncate(1);
        }
        if !may_be_a_field(&self.line) && !self.may_be_a_bare_error() {
            emit(Piece::Foreign);
        }
        if text.len() > room {
            self.finish(emit);
            self.skip_event();
        }
    }

    fn end_line(&mut self, emit: &mut impl FnMut(Piece<'_>)) {
        if self.line.is_empty() {
            return self.end_event(emit);
        }
        let (field, value) = split(&self.line);
        let data = match field {
            _ if self.is_skipping => None,
            b"event" => {
                value.clone_into(&mut self.name);
                None
            }
            b"data" => {
                if !std::mem::replace(&mut self.has_data_field, true) {
                    self.data.clear();
                }
                Some(value)
            }
            _ => Some(&self.line[..]).filter(|_| !FIELDS.contains(&field) && !self.has_data_field),
        };
        if let Some(data) = data {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        }
        // An indented line closes only a part of the JSON.
        let closes_json = matches!(self.line[..], [b'}'] | [b'{' | b'}', .., b'}']);
        self.line.clear();
        if closes_json && !self.has_data_field && !self.is_skipping {
            self.end_event(emit);
        }
    }

    fn may_be_a_bare_error(&self) -> bool {
        let start = self.data.iter().chain(&self.line).take(LONGEST_OPENING);
        let start = start.filter(|it| !it.is_ascii_whitespace());
        let begins_like = |error: &&str| start.clone().zip(error.bytes()).all(|it| *it.0 == it.1);
        !self.has_data_field && BARE_ERRORS.iter().any(begins_like)
    }

    fn end_event(&mut self, emit: &mut impl FnMut(Piece<'_>)) {
        if self.data.pop().is_some() || !self.name.is_empty() {
            emit(Piece::Event(Event { name: &text_of(&self.name), data: &text_of(&self.data) }));
        }
        self.name.clear();
        self.data.clear();
        self.has_data_field = false;
        self.is_skipping = false;
    }
}

/// The strict check is several times quicker than the lossy one, and nearly always enough.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// A line's field and its value.
fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let mut halves = line.splitn(2, |byte| *byte == b':');
    let (field, value) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
    (field, value.strip_prefix(b" ").unwrap_or(value))
}

/// Whether a line that begins like this is one of the standard's fields, or can still become one.
fn may_be_a_field(start: &[u8]) -> bool {
    let is_named = |field: &&[u8]| {
        field.starts_with(start)
            || start.strip_prefix(*field).is_some_and(|it| it.starts_with(b":"))
    };
    FIELDS.iter().any(is_named) || BYTE_ORDER_MARK.starts_with(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<(String, String)> {
        let (mut parser, mut found) = (Parser::default(), Vec::new());
        let mut note = |piece: Piece<'_>| {
            if let Piece::Event(event) = piece {
                found.push((event.name.to_owned(), event.data.to_owned()));
            }
        };
        for chunk in chunks {
            parser.feed(chunk.as_ref(), &mut note);
            assert!(parser.line.len() + parser.data.len() + parser.name.len() <= 2 * LONGEST + 2);
        }
        parser.finish(&mut note);
        found
    }

    #[test]
    fn events_are_the_same_with_any_line_ending_and_split_at_any_byte() {
        let text = "\u{feff}event: a\n: note\ndata: é\ndata\ndata:  2\nid: 7\n\n\nretry: 5\n\ndata:b\n\nevent:error";
        let expected =
            [("a", "é\n\n 2"), ("", "b"), ("error", "")].map(|it| (it.0.into(), it.1.into()));
        for ending in ["\n", "\r", "\r\n"] {
            let bytes = text.replace('\n', ending).into_bytes();
            assert_eq!(events(bytes.chunks(1)), expected);
            for at in 0..bytes.len() {
                assert_eq!(events([&bytes[..at], &bytes[at..]]), expected, "{ending:?} at {at}");
            }
        }
    }

    #[test]
    fn a_huge_event_is_given_once_by_its_start_and_the_next_is_whole() {
        let one_line = format!("data: {}\n", "x".repeat(5 * LONGEST));
        for data in [one_line, "data: x\n".repeat(LONGEST), "data\n".repeat(2 * LONGEST)] {
            let text = format!(":{}\nevent: big\n{data}\ndata: next\n\n", "c".repeat(3 * LONGEST));
            for size in [1, 1_000, usize::MAX] {
                let found = events(text.as_bytes().chunks(size));
                assert_eq!((found.len(), &*found[0].0, &*found[1].1), (2, "big", "next"));
                assert!(found[0].1.len().abs_diff(LONGEST) < 10);
            }
        }
    }
}
