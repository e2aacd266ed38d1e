//! Runs a second attempt beside one that is slow. The first answer wins.
//!
//! A call has room for one attempt, so the two take turns in it, each while its body is polled.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::attempt::Attempt;
use super::call::{Call, Owner};
use super::plan::Plan;
use super::verdict::{Interrupted, Verdict};
use crate::base::time::{Moment, Span};
use crate::base::timer::Timer;
use crate::options::{Opt, Stated, Value};
use crate::policies::breaker::Outcome;
use crate::policies::{Purpose, Request};
use crate::telemetry::Count;

pin_project! {
    struct Lane<F> {
        #[pin]
        body: Option<F>,
        #[pin]
        timer: Timer,
    }
}

pin_project! {
    /// An attempt and its hedge.
    pub(super) struct Race<B, F>
    where
        B: Owner,
    {
        #[pin]
        first: Lane<F>,
        // Until the hedge starts, its timer says when.
        #[pin]
        hedge: Lane<F>,
        // The call holds one attempt at a time. `is_hedges_turn` says that it holds the hedge now, and `other` is
        // the attempt that it does not hold.
        is_hedges_turn: bool,
        other: Option<Attempt<B>>,
        after: Value,
        due: Option<Moment>,
    }
}

impl<B: Owner, F> Race<B, F> {
    pub(super) fn new(call: &Call<B>, stated: &Stated) -> Self {
        let after = Plan::value(call.breaker.borrow(), stated, Opt::HedgeAfter);
        let [first, hedge] = [(); 2].map(|()| Lane { body: None, timer: Timer::Stopped });
        let after = after.unwrap_or(Value::Off);
        Self { first, hedge, is_hedges_turn: false, other: None, after, due: None }
    }

    pub(super) fn needs_body(&self) -> bool {
        if self.is_hedges_turn { &self.hedge } else { &self.first }.body.is_none()
    }

    /// Takes the body of the attempt that has just been admitted.
    pub(super) fn fill(mut self: Pin<&mut Self>, call: &Call<B>, body: F) {
        self.as_mut().lane().project().body.set(Some(body));
        let this = self.project();
        let after = match *this.after {
            _ if *this.is_hedges_turn => None,
            Value::Learned => call.breaker.borrow().circuit().peek(|it| it.tail_time()),
            after => after.time().map(Span::new),
        };
        *this.due = call.attempt.as_ref().zip(after).map(|(first, it)| first.started.after(it));
    }

    /// Ends the race and gives the verdict back. Returns `None` instead if the attempt that ended brought no answer
    /// and the other attempt is still running, since that one may yet answer.
    pub(super) fn settle<T, E>(
        mut self: Pin<&mut Self>,
        call: &mut Call<B>,
        verdict: Verdict<T, E>,
    ) -> Option<Verdict<T, E>> {
        if let Some(other) =
            self.as_mut().project().other.as_mut().filter(|_| !call.schedule.is_answered)
        {
            other.context.caveat = other.context.caveat.max(call.schedule.caveat);
            call.attempt = None;
            self.swap(call);
            return None;
        }
        self.as_mut().drop_other(call);
        let this = self.project();
        this.hedge.project().timer.stop();
        *this.is_hedges_turn = false;
        Some(verdict)
    }

    fn drop_other(mut self: Pin<&mut Self>, call: &mut Call<B>) {
        if self.other.is_some() {
            self.as_mut().swap(call);
            self.as_mut().drop_body(call);
            if let Some(mut loser) = call.attempt.take() {
                loser.finish(Outcome::LostRace);
            }
            self.swap(call);
        }
    }

    /// Drops both bodies, each inside its attempt.
    pub(super) fn cancel(mut self: Pin<&mut Self>, call: &mut Call<B>) {
        for _ in 0..2 {
            self.as_mut().drop_body(call);
            self.as_mut().swap(call);
        }
    }

    fn drop_body(self: Pin<&mut Self>, call: &mut Call<B>) {
        let lane = self.lane().project();
        call.scope().drop_body(lane.body);
        lane.timer.stop();
    }

    fn lane(self: Pin<&mut Self>) -> Pin<&mut Lane<F>> {
        let this = self.project();
        if *this.is_hedges_turn { this.hedge } else { this.first }
    }

