//! Reads a `text/event-stream` body as it passes, to tell content from filler and from errors.

mod kinds;
mod parser;

use std::io::IoSlice;

use bytes::Buf;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{Extensions, HeaderMap, StatusCode};

#[cfg(any(feature = "reqwest", feature = "tower"))]
use super::Reading;
#[cfg(any(feature = "reqwest", feature = "tower"))]
use crate::policies::breaker::Outcome;
use parser::{Parser, Piece};

/// A chunk that is scattered over more slices than this is passed on unread.
const MOST_SLICES: usize = 64;

/// One server-sent event, as `classify_event` sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// Its `event` field, which is empty if it has none.
    pub name: &'a str,
    /// Its `data` fields, joined by newlines. Only the first 64 KiB are kept.
    pub data: &'a str,
}

/// What a server-sent event says about the dependency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// Part of the answer. The first such event is the stream's first item.
    Content,
    /// The event only keeps the connection alive, or announces an answer. `first_item_timeout` goes on waiting.
    Filler,
    /// The dependency has failed. Before the first item, a retry or the fallback can take over.
    Failure,
    /// The request was at fault. Like a 400, it is a healthy answer that goes to the caller.
    Rejection,
}

/// A user's own judgement of events. `None` leaves an event to the built-in rules.
pub type ClassifyEvent = fn(Event<'_>) -> Option<EventKind>;

/// Carries a [`ClassifyEvent`] in a response's extensions, to whatever reads the body.
#[derive(Clone, Copy, Debug)]
pub struct OwnRule(pub(crate) ClassifyEvent);

impl EventKind {
    /// What the response means if this is its first event that is no filler.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn reading(self) -> Option<Reading> {
        match self {
            Self::Content | Self::Filler => None,
            Self::Failure => Some(Reading { is_outage: true, ..Reading::of(Outcome::Failure) }),
            Self::Rejection => {
                Some(Reading { is_rejection: true, ..Reading::of(Outcome::Success) })
            }
        }
    }
}

/// A summary of the events that ended in one chunk.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seen {
    /// The kind of the first event that was not filler.
    pub(crate) first: Option<EventKind>,
    pub(crate) has_failure: bool,
}

/// Follows one body.
#[derive(Clone, Debug, Default)]
pub(crate) struct EventReader {
    parser: Parser,
    own_rule: Option<ClassifyEvent>,
    /// Whether an event other than filler has arrived. From then on only errors matter.
    has_begun: bool,
}

pub(crate) fn is_event_stream(headers: &HeaderMap) -> bool {
    let kind =
        headers.get(CONTENT_TYPE).and_then(|it| it.as_bytes().split(|it| *it == b';').next());
    kind.is_some_and(|it| it.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"))
}

impl EventReader {
    /// `None` unless the response is a good one whose body is events, and is not compressed.
    pub(crate) fn of(
        status: StatusCode,
        headers: &HeaderMap,
        extensions: &Extensions,
    ) -> Option<Self> {
        let is_plain = || headers.get(CONTENT_ENCODING).is_none_or(|it| it == "identity");
        let own_rule = || extensions.get().map(|it: &OwnRule| it.0);
        (status.is_success() && is_event_stream(headers) && is_plain())
            .then(|| Self { own_rule: own_rule(), ..Self::default() })
    }

    /// Reads the next chunk, if there is one. `is_last` says that the body ends with it.
    pub(crate) fn read(&mut self, chunk: Option<&impl Buf>, is_last: bool) -> Seen {
        let (Self { parser, own_rule, has_begun }, mut seen) = (self, Seen::default());
        let mut note = |piece: Piece<'_>| {
            let kind = match piece {
                Piece::Event(event) => (own_rule.and_then(|ask| ask(event)))
                    .unwrap_or_else(|| kinds::of(event, *has_begun)),
                Piece::Foreign => EventKind::Content,
            };
            if kind != EventKind::Filler {
                (*has_begun, seen.first) = (true, seen.first.or(Some(kind)));
                seen.has_failure |= kind == EventKind::Failure;
            }
        };
        if let Some(chunk) = chunk {
            let mut slices = [IoSlice::new(&[]); MOST_SLICES];
            let filled = chunk.chunks_vectored(&mut slices);
            slices[..filled].iter().for_each(|slice| parser.feed(slice, &mut note));
            if slices.iter().map(|it| it.len()).sum::<usize>() < chunk.remaining() {
                note(Piece::Foreign);
                parser.skip_event();
            }
        }
        if is_last {
            parser.finish(&mut note);
        }
        seen
    }
}
