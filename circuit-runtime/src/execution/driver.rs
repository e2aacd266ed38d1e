//! Takes a call through its steps, for every way of calling that holds its body as a value.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use pin_project_lite::pin_project;

use super::call::{Call, Owner};
use super::hedge::Race;
use super::predicates::Rules;
use super::verdict::{Keep, Verdict};
use crate::base::timer::Timer;
use crate::options::Stated;

/// Makes the body of each attempt, once that has been admitted.
pub(crate) trait Bodies<F> {
    fn next(&mut self) -> F;

    /// The call has to wait, and should hold nothing meanwhile that other calls need.
    fn idle(&mut self) {}
}

impl<F, M: FnMut() -> F> Bodies<F> for M {
    fn next(&mut self) -> F {
        self()
    }
}

pin_project! {
    /// Its output has the call, for the fallback or a stream to go on with.
    pub(crate) struct Driver<B, M, F, P, K>
    where
        B: Owner,
    {
        #[pin]
        body: Option<F>,
        #[pin]
        timer: Timer,
        // A hedged call keeps its bodies here instead.
        race: Option<Pin<Box<Race<B, F>>>>,
        call: Option<Call<B>>,
        bodies: Option<M>,
        rules: P,
        kept: K,
        blocks: bool,
    }

    impl<B, M, F, P, K> PinnedDrop for Driver<B, M, F, P, K>
    where
        B: Owner,
    {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            if let Some(call) = this.call {
                call.scope().drop_body(this.body);
                if let Some(race) = this.race {
                    race.as_mut().cancel(call);
                }
            }
        }
    }
}

impl<B: Owner, M, F, P, K> Driver<B, M, F, P, K> {
    pub(crate) fn new(call: Call<B>, bodies: M, rules: P, kept: K) -> Self {
        let (call, bodies) = (Some(call), Some(bodies));
        let (body, timer, race) = (None, Timer::Stopped, None);
        Self { body, timer, race, call, bodies, rules, kept, blocks: false }
    }

    /// Hedges as `stated` says, for bodies that are safe to run twice at once.
    #[inline]
    pub(crate) fn hedge(mut self, stated: Option<&Stated>) -> Self {
        self.race = self.call.as_ref().zip(stated).map(|(call, it)| Box::pin(Race::new(call, it)));
        self
    }

    /// For bodies that do their work as they are made. Waits block the thread.
    pub(crate) fn block(mut self) -> <Self as Future>::Output
    where
        Self: Future,
    {
        self.blocks = true;
        at_once(self)
    }
}

#[inline]
fn at_once<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking call never yields"),
    }
}

impl<B, M, F, P, K, T, E> Future for Driver<B, M, F, P, K>
where
    B: Owner,
    M: Bodies<F>,
    F: Future<Output = Result<T, E>>,
    P: Rules<T, E>,
    K: Keep<T, E>,
{
    type Output = (Call<B>, Verdict<T, E>);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        // The call is moved into a local while it runs, so that a panic drops it and ends its attempt at once.
        let (Some(mut call), Some(bodies)) = (this.call.take(), this.bodies.as_mut()) else {
            panic!("a guarded call was polled after it ended");
        };
        let mut steps = || loop {
            if call.attempt.is_none() {
                let is_admitted = match this.blocks {
                    true => call.start_blocking(),
                    false => {
                        let Poll::Ready(is_admitted) = call.poll_start(this.timer.as_mut(), cx)
                        else {
                            bodies.idle();
                            return Poll::Pending;
                        };
                        is_admitted
                    }
                };
                if !is_admitted {
                    return Poll::Ready(call.refused(this.kept));
                }
                // Drop the previous attempt's failure now, since it may hold something that the retry needs.
                this.kept.replace(None);
            }
            #[cfg(feature = "inject")]
            let struck = match this.race.as_ref().map_or(this.body.is_none(), |it| it.needs_body())
                && !*this.blocks
            {
                true => ready!(call.poll_fault_first(this.race.is_some(), this.timer.as_mut(), cx)),
                false => None,
            };
            #[cfg(not(feature = "inject"))]
            let struck = None;
            let ran = if let Some(fault) = struck {
                Err(fault)
            } else if let Some(race) = this.race {
                if race.needs_body() {
                    let body = call.inside(|| bodies.next());
                    race.as_mut().fill(&call, body);
                }
                let Some(ran) = ready!(race.as_mut().poll(&mut call, cx)) else { continue };
                ran
            } else if *this.blocks {
                call.run_blocking(|| at_once(bodies.next()))
            } else {
                if this.body.is_none() {
                    this.body.set(Some(call.inside(|| bodies.next())));
                }
                let mut scope = call.scope();
                let body = this.body.as_mut().as_pin_mut().expect("it has just been made");
                let ran = ready!(scope.poll(body, this.timer.as_mut(), cx));
                scope.drop_body(this.body.as_mut());
                this.timer.as_mut().stop();
                ran
            };
            let (rules, given) = (&*this.rules, this.rules.predicates());
            let verdict = call.judge(
                ran,
                |it| given.is_some_and(|given| given.ignores(it)),
                |it| Some(given?.failure_if.as_ref()?(it)),
                |it| given?.retry_after.as_ref()?(it),
                |it| rules.hint(it),
                rules.describer(),
            );
            let verdict = match this.race {
                Some(race) => race.as_mut().settle(&mut call, verdict),
                None => Some(verdict),
            };
            let Some(verdict) = verdict else { continue };
            let retry_if = |why: &_| match rules.may_be_retried() {
                true => Some(given?.retry_if.as_ref()?(why)),
                false => Some(false),
            };
            if let Some(verdict) = call.settle(verdict, this.kept, retry_if) {
                return Poll::Ready(verdict);
            }
        };
        let Poll::Ready(verdict) = steps() else {
            *this.call = Some(call);
            return Poll::Pending;
        };
        // A tower service that was made ready gives back what it reserved when it is dropped.
        *this.bodies = None;
        Poll::Ready((call, verdict))
    }
}
