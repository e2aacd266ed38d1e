//! How a refusal takes the function's own error type.

use std::error::Error;
use std::future::Future;
use std::io;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitError, CircuitErrorKind, circuit_breaker};
use circuit_tests::{finish, named};

/// The refusal of a function with this error type and these options.
macro_rules! refusal {
    ($error:ty $(, $($option:tt)*)?) => {{
        #[circuit_breaker(name = "errors", $($($option)*)?)]
        async fn call() -> Result<(), $error> {
            std::future::ready(Ok(())).await
        }

        let _guard = isolate();
        named("errors").force_open();
        finish(call()).unwrap_err()
    }};
}

#[derive(Debug)]
enum Way {
    Direct(CircuitError),
    Io,
    Stated(CircuitError),
}

impl From<CircuitError> for Way {
    fn from(error: CircuitError) -> Self {
        Self::Direct(error)
    }
}

impl From<io::Error> for Way {
    fn from(_: io::Error) -> Self {
        Self::Io
    }
}

#[test]
fn into_error_comes_before_from_circuit_error_and_that_before_from_io_error() {
    assert!(matches!(refusal!(Way, into_error = Way::Stated), Way::Stated(it) if it.is_refusal()));
    assert!(matches!(refusal!(Way), Way::Direct(it) if it.is_refusal()));
    assert_eq!(refusal!(usize, into_error = |error| error.name().len()), 6);
}

/// `transparent` hides the `io::Error` from whoever looks through the sources.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct OnlyIo(#[from] io::Error);

#[test]
fn a_refusal_is_found_inside_an_error_that_converts_only_from_io_error() {
    let error = refusal!(OnlyIo);
    assert_eq!(error.0.kind(), io::ErrorKind::ConnectionRefused);
    assert_eq!(error.to_string(), "circuit breaker \"errors\" is open");
    for error in [&error as &dyn Error, &error.0] {
        assert_eq!(CircuitError::find(error).map(CircuitError::kind), Some(CircuitErrorKind::Open));
    }
}

#[test]
fn a_string_gets_the_text() {
    assert_eq!(refusal!(String), "circuit breaker \"errors\" is open");
}

#[test]
fn into_error_can_use_a_parameter_and_leaves_the_bodys_errors_alone() {
    #[circuit_breaker(name = "errors", into_error = |_| format!("no {item} now"))]
    fn order(item: &str) -> Result<(), String> {
        Err(format!("no {item} ever"))
    }

    let _guard = isolate();
    assert_eq!(order("tea").unwrap_err(), "no tea ever");
    named("errors").force_open();
    assert_eq!(order("tea").unwrap_err(), "no tea now");
}

#[test]
fn the_error_type_is_found_behind_an_alias_of_a_future() {
    type Later<'a> = std::pin::Pin<Box<dyn Future<Output = Result<(), String>> + 'a>>;

    #[circuit_breaker(name = "errors", retries = 1)]
    fn clear(text: &mut String) -> Later<'_> {
        Box::pin(async move {
            text.clear();
            Ok(())
        })
    }

    let _guard = isolate();
    named("errors").force_open();
    assert!(finish(clear(&mut String::new())).unwrap_err().ends_with("is open"));
}
