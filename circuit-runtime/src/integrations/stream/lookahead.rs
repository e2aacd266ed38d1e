//! Reads an HTTP body as far as its first item, and holds that much back for the reader.
//!
//! What has been read stays in the response's extensions until the body gets its guard.

use std::task::{Context, Poll, ready};

use bytes::Buf;
use http::Extensions;
use http_body::Frame;

use super::body::{Item, read};
use super::{Dialect, Peeked};
use crate::integrations::http::events::EventReader;
use crate::integrations::http::{EventKind, Reading};

/// After this much filler, the response goes to its reader although no item has come. Its guard then
/// keeps `first_item_timeout`, but it is too late for a retry or the fallback.
const MOST_BYTES: u64 = 256 * 1_024;
const MOST_FRAMES: usize = 16_384;

/// Keeps a frame, and returns whether to read on. `new_reader` is used for the first frame.
fn hold_back<D: Buf + Send + 'static>(
    frame: Item<D>,
    extensions: &mut Extensions,
    new_reader: Option<EventReader>,
    dialect: Dialect,
) -> bool {
    let (data, ending) =
        (frame.iter().flatten().find_map(Frame::data_ref), read(&frame, false, dialect));
    let mut reader = extensions.remove().or(new_reader);
    let first = reader.as_mut().and_then(|it| it.read(data, ending.is_some()).first);
    let fault = reader.as_ref().and_then(EventReader::opening_fault);
    let reading = match first {
        _ if fault.is_some() => fault,
        Some(EventKind::Failure) => Some(Reading::NO_ANSWER),
        Some(EventKind::Rejection) => Some(Reading::REJECTION),
        Some(_) => None,
        None if reader.is_some() && ending.is_some_and(Reading::is_success) => {
            Some(Reading::NO_ANSWER)
        }
        None => ending,
    };
    if let Some(reading) = reading {
        extensions.insert(reading);
    }
    let bytes = data.map_or(0, Buf::remaining) as u64;
    let held = extensions.get_or_insert_default::<Peeked>();
    held.push(frame, bytes);
    let has_room = held.bytes < MOST_BYTES && held.count < MOST_FRAMES;
    let reads_on = reader.filter(|_| first.is_none() && reading.is_none() && has_room);
    reads_on.map(|reader| extensions.insert(reader)).is_some()
}

#[cfg(feature = "tower")]
pub(crate) fn poll_first_item<B>(
    response: &mut http::Response<B>,
    dialect: Dialect,
    cx: &mut Context<'_>,
) -> Poll<()>
where
    B: http_body::Body<Data: Send + 'static, Error: Into<crate::integrations::http::BoxError>>
        + Unpin,
{
    let is_empty = response.body().is_end_stream()
        && response.extensions().get::<Peeked>().is_none()
        && !crate::integrations::http::events::is_event_stream(response.headers());
    let mut reads_on = response.status().is_success() && !is_empty;
    while reads_on {
        let frame = ready!(std::pin::Pin::new(response.body_mut()).poll_frame(cx));
        let frame = frame.map(|frame| frame.map_err(Into::into));
        let reader = EventReader::of(response.status(), response.headers(), response.extensions());
        reads_on = hold_back(frame, response.extensions_mut(), reader, dialect);
    }
    Poll::Ready(())
}

#[cfg(feature = "reqwest")]
impl<E: From<reqwest::Error>> super::Peek<E> for reqwest::Response {
    fn poll_peek(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let mut reads_on = self.status().is_success();
        while reads_on {
            let frame =
                ready!(std::pin::pin!(self.chunk()).poll(cx))?.map(|it| Ok(Frame::data(it)));
            let reader = EventReader::of(self.status(), self.headers(), self.extensions());
            reads_on = hold_back(frame, self.extensions_mut(), reader, Dialect::Reqwest);
        }
        Poll::Ready(Ok(()))
    }
}
