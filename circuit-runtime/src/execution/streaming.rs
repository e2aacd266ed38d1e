//! An attempt that goes on after its body has answered, for as long as the answer is being read.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::attempt::Attempt;
use super::call::{Call, Owner};
use super::context;
use super::plan::Plan;
use super::relay::Relay;
use super::verdict::{Details, Failure, Hint, Verdict};
use crate::base::error::{CircuitError, CircuitErrorKind};
use crate::base::sync::shielded;
use crate::base::text::ErrorText;
use crate::base::time::{Moment, Span};
use crate::base::timer::Timer;
use crate::dependency::Breaker;
use crate::options::{Opt, Stated};
use crate::policies::Holding;
use crate::policies::breaker::{Outcome, Shape};
use crate::policies::retry::Caveat;

/// Of the items that come with no wait between them, the breaker hears of one in this time.
const FOLLOWED_EVERY: Duration = Duration::from_millis(1);

type Ignore = Box<dyn Fn(&dyn Any) -> bool + Send + Sync>;

impl<B: Owner> Call<B> {
    /// Keeps a successful attempt open for [`Self::hand_to_stream`].
    #[inline]
    pub fn expect_stream(&mut self) {
        self.schedule.streams = true;
    }

    /// If the call answered with a stream, lets `attach` put a guard on that stream. When `failure_if` has rejected
    /// the answer, its attempt has been counted already, but the guard still applies the time limits.
    pub fn hand_to_stream<T, E>(
        &mut self,
        verdict: Verdict<T, E>,
        stated: &Stated,
        attach: impl FnOnce(T, StreamGuard) -> T,
    ) -> Verdict<T, E> {
        let attach = |stream| attach(stream, self.stream_guard(stated));
        match verdict {
            Verdict::Passed(result) => Verdict::Passed(result.map(attach)),
            Verdict::Failed(Failure { why, value }) => {
                Verdict::Failed(Failure { why, value: value.map(attach) })
            }
        }
    }

    pub(crate) fn stream_guard(&mut self, stated: &Stated) -> StreamGuard {
        let (breaker, now) = (self.breaker.borrow().clone(), Moment::now());
        let attempt = self.attempt.take().map(Attempt::into_owned);
        let stated_limit = Plan::limit(&breaker, stated, Opt::IdleTimeout);
        let idle_timeout =
            stated_limit.or_else(|| Plan::limit(&breaker, stated, Opt::Timeout)).flatten();
        let took = attempt.as_ref().map_or(Duration::ZERO, |it| now.since(it.started));
        let first_item_timeout = Plan::limit(&breaker, stated, Opt::FirstItemTimeout).flatten();
        let watch = Watch {
            took,
            for_first_item: first_item_timeout.map(|it| it.duration().saturating_sub(took)),
            breaker,
            attempt,
            held: None,
            idle_timeout,
            is_limit_stated: stated_limit.is_some(),
            shape: None,
            should_end: false,
            serves: false,
            followed: Moment::LONG_AGO,
            ignore: None,
            timer: None,
        };
        let relay = idle_timeout.or(first_item_timeout).map(|_| Relay::new());
        StreamGuard(Some(Box::new(Open {
            watches: vec![watch],
            silent_since: None,
            ready_since: None,
            has_answered: false,
            last_word: None,
            cause: None,
            relay,
        })))
    }
}

/// One guarded function's attempt and time limits on a stream. A stream that passes through several guarded
/// functions has a `Watch` for each.
struct Watch {
    breaker: Breaker,
    /// `None` once it has been counted.
    attempt: Option<Attempt<Breaker>>,
    /// The slot of an attempt that has failed while its stream goes on.
    held: Option<Holding>,
    /// The time to open, which stands for the attempt's duration in `slow_call` and the metrics.
    took: Duration,
    idle_timeout: Option<Span>,
    /// What is left of `first_item_timeout`, until an item comes. It matters only for a body that was
    /// handed over early, because it began with too much filler to hold back.
    for_first_item: Option<Duration>,
    /// The limit on silence comes from `idle_timeout`, and not from `timeout`. Exceeding it is then a failure even
    /// for a stream that is not expected to end.
    is_limit_stated: bool,
    /// `None` until the breaker has been told of the stream.
    shape: Option<Shape>,
    should_end: bool,
    /// The stream is an answer of the server that the breaker guards.
    serves: bool,
    /// When the breaker last heard of an item.
    followed: Moment,
    ignore: Option<Ignore>,
    timer: Option<Pin<Box<Timer>>>,
}

impl Watch {
    /// Bytes have come, which the reader may have been waiting for from `silent_since`.
    fn note_bytes(&mut self, silent_since: Option<Moment>, now: Moment) {
        if let Some((left, since)) = self.for_first_item.as_mut().zip(silent_since) {
            *left = left.saturating_sub(now.since(since));
        }
        if let Some(attempt) = &mut self.attempt
            && (silent_since.is_some() || now >= self.followed.plus(FOLLOWED_EVERY))
        {
            self.followed = now;
            attempt.follow_stream(false, now);
        }
    }

