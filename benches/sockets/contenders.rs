//! Each breaker with no option stated. All of them take every error for a failure.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use circuit_runtime::circuit_breaker;

use crate::server::{Request, send};
use crate::troubles::Trouble;

type Answer = io::Result<()>;

/// The call to the server, behind one breaker.
pub type Guarded =
    Arc<dyn Fn(Request) -> Pin<Box<dyn Future<Output = Answer> + Send>> + Send + Sync>;

/// Makes the breaker that will meet this trouble.
type Build = fn(Trouble) -> Guarded;

pub const CONTENDERS: [(&str, Build); 5] = [
    ("No breaker", |_| guarded(send)),
    ("circuit", circuit),
    ("failsafe", failsafe),
    ("tower-resilience", tower_resilience),
    ("seatbelt", seatbelt),
];

fn guarded<F>(call: impl Fn(Request) -> F + Send + Sync + 'static) -> Guarded
where
    F: Future<Output = Answer> + Send + 'static,
{
    Arc::new(move |request| Box::pin(call(request)))
}

fn refusal() -> io::Error {
    io::Error::other("the breaker refused the call")
}

/// The attribute has one breaker for each name, so each trouble needs a function of its own.
fn circuit(trouble: Trouble) -> Guarded {
    macro_rules! named {
        ($name:literal) => {{
            #[circuit_breaker(name = $name)]
            async fn call(request: Request) -> Answer {
                send(request).await
            }
            guarded(call)
        }};
    }
    match trouble {
        Trouble::Blip => named!("blip"),
        Trouble::Hang => named!("hang"),
        Trouble::BadClient => named!("bad-client"),
        Trouble::Overload => named!("overload"),
        Trouble::Job => named!("job"),
    }
}

fn failsafe(_: Trouble) -> Guarded {
    use failsafe::futures::CircuitBreaker;
    use failsafe::{Config, Error};
    use futures_util::TryFutureExt;

    let breaker = Config::new().build();
    guarded(move |request| {
        breaker.call(send(request)).map_err(|error| match error {
            Error::Inner(error) => error,
            Error::Rejected => refusal(),
        })
    })
}

fn tower_resilience(_: Trouble) -> Guarded {
    use futures_util::TryFutureExt;
    use tower::{Layer, ServiceExt, service_fn};
    use tower_resilience_circuitbreaker::{CircuitBreakerError, CircuitBreakerLayer};

    let layer = CircuitBreakerLayer::builder().build().expect("valid defaults");
    // Clones of the service share its breaker.
    let service = layer.layer(service_fn(send));
    guarded(move |request| {
        service.clone().oneshot(request).map_err(|error| match error {
            CircuitBreakerError::Inner(error) => error,
            _ => refusal(),
        })
    })
}

/// It has no default for what a failure is, or for the error of a refusal.
fn seatbelt(_: Trouble) -> Guarded {
    use layered::{Execute, Service, Stack};
    use seatbelt::{RecoveryInfo, ResilienceContext, breaker::Breaker};

    let is_failure = |answer: &Answer| match answer {
        Ok(()) => RecoveryInfo::never(),
        Err(_) => RecoveryInfo::retry(),
    };
    let layer = Breaker::layer("sockets", &ResilienceContext::new(tick::Clock::new_tokio()))
        .recovery_with(move |answer, _| is_failure(answer))
        .rejected_input_error(|_, _| refusal());
    let service = Arc::new((layer, Execute::new(send)).into_service());
    guarded(move |request| {
        let service = Arc::clone(&service);
        async move { service.execute(request).await }
    })
}
