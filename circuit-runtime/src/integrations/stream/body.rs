//! HTTP bodies that are watched to their end.

use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};

use super::{Guarded, StreamGuard, Watch};
use crate::integrations::http::{BoxError, grpc_trailers};
use crate::policies::breaker::Outcome;

impl<B: Body> Guarded<B> {
    pub(crate) fn body(body: B, mut guard: StreamGuard, is_grpc: bool) -> Self {
        if body.is_end_stream() {
            guard.end(Outcome::Success);
        } else if body.size_hint().exact().is_some() {
            guard.set_bounded();
        }
        Self { inner: Some(body), guard, is_grpc }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for Guarded<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let is_grpc = self.is_grpc;
        let judge = |frame: &Option<Result<Frame<B::Data>, B::Error>>, body: &B| match frame {
            Some(Err(_)) => Some(Outcome::Failure),
            Some(Ok(frame)) if frame.is_data() && !body.is_end_stream() => None,
            _ if is_grpc => {
                Some(grpc_trailers(frame.iter().flatten().find_map(Frame::trailers_ref)))
            }
            _ => Some(Outcome::Success),
        };
        self.poll_item(cx, B::poll_frame, judge).map(|item| match item {
            Ok(frame) => frame.map(|frame| frame.map_err(Into::into)),
            Err(error) => Some(Err(error.into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}

impl<B: Default> Default for Guarded<B> {
    fn default() -> Self {
        Self::new(B::default())
    }
}

impl<B: Body> Watch for http::Response<Guarded<B>> {
    fn watch(self, guard: StreamGuard) -> Self {
        self.map(|body| match body {
            Guarded { inner: Some(inner), guard: own, .. } if !own.is_open() => {
                Guarded::body(inner, guard, false)
            }
            watched => watched.watch(guard),
        })
    }
}

#[cfg(feature = "axum")]
impl Watch for axum_core::response::Response {
    fn watch(self, guard: StreamGuard) -> Self {
        self.map(|body| axum_core::body::Body::new(Guarded::body(body, guard, false)))
    }
}

#[cfg(feature = "reqwest")]
impl Watch for reqwest::Response {
    fn watch(self, guard: StreamGuard) -> Self {
        use reqwest::ResponseBuilderExt;

        // The conversions drop the URL unless it travels as an extension, which only a builder adds.
        let carrier = http::Response::builder().url(self.url().clone()).body(());
        let mut response = http::Response::from(self);
        response.extensions_mut().extend(carrier.unwrap_or_default().into_parts().0.extensions);
        response.map(|body| reqwest::Body::wrap(Guarded::body(body, guard, false))).into()
    }
}