    /// Whether [`Self::note_bytes`] has anything to do.
    fn follows_bytes(&self) -> bool {
        self.for_first_item.is_some() || self.attempt.as_ref().is_some_and(Attempt::is_watched)
    }

    fn finish(
        &mut self,
        outcome: Outcome,
        silent_since: Option<Moment>,
        cause: &Option<ErrorText>,
    ) {
        let Some(mut attempt) = self.attempt.take() else { return };
        let since =
            silent_since.filter(|_| matches!(outcome, Outcome::Dropped | Outcome::ClientTimeout));
        attempt.started = since.unwrap_or_else(Moment::now).minus(self.took);
        let error = || cause.clone();
        let details =
            Details { error: Some(&error), is_rejection: attempt.is_rejection, ..Details::NONE };
        attempt.finish_with(outcome, &details);
    }

    /// Whether the stream, silent from `since`, has exceeded its limit. The timer may have been set for an earlier
    /// silence, so the clock is checked when the timer rings.
    fn is_out_of_time(&mut self, since: Moment, cx: &mut Context<'_>) -> bool {
        let idle = self.idle_timeout.map(|it| since.after(it));
        let limits = idle.into_iter().chain(self.for_first_item.map(|it| since.plus(it)));
        let Some(limit) = limits.min() else { return false };
        let timer = self.timer.get_or_insert_with(|| Box::pin(Timer::Stopped));
        while timer.as_mut().poll_limit(limit, cx).is_ready() {
            if Moment::now() >= limit {
                return true;
            }
        }
        false
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(held) = &self.held {
            self.breaker.update(Moment::now(), |it| it.release(held, None));
        }
    }
}

struct Open {
    /// Innermost first.
    watches: Vec<Watch>,
    /// Since when the reader has been waiting. A slow reader is not a silent stream.
    silent_since: Option<Moment>,
    /// When the stream woke its reader before the latest poll. The time since then is the reader's delay, which
    /// [`Self::silence`] takes off the silence.
    ready_since: Option<Moment>,
    /// The reader has had an item, or a status that may be all that it wants.
    has_answered: bool,
    /// What the stream has said of itself, with no item since. It stands however the stream then ends.
    last_word: Option<Hint>,
    /// The text of its latest error, for the log.
    cause: Option<ErrorText>,
    relay: Option<Relay>,
}

impl Open {
    /// Since when the stream has been silent, leaving out the time in which it waited for its reader.
    fn silence(&mut self, now: Moment) -> Option<Moment> {
        if let Some((since, ready)) = self.silent_since.zip(self.ready_since.take()) {
            self.silent_since = Some(since.after(now.span_since(ready)));
        }
        self.silent_since
    }
}

/// Holds a stream's slots and time limits until the stream ends or is dropped.
#[derive(Default)]
pub struct StreamGuard(Option<Box<Open>>);

