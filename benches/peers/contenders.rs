//! Each breaker, set as near to a window of 100 calls at 50% as it allows, with an hour's wait.

use std::time::Duration;

use circuit_benches::Contender;
use circuit_runtime::circuit_breaker;

use crate::workload::{Answer, Case, Fault, Request, dependency, prepare, run};

pub const WAIT: Duration = Duration::from_secs(3_600);
pub const WINDOW: Duration = Duration::from_secs(10);

/// `None` where the breaker has nothing for that case.
pub type Entrant = fn(Case) -> Option<Contender>;

pub const PEERS: [(&str, Entrant); 5] = [
    ("failsafe", failsafe),
    ("recloser", recloser),
    ("seatbelt", seatbelt),
    ("circuitbreaker-rs", circuitbreaker_rs),
    ("tower-resilience", tower_resilience),
];

fn contender(case: Case, call: impl AsyncFn(Request) -> Answer + Sync + 'static) -> Contender {
    prepare(case, &call);
    Box::new(move |_, calls| run(case, calls, &call))
}

pub fn bare(case: Case) -> Contender {
    contender(if case == Case::Open { Case::Healthy } else { case }, dependency)
}

pub fn circuit(case: Case) -> Contender {
    #[circuit_breaker(name = "by-calls", window = 100, failure_rate = 50, open_for = WAIT)]
    async fn by_calls(request: Request) -> Answer {
        dependency(request).await
    }

    #[circuit_breaker(name = "by-time", window = WINDOW, failure_rate = 50, open_for = WAIT)]
    async fn by_time(request: Request) -> Answer {
        dependency(request).await
    }

    circuit_runtime::breakers().iter().for_each(circuit_runtime::Breaker::reset);
    if case == Case::TimeWindow { contender(case, by_time) } else { contender(case, by_calls) }
}

/// Its rate is an average over time; it has no count window.
fn failsafe(case: Case) -> Option<Contender> {
    use failsafe::futures::CircuitBreaker;
    use failsafe::{Config, Error, backoff, failure_policy};

    // It judges nothing until one window has passed, so the open case is given a run of failures.
    let by_rate =
        failure_policy::success_rate_over_time_window(0.5, 20, WINDOW, backoff::constant(WAIT));
    let by_run = failure_policy::consecutive_failures(50, backoff::constant(WAIT));
    let fault = |error: Error<Fault>| match error {
        Error::Inner(fault) => fault,
        Error::Rejected => Fault::Refused,
    };
    Some(if case == Case::Open {
        let breaker = Config::new().failure_policy(by_run).build();
        contender(case, async move |request| breaker.call(dependency(request)).await.map_err(fault))
    } else {
        let breaker = Config::new().failure_policy(by_rate).build();
        contender(case, async move |request| breaker.call(dependency(request)).await.map_err(fault))
    })
}

fn recloser(case: Case) -> Option<Contender> {
    use recloser::{AsyncRecloser, Error, Recloser};

    let breaker = AsyncRecloser::from(
        Recloser::custom().error_rate(0.5).closed_len(100).open_wait(WAIT).build(),
    );
    let call = async move |request| {
        breaker.call(dependency(request)).await.map_err(|error| match error {
            Error::Inner(fault) => fault,
            Error::Rejected => Fault::Refused,
        })
    };
    (case != Case::TimeWindow).then(|| contender(case, call))
}

/// It has a time window only.
fn seatbelt(case: Case) -> Option<Contender> {
    use layered::{Execute, Service, Stack};
    use seatbelt::{RecoveryInfo, ResilienceContext, breaker::Breaker};

    let context = ResilienceContext::new(tick::Clock::new_tokio());
    let layer =
        Breaker::layer("bench", &context)
            .recovery_with(|answer: &Answer, _| {
                if answer.is_ok() { RecoveryInfo::never() } else { RecoveryInfo::retry() }
            })
            .rejected_input_error(|_, _| Fault::Refused)
            .failure_threshold(0.5)
            .min_throughput(20)
            .sampling_duration(WINDOW)
            .break_duration(WAIT);
    let service = (layer, Execute::new(dependency)).into_service();
    Some(contender(case, async move |request| service.execute(request).await))
}

/// Its default policy takes the rate over all calls so far, with no window.
fn circuitbreaker_rs(case: Case) -> Option<Contender> {
    use circuitbreaker_rs::{BreakerError, CircuitBreaker, DefaultPolicy};

    let breaker = CircuitBreaker::<DefaultPolicy, Fault>::builder()
        .failure_threshold(0.5)
        .min_throughput(20)
        .consecutive_failures(50)
        .cooldown(WAIT)
        .build();
    let call = async move |request| {
        breaker.call_async(|| dependency(request)).await.map_err(|error| match error {
            BreakerError::Operation(fault) => fault,
            _ => Fault::Refused,
        })
    };
    (case != Case::TimeWindow).then(|| contender(case, call))
}

fn tower_resilience(case: Case) -> Option<Contender> {
    use tower::{Layer, Service, ServiceExt};
    use tower_resilience_circuitbreaker::{
        CircuitBreakerError, CircuitBreakerLayer, SlidingWindowType,
    };

    let builder = CircuitBreakerLayer::builder()
        .failure_rate_threshold(0.5)
        .sliding_window_size(100)
        .minimum_number_of_calls(20)
        .wait_duration_in_open(WAIT);
    let builder = match case {
        Case::TimeWindow => builder
            .sliding_window_type(SlidingWindowType::TimeBased)
            .sliding_window_duration(WINDOW),
        _ => builder,
    };
    let service = builder.build().expect("valid options").layer(tower::service_fn(dependency));
    let caller = move || {
        let mut service = service.clone();
        async move |request| {
            async { service.ready().await?.call(request).await }.await.map_err(
                |error| match error {
                    CircuitBreakerError::Inner(fault) => fault,
                    _ => Fault::Refused,
                },
            )
        }
    };
    prepare(case, caller());
    // While open, it sleeps for a millisecond whenever its lock is taken.
    let runtime = tokio::runtime::Handle::current();
    Some(Box::new(move |_, calls| {
        let _timers = runtime.enter();
        run(case, calls, caller());
    }))
}
