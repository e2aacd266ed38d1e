//! Reads a `text/event-stream` body as it passes, to tell content from filler and from errors.
//!
//! A stream of logs or results can mention errors all day. So an error is held against the server only if it is
//! known to blame the server, and no content follows it. Only a call that waits for its first item acts on such an
//! error at once, since a provider may leave the stream open after it.

mod kinds;
mod parser;

use std::io::IoSlice;

use bytes::Buf;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{Extensions, HeaderMap, StatusCode};

use super::Reading;
use crate::base::text::{LONGEST_ERROR, start_of};
use kinds::Meaning;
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
    /// The dependency has failed, even if the stream goes on. Before the first item, a retry or the fallback can take over.
    Failure,
    /// The request was at fault. Like a 400, it is a healthy answer that goes to the caller.
    Rejection,
}

/// A user's own judgement of events. `None` leaves an event to the built-in rules.
pub type ClassifyEvent = fn(Event<'_>) -> Option<EventKind>;

/// Carries a [`ClassifyEvent`] in a response's extensions, to whatever reads the body.
#[derive(Clone, Copy, Debug)]
pub struct OwnRule(pub(crate) ClassifyEvent);

/// A summary of the events that ended in one chunk.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seen {
    /// The kind of the first event that was not filler. An error that may yet be followed by content is filler.
    pub(crate) first: Option<EventKind>,
    /// The user's own rule has named a failure.
    pub(crate) has_failure: bool,
}

/// Follows one body.
#[derive(Clone, Debug, Default)]
pub(crate) struct EventReader {
    parser: Parser,
    progress: Progress,
}

/// What the events so far have come to.
#[derive(Clone, Debug, Default)]
struct Progress {
    own_rule: Option<ClassifyEvent>,
    /// Whether an event other than filler has arrived.
    has_begun: bool,
    /// An error that blames the server, which only filler has followed.
    fault: Option<Reading>,
    /// The first such error, if only filler came before it.
    opening_fault: Option<Reading>,
    /// The start of the data of the latest such error or failure, until it is taken for the log.
    error: Option<String>,
}

impl Progress {
    fn note(&mut self, piece: Piece<'_>) -> EventKind {
        let kind = match piece {
            Piece::Event(event) => {
                let own = self.own_rule.and_then(|ask| ask(event));
                if own == Some(EventKind::Failure) {
                    self.error = Some(start_of(&event.data, LONGEST_ERROR));
                }
                own.unwrap_or_else(|| self.judge(event))
            }
            Piece::Foreign => EventKind::Content,
        };
        if kind != EventKind::Filler {
            self.has_begun = true;
            self.fault = None;
        }
        kind
    }

    fn judge(&mut self, event: Event<'_>) -> EventKind {
        // In the middle of a sound answer, it makes no difference whether an event is content or filler.
        if self.has_begun && self.fault.is_none() && !kinds::may_be_an_error(event) {
            return EventKind::Content;
        }
        match kinds::of(event) {
            Meaning::Content => EventKind::Content,
            Meaning::Nothing => EventKind::Filler,
            Meaning::Rejection => EventKind::Rejection,
            Meaning::ServersFault(reading) => {
                self.fault = Some(reading);
                self.error = Some(start_of(&event.data, LONGEST_ERROR));
                if !self.has_begun {
                    self.opening_fault.get_or_insert(reading);
                }
                EventKind::Filler
            }
        }
    }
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
        // A 204 is how a server tells a subscriber not to come back.
        let has_body = status.is_success() && status != StatusCode::NO_CONTENT;
        (has_body && is_event_stream(headers) && is_plain()).then(|| Self {
            parser: Parser::default(),
            progress: Progress { own_rule: own_rule(), ..Progress::default() },
        })
    }

    /// What the stream means if it ends now, where that is the server's fault.
    pub(crate) fn fault(&self) -> Option<Reading> {
        self.progress.fault
    }

    pub(crate) fn take_error(&mut self) -> Option<String> {
        self.progress.error.take()
    }

    /// The server's fault, if that came before the first item.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn opening_fault(&self) -> Option<Reading> {
        self.progress.opening_fault
    }

    /// Reads the next chunk, if there is one. `is_last` says that the body ends with it.
    pub(crate) fn read(&mut self, chunk: Option<&impl Buf>, is_last: bool) -> Seen {
        let Self { parser, progress } = self;
        let mut seen = Seen::default();
        let mut note = |piece: Piece<'_>| {
            let kind = progress.note(piece);
            if kind != EventKind::Filler {
                seen.first = seen.first.or(Some(kind));
                seen.has_failure |= kind == EventKind::Failure;
            }
        };
        if let Some(chunk) = chunk {
            let mut slices = [IoSlice::new(&[]); MOST_SLICES];
            let filled = chunk.chunks_vectored(&mut slices);
            let slices = &slices[..filled];
            for slice in slices {
                parser.feed(slice, &mut note);
            }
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