    fn swap(self: Pin<&mut Self>, call: &mut Call<B>) {
        let this = self.project();
        std::mem::swap(&mut call.attempt, this.other);
        *this.is_hedges_turn ^= true;
    }
}

impl<B: Owner, F: Future> Race<B, F> {
    /// Polls both attempts, and gives the result of the first to end. Gives `None` when the hedge has been admitted
    /// and needs a body.
    pub(super) fn poll(
        mut self: Pin<&mut Self>,
        call: &mut Call<B>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<F::Output, Interrupted>>> {
        for is_hedge in [false, true] {
            if self.is_hedges_turn != is_hedge {
                if self.other.is_none() {
                    continue;
                }
                self.as_mut().swap(call);
            }
            let lane = self.as_mut().lane().project();
            let Some(body) = lane.body.as_pin_mut() else { return Poll::Ready(None) };
            let polled = call.scope().poll(body, lane.timer, cx);
            // Once one attempt has sent a write, no other may go on to send it again.
            if call.attempt.as_ref().is_some_and(|it| it.context.has_written) {
                *self.as_mut().project().due = None;
                self.as_mut().drop_other(call);
            }
            if let Poll::Ready(ran) = polled {
                self.drop_body(call);
                call.attempt.iter_mut().filter(|_| is_hedge).for_each(Attempt::hide_time);
                return Poll::Ready(Some(ran));
            }
        }
        let this = self.as_mut().project();
        let Some(due) = *this.due else { return Poll::Pending };
        ready!(this.hedge.project().timer.poll_until(due, cx));
        *this.other = call.admit_hedge();
        *this.due = None;
        if this.other.is_none() {
            return Poll::Pending;
        }
        self.swap(call);
        Poll::Ready(None)
    }
}

impl<B: Owner> Call<B> {
    /// Comes after an attempt of a hedged function has been admitted.
    pub fn race<F>(&mut self, stated: &Stated) -> Racing<'_, B, F> {
        Racing { race: Race::new(self, stated), call: self }
    }

    /// A hedge that cannot start at once is not made.
    fn admit_hedge(&self) -> Option<Attempt<B>> {
        let first = &self.attempt.as_ref()?.context;
        let mut request = Request {
            purpose: Purpose::Hedge,
            is_queued: false,
            is_invited: false,
            is_last_chance: false,
            terms: &self.plan.terms,
            cost: self.breaker.borrow().cost,
            retries: self.schedule.retries,
            patience: None,
            deadline: first.deadline,
            is_low: first.is_low,
        };
        let mut hedge = None;
        Attempt::admit(&mut hedge, &self.breaker, &mut request, self.plan.timeout).ok()?;
        self.breaker.borrow().count(Count::Hedge, 0);
        hedge
    }
}

pin_project! {
    /// A race with its call, as the attribute holds it. It is awaited once for each step.
    pub struct Racing<'a, B, F>
    where
        B: Owner,
    {
        #[pin]
        race: Race<B, F>,
        call: &'a mut Call<B>,
    }

    impl<'a, B, F> PinnedDrop for Racing<'a, B, F>
    where
        B: Owner,
    {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            this.race.cancel(this.call);
        }
    }
}

impl<B: Owner, F> Racing<'_, B, F> {
    /// Whether an attempt has been admitted and has no body yet.
    pub fn needs_body(&self) -> bool {
        self.race.needs_body()
    }

    /// Gives a body to the attempt that has just been admitted.
    pub fn fill(self: Pin<&mut Self>, body: F) {
        let this = self.project();
        this.race.fill(this.call, body);
    }

    /// The call, to judge the attempt that has ended.
    pub fn call(self: Pin<&mut Self>) -> &mut Call<B> {
        self.project().call
    }

    /// Gives the verdict back if it ends the race.
    pub fn settle<T, E>(self: Pin<&mut Self>, verdict: Verdict<T, E>) -> Option<Verdict<T, E>> {
        let this = self.project();
        this.race.settle(this.call, verdict)
    }
}

impl<B: Owner, F: Future> Future for Racing<'_, B, F> {
    type Output = Option<Result<F::Output, Interrupted>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.race.poll(this.call, cx)
    }
}
