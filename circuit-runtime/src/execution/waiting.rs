//! Waits until a call's attempt is admitted or refused, in a task or by blocking the thread.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Instant;

use pin_project_lite::pin_project;
use tokio::task::coop;

use super::call::{Call, Owner};
use super::report;
use super::schedule::Next;
use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::policies::Grade;

impl<B: Owner> Call<B> {
    /// Waits for any backoff or queue, and says whether an attempt has been admitted.
    #[inline]
    pub fn start(&mut self) -> Start<'_, B> {
        Start { call: self, timer: Timer::Stopped }
    }

    #[inline]
    pub(super) fn poll_start(
        &mut self,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<bool> {
        loop {
            match self.try_start() {
                Some(true) => return Poll::Ready(true),
                Some(false) => return self.poll_yield(cx).map(|()| false),
                None => ready!(self.poll_wait(timer.as_mut(), cx)),
            }
        }
    }

    /// Lets other tasks run after a refusal, once the task has spent its tokio budget. A loop of refused calls
    /// would otherwise never give up its thread. The call yields at most once and wakes itself, so that an executor
    /// which blocks inside a tokio task is not left waiting.
    #[inline]
    fn poll_yield(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.schedule.has_yielded
            || coop::poll_proceed(cx).map(|it| it.made_progress()).is_ready()
        {
            return Poll::Ready(());
        }
        self.schedule.has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    #[cold]
    fn poll_wait(&mut self, mut timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(stay) = self.schedule.stay() {
            if self.breaker.borrow().poll_turn(stay.place, cx.waker(), false).is_pending() {
                ready!(timer.as_mut().poll_until(stay.gives_up, cx));
            }
            timer.stop();
        } else if let Next::Backoff { since, until } = self.schedule.next {
            ready!(timer.poll_until(until, cx));
            report::backed_off(self.breaker.borrow(), since);
        }
        self.schedule.next = Next::Start;
        Poll::Ready(())
    }

    /// Like [`Self::start`], for a body that blocks.
    #[inline]
    pub fn start_blocking(&mut self) -> bool {
        loop {
            match self.try_start() {
                Some(is_admitted) => return is_admitted,
                None => self.wait_blocking(),
            }
        }
    }

    #[cold]
    fn wait_blocking(&mut self) {
        if let Some(stay) = self.schedule.stay() {
            let unpark = Waker::from(Arc::new(Unpark(thread::current())));
            let (began, parked) = (Moment::now(), Instant::now());
            let time_left = || stay.gives_up.since(began).checked_sub(parked.elapsed());
            while let Some(time) = time_left()
                && self.breaker.borrow().poll_turn(stay.place, &unpark, true).is_pending()
            {
                thread::park_timeout(time);
            }
            // In a test with a paused clock, no time seems to have passed and the wait would never end. So count
            // the real time for which the thread was parked.
            if Moment::now() == began
                && let Some(patience) = &mut self.schedule.patience
            {
                patience.age_by(parked.elapsed());
            }
        } else if let Next::Backoff { since, until } = self.schedule.next {
            thread::sleep(until.since(Moment::now()));
            report::backed_off(self.breaker.borrow(), since);
        }
        self.schedule.next = Next::Start;
    }

    /// Tells the queue how an attempt that it let in has ended.
    #[cold]
    pub(super) fn end_turn(&mut self, grade: Grade) {
        let Some(turn) = self.schedule.patience.as_mut().and_then(|it| it.turn.take()) else {
            return;
        };
        let now = Moment::now();
        self.breaker.borrow().update(now, |it| it.end_turn(turn, grade, now));
    }

    /// The call is being dropped.
    #[cold]
    pub(super) fn stop_waiting(&mut self) {
        self.end_turn(Grade::Left);
        if let Some(stay) = self.schedule.stay() {
            let now = Moment::now();
            self.breaker.borrow().update(now, |it| it.leave(stay.place, stay.since, now));
            report::left_the_queue(self.breaker.borrow(), stay);
        } else if let Next::Backoff { since, .. } = self.schedule.next {
            report::backed_off(self.breaker.borrow(), since);
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pin_project! {
    /// The future of [`Call::start`].
    pub struct Start<'a, B>
    where
        B: Owner,
    {
        call: &'a mut Call<B>,
        #[pin]
        timer: Timer,
    }
}

impl<B: Owner> Future for Start<'_, B> {
    type Output = bool;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let this = self.project();
        this.call.poll_start(this.timer, cx)
    }
}
