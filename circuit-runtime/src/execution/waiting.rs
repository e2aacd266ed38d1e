//! Waits until a call's attempt is admitted or refused, in a task or by blocking the thread.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::Instant;

use pin_project_lite::pin_project;
use tokio::task::coop;

use super::admission::Queued;
use super::call::{Call, Owner};
use super::schedule::Next;
use crate::base::time::Moment;
use crate::base::timer::Timer;
use crate::dependency::Breaker;
use crate::policies::queue::WaiterId;

impl<B: Owner> Call<B> {
    /// Waits for any pause or queue, and says whether an attempt has been admitted.
    #[inline(always)]
    pub fn start(&mut self) -> Start<'_, B> {
        Start { call: self, timer: Timer::Stopped }
    }

    #[inline(always)]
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

    /// A loop of refused calls would otherwise never let its thread run anything else. It yields
    /// only once and wakes itself, so an executor that blocks inside a tokio task is not left waiting.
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
        match self.schedule.next {
            Next::Pause(until) => ready!(timer.poll_until(until, cx)),
            Next::Queue(queued) => {
                if self.breaker.borrow().poll_turn(queued.id, cx.waker().clone()).is_pending() {
                    ready!(timer.as_mut().poll_until(queued.until, cx));
                }
                timer.stop();
            }
            _ => {}
        }
        self.schedule.end_wait();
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
        let began = Moment::now();
        let unpark = || Waker::from(Arc::new(Unpark(thread::current())));
        match self.schedule.next {
            Next::Pause(until) => thread::sleep(until.since(began)),
            Next::Queue(queued)
                if self.breaker.borrow().poll_turn(queued.id, unpark()).is_pending() =>
            {
                let (time, parked) = (queued.until.since(began), Instant::now());
                thread::park_timeout(time);
                // A test's paused clock would never come to the end of the wait.
                if parked.elapsed() >= time && Moment::now() == began {
                    self.schedule.next = Next::Queue(Queued { gives_up: began, ..queued });
                }
            }
            _ => {}
        }
        self.schedule.end_wait();
    }
}

impl Breaker {
    /// Ready once a waiter should ask again. The waker that this one displaces is dropped after the lock.
    pub(super) fn poll_turn(&self, id: WaiterId, waker: Waker) -> Poll<()> {
        let mut waker = Some(waker);
        self.update(Moment::now(), |it| it.queue.poll(id, &mut waker))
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

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let this = self.project();
        this.call.poll_start(this.timer, cx)
    }
}
