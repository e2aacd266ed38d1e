//! HTTP bodies that are watched to their end.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Response;
use http_body::{Body, Frame, SizeHint};

use super::{Dialect, Guarded, StreamGuard, Watch};
use crate::base::text::ErrorText;
use crate::integrations::http::events::{EventReader, Seen, is_event_stream};
use crate::integrations::http::{BoxError, Reading, of_error, of_trailers};
use crate::policies::breaker::{Outcome, Shape};

pub(super) type Item<D> = Option<Result<Frame<D>, BoxError>>;

/// What a frame means, if it is the last one.
pub(super) fn read<D>(frame: &Item<D>, is_last: bool, dialect: Dialect) -> Option<Reading> {
    match frame {
        Some(Err(error)) => Some(of_error(&**error)),
        Some(Ok(frame)) if frame.is_data() && !is_last => None,
        _ if dialect == Dialect::Grpc => {
            Some(of_trailers(frame.iter().flatten().find_map(Frame::trailers_ref)))
        }
        _ => Some(Reading::of(Outcome::Success)),
    }
}

/// Puts a response's body under a guard.
#[cfg(any(feature = "axum", feature = "reqwest", feature = "tower"))]
pub(crate) fn guard_body<B: Body>(
    mut response: Response<B>,
    guard: StreamGuard,
    dialect: Dialect,
) -> Response<Guarded<B>> {
    let first = response.extensions_mut().remove();
    add_guard(response.map(|body| Guarded { dialect, ..Guarded::of(Some(body), first) }), guard)
}

fn add_guard<B: Body>(
    mut response: Response<Guarded<B>>,
    guard: StreamGuard,
) -> Response<Guarded<B>> {
    let is_events = is_event_stream(response.headers());
    let reader = EventReader::of(response.status(), response.headers(), response.extensions());
    let body = response.body_mut();
    body.events = reader.map(Box::new);
    let shape = match body.size().exact() {
        Some(_) => Shape::Bounded,
        None if is_events => Shape::Events,
        None => Shape::Unknown,
    };
    body.guard.add(guard, shape);
    if !is_events && body.dialect != Dialect::Grpc {
        body.guard.note_answer();
    }
    if let Some(reading) = read::<()>(&None, true, body.dialect).filter(|_| body.has_ended()) {
        body.guard.end(reading.outcome);
    }
    response
}

fn note_events(seen: Seen, reader: &mut EventReader, guard: &mut StreamGuard) {
    if let Some(data) = reader.take_error() {
        guard.note_cause(|| Some(ErrorText::new(&format_args!("error event: {data}"), None)));
    }
    guard.note_last_word(reader.fault().map(Reading::hint));
    if seen.has_failure {
        guard.note_error(&(), Outcome::Failure);
    } else if seen.first.is_some() {
        guard.note_item();
    } else {
        guard.note_filler();
    }
}

/// What the last frame of a body says of its failure.
fn cause_in<D>(frame: &Result<Frame<D>, BoxError>) -> Option<ErrorText> {
    match frame {
        Ok(frame) => {
            let code = frame.trailers_ref()?.get("grpc-status")?.to_str().ok()?;
            Some(ErrorText::new(&format_args!("gRPC status {code}"), None))
        }
        Err(error) => Some(ErrorText::of(&**error)),
    }
}

impl<B: Body> Guarded<B> {
    fn has_ended(&self) -> bool {
        self.first.is_none() && self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size(&self) -> SizeHint {
        let rest = self.inner.as_ref().map_or(SizeHint::with_exact(0), B::size_hint);
        let (first, mut whole) = (self.first.as_ref().map_or(0, |it| it.bytes), SizeHint::new());
        whole.set_lower(rest.lower().saturating_add(first));
        rest.upper().inspect(|upper| whole.set_upper(upper.saturating_add(first)));
        whole
    }
}

impl<B: Body<Data: 'static, Error: Into<BoxError>>> Body for Guarded<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Item<B::Data>> {
        let poll =
            |body: Pin<&mut B>, cx: &mut Context<'_>| body.poll_frame(cx).map_err(Into::into);
        let Poll::Ready(frame) = self.as_mut().poll_item(cx, poll) else {
            let error = ready!(self.as_mut().poll_silence(cx));
            // reqwest knows a timeout by an `io::Error` among its sources.
            let error = match self.dialect {
                Dialect::Reqwest => io::Error::from(error).into(),
                #[cfg(feature = "tonic")]
                Dialect::Grpc => tonic::Status::from(error).into(),
                _ => error.into(),
            };
            return Poll::Ready(Some(Err(error)));
        };
        let reading = read(&frame, self.has_ended(), self.dialect);
        let this = self.project();
        match this.events {
            Some(reader) => {
                let data = frame.iter().flatten().find_map(Frame::data_ref);
                note_events(reader.read(data, reading.is_some()), reader, this.guard);
            }
            None if reading.is_none() => this.guard.note_item(),
            None => {}
        }
        match reading {
            Some(reading) if !reading.is_success() => {
                this.guard.note_cause(|| cause_in(frame.as_ref()?));
                this.guard.end_as(reading.hint());
            }
            Some(_) if this.events.is_some() => this.guard.end_events(),
            Some(_) => this.guard.end(Outcome::Success),
            None => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended()
    }

    fn size_hint(&self) -> SizeHint {
        self.size()
    }
}

impl<B: Default> Default for Guarded<B> {
    fn default() -> Self {
        Self::new(B::default())
    }
}

impl<B: Body> Watch for Response<Guarded<B>> {
    fn watch(self, guard: StreamGuard) -> Self {
        add_guard(self, guard)
    }
}

#[cfg(feature = "axum")]
impl Watch for axum_core::response::Response {
    fn watch(self, guard: StreamGuard) -> Self {
        guard_body(self, guard, Dialect::Plain).map(axum_core::body::Body::new)
    }
}

#[cfg(feature = "reqwest")]
impl Watch for reqwest::Response {
    fn watch(self, guard: StreamGuard) -> Self {
        use reqwest::ResponseBuilderExt;

        // The conversions drop the URL unless it travels as an extension, which only a builder adds.
        let carrier = Response::builder().url(self.url().clone()).body(());
        let mut response = Response::from(self);
        response.extensions_mut().extend(carrier.unwrap_or_default().into_parts().0.extensions);
        guard_body(response, guard, Dialect::Reqwest).map(reqwest::Body::wrap).into()
    }
}
