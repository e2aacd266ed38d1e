//! Looks up one breaker's series in the recorder.

use std::sync::Arc;

use metrics::{Counter, Gauge, Histogram, Key, Label, Recorder};

use super::facade::current::METADATA;
use super::names::Tag;

#[derive(Debug)]
pub(super) struct Series {
    pub(super) name: Arc<str>,
}

impl Series {
    pub(super) fn counter(&self, metric: &'static str, tags: &[Tag]) -> Counter {
        with_recorder(|to| to.register_counter(&self.key(metric, tags), &METADATA))
    }

    pub(super) fn gauge(&self, metric: &'static str, tags: &[Tag]) -> Gauge {
        with_recorder(|to| to.register_gauge(&self.key(metric, tags), &METADATA))
    }

    pub(super) fn histogram(&self, metric: &'static str) -> Histogram {
        with_recorder(|to| to.register_histogram(&self.key(metric, &[]), &METADATA))
    }

    fn key(&self, metric: &'static str, tags: &[Tag]) -> Key {
        let name = Label::new("name", Arc::clone(&self.name));
        let tags = tags.iter().map(|&(tag, value)| Label::from_static_parts(tag, value));
        Key::from_parts(metric, std::iter::once(name).chain(tags).collect::<Vec<Label>>())
    }
}

pub(super) fn with_recorder<R>(action: impl FnOnce(&dyn Recorder) -> R) -> R {
    #[cfg(feature = "metrics-0-24")]
    return action(&super::bridge::BothFacades);
    #[cfg(not(feature = "metrics-0-24"))]
    metrics::with_recorder(action)
}
