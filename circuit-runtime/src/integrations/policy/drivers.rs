//! Drives a call whose body is a closure.

use std::pin::pin;

use crate::dependency::Breaker;
use crate::execution::{Call, Keep, Kept, Step, Verdict};
use crate::integrations::predicates::Predicates;

pub(in crate::integrations) async fn drive<T, E, F: IntoFuture<Output = Result<T, E>>>(
    call: &mut Call<&Breaker>,
    ask: &impl Predicates<T, E>,
    mut kept: impl Keep<T, E>,
    mut body: impl FnMut() -> F,
) -> Verdict<T, E> {
    loop {
        match call.step() {
            Step::Wait => call.wait().await,
            Step::Refused => return call.refused(&mut kept),
            Step::Run => {
                kept.replace(None);
                let future = call.inside(|| body().into_future());
                let ran = call.scope().run(pin!(future)).await;
                if let Some(verdict) = ask.conclude(call, &mut kept, ran) {
                    return verdict;
                }
            }
        }
    }
}

pub(super) fn drive_blocking<T, E>(
    call: &mut Call<&Breaker>,
    ask: &impl Predicates<T, E>,
    mut body: impl FnMut() -> Result<T, E>,
) -> Verdict<T, E> {
    let mut kept = Kept::default();
    loop {
        match call.step() {
            Step::Wait => call.wait_blocking(),
            Step::Refused => return call.refused(&mut kept),
            Step::Run => {
                kept.replace(None);
                let ran = call.run_blocking(&mut body);
                if let Some(verdict) = ask.conclude(call, &mut kept, ran) {
                    return verdict;
                }
            }
        }
    }
}

/// Hands out a body that can be run only once, for a call without retries.
pub(super) fn once<F>(body: F) -> impl FnMut() -> F {
    let mut body = Some(body);
    move || body.take().expect("a call without retries makes one attempt")
}