impl StreamGuard {
    /// Error items that `ignore` accepts count neither way.
    pub fn ignoring<E: 'static>(mut self, ignore: fn(&E) -> bool) -> Self {
        for watch in self.watches() {
            watch.ignore = Some(Box::new(move |error| error.downcast_ref().is_some_and(ignore)));
        }
        self
    }

    /// Says whether the stream is an answer of the server that the breaker guards.
    #[cfg(all(feature = "http", feature = "tower"))]
    pub(crate) fn serving(mut self, serves: bool) -> Self {
        for watch in self.watches() {
            watch.serves = serves;
        }
        self
    }

    /// Adds the watches of `outer` to this guard. `outer` belongs to the function that opened the stream, or to a
    /// function that passes the stream on.
    pub(crate) fn add(&mut self, mut outer: Self, shape: Shape) {
        for watch in outer.watches().filter(|it| it.shape.is_none()) {
            watch.shape = Some(shape);
            watch.should_end = watch.attempt.as_mut().is_some_and(|it| it.open_stream(shape));
        }
        match (&mut self.0, outer.0.take()) {
            (Some(own), Some(mut outer)) => {
                own.watches.append(&mut outer.watches);
                own.relay = own.relay.take().or(outer.relay);
            }
            (own, outer) => *own = own.take().or(outer),
        }
    }

    /// Polls the stream. [`Self::poll_silence`] has to follow if it is pending.
    #[inline]
    pub(crate) fn poll<I>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<I>,
    ) -> Poll<I> {
        let Some(Open { relay: Some(relay), ready_since, .. }) = self.0.as_deref_mut() else {
            return poll(cx);
        };
        *ready_since = relay.listen(cx.waker());
        poll(&mut relay.context())
    }

    /// Ready once the stream has been silent for too long.
    pub(crate) fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<CircuitError> {
        let Some(open) = &mut self.0 else { return Poll::Pending };
        let now = Moment::now();
        if open.silence(now).is_none() {
            for attempt in open.watches.iter_mut().flat_map(|it| &mut it.attempt) {
                attempt.follow_stream(true, now);
            }
        }
        let since = *open.silent_since.get_or_insert(now);
        let Some(late) = open.watches.iter_mut().position(|it| it.is_out_of_time(since, cx)) else {
            return Poll::Pending;
        };
        let Watch { breaker, is_limit_stated, for_first_item, .. } = &open.watches[late];
        let error = breaker.error(CircuitErrorKind::TimedOut, None);
        let is_stated = *is_limit_stated || for_first_item.is_some();
        // The server has had the request, so the function that reads the answer must not repeat it.
        context::pass_on(Caveat::TimedOut);
        self.end_each(|it| {
            if is_stated || it.should_end { Outcome::Timeout } else { Outcome::LeftQuiet }
        });
        Poll::Ready(error)
    }

    #[inline]
    pub(crate) fn note_item(&mut self) {
        self.note_answer();
        self.note_filler();
    }

    /// The reader has had an item, or the head of a response that is an answer by itself. If it drops
    /// the stream now, it has been served.
    #[inline]
    pub(crate) fn note_answer(&mut self) {
        let Some(open) = &mut self.0 else { return };
        open.has_answered = true;
        for watch in &mut open.watches {
            watch.for_first_item = None;
        }
    }

    /// Bytes have come, which ends the silence for every limit but `first_item_timeout`.
    pub(crate) fn note_filler(&mut self) {
        let Some(open) = &mut self.0 else { return };
        if open.watches.iter().any(Watch::follows_bytes) {
            let now = Moment::now();
            let silent_since = open.silence(now);
            for watch in &mut open.watches {
                watch.note_bytes(silent_since, now);
            }
        }
        open.silent_since = None;
    }

    /// Keeps the text of an error, for an attempt that may fail with it.
    #[cold]
    pub(crate) fn note_cause(&mut self, text: impl FnOnce() -> Option<ErrorText>) {
        if let Some(open) = &mut self.0
            && open.watches.iter().any(|it| it.attempt.is_some())
        {
            open.cause = shielded(text).flatten().or(open.cause.take());
        }
    }

    /// Counts an error item as the attempt's outcome, unless an earlier error has been counted. The stream may go
    /// on, so it keeps its slots and its time limits.
    pub(crate) fn note_error(&mut self, error: &dyn Any, outcome: Outcome) {
        let Some(open) = &mut self.0 else { return };
        for watch in &mut open.watches {
            let is_ignored = watch.ignore.as_ref().is_some_and(|ask| ask(error));
            watch.held = watch.held.or(watch.attempt.as_mut().map(Attempt::take_slot));
            watch.finish(if is_ignored { Outcome::Ignored } else { outcome }, None, &open.cause);
        }
        self.note_item();
    }

    pub(crate) fn end(&mut self, outcome: Outcome) {
        self.end_each(|_| outcome);
    }

    /// Takes an error that counts only if nothing follows it, or `None` once something has.
    #[cfg(feature = "http")]
    pub(crate) fn note_last_word(&mut self, word: Option<Hint>) {
        if let Some(open) = &mut self.0 {
            open.last_word = word;
        }
    }

    /// Ends the stream as its protocol says.
    #[cfg(feature = "http")]
    pub(crate) fn end_as(&mut self, hint: Hint) {
        self.note_last_word(Some(hint));
        self.end(Outcome::Ignored);
    }

    /// The events have ended in good order. That is a failure for a function that still awaits its first item.
    #[cfg(feature = "http")]
    pub(crate) fn end_events(&mut self) {
        self.end_each(|it| match it.for_first_item {
            Some(_) => Outcome::Failure,
            None => Outcome::Success,
        });
    }

    fn end_each(&mut self, outcome: impl Fn(&Watch) -> Outcome) {
        let Some(mut open) = self.0.take() else { return };
        let silent_since = open.silence(Moment::now());
        for watch in &mut open.watches {
            let word = open.last_word.map(|it| if watch.serves { it.for_the_server() } else { it });
            let said = word.and_then(|it| it.outcome);
            watch.finish(said.unwrap_or_else(|| outcome(watch)), silent_since, &open.cause);
        }
    }

    fn watches(&mut self) -> impl Iterator<Item = &mut Watch> {
        self.0.iter_mut().flat_map(|open| &mut open.watches)
    }
}

impl Drop for StreamGuard {
    fn drop(&mut self) {
        let Some(open) = &self.0 else { return };
        let (is_waiting, has_answered) = (open.silent_since.is_some(), open.has_answered);
        self.end_each(|watch| match (is_waiting, watch.shape) {
            (true, _) if watch.should_end => Outcome::Dropped,
            (false, Some(Shape::Bounded) | None) => Outcome::Success,
            (false, _) if has_answered => Outcome::Success,
            _ => Outcome::LeftQuiet,
        });
    }
}

impl fmt::Debug for StreamGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let watches = self.0.iter().flat_map(|open| &open.watches);
        f.debug_list().entries(watches.map(|it| &it.breaker)).finish()
    }
}
