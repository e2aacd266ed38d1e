//! Options that are expressions, or that use `Self`.

use std::cell::Cell;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, circuit_breaker};
use circuit_tests::{Answer, Fault, counts, kind, ms, named, timed};

#[circuit_breaker(name = "expressions", timeout = timeout, deadline = deadline)]
async fn hang(timeout: Option<Duration>, (deadline, _): &(Duration, u8)) -> Answer {
    std::future::pending().await
}

#[tokio::test(start_paused = true)]
async fn each_call_has_the_time_limits_that_its_arguments_give() {
    use CircuitErrorKind::{DeadlineExceeded, TimedOut};

    let _guard = isolate();
    for (timeout, expected) in [
        (Some(30), (TimedOut, 30)),
        (Some(70), (TimedOut, 70)),
        (Some(500), (DeadlineExceeded, 100)),
        (None, (DeadlineExceeded, 100)),
    ] {
        let (answer, took) = timed(hang(timeout.map(ms), &(ms(100), 0))).await;
        assert_eq!((kind(&answer), took), (Some(expected.0), ms(expected.1)));
    }
    let before = counts(&named("expressions"));
    assert_eq!(kind(&hang(Some(ms(0)), &(ms(100), 0)).await), Some(DeadlineExceeded));
    assert_eq!(counts(&named("expressions")), before, "no time is not the dependency's fault");
}

#[test]
fn retries_is_evaluated_once_for_each_call() {
    #[circuit_breaker(name = "expressions", retries = wanted.replace(9), backoff = "0s")]
    fn fail(wanted: &Cell<i32>, attempts: &mut u32) -> Answer {
        *attempts += 1;
        Err(Fault::Down)
    }

    let _guard = isolate();
    for (wanted, expected) in [(2, 3), (0, 1), (-1, 1)] {
        let mut attempts = 0;
        assert_eq!(
            (fail(&Cell::new(wanted), &mut attempts), attempts),
            (Err(Fault::Down), expected)
        );
    }
}

trait Provider {
    const NAME: &str;
    const LIMIT: u32;

    #[circuit_breaker(name = Self::NAME, max_concurrent = Self::LIMIT)]
    fn ask(&self) -> Answer {
        Err(Fault::Down)
    }
}

impl Provider for u8 {
    const NAME: &str = "small";
    const LIMIT: u32 = 1;
}

impl Provider for u64 {
    const NAME: &str = "large";
    const LIMIT: u32 = 8;
}

struct Client;

impl Client {
    const WAIT: &str = "40ms";

    #[circuit_breaker(name = "own-constant", timeout = Self::WAIT)]
    async fn hang(&self) -> Answer {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_constant_of_self_is_a_value_and_each_type_has_its_own() {
    let _guard = isolate();
    assert_eq!([1_u8.ask(), 1_u64.ask(), 2_u64.ask()], [const { Err(Fault::Down) }; 3]);
    let found =
        ["small", "large"].map(named).map(|it| (it.config().max_concurrent(), counts(&it).0));
    assert_eq!(found, [(Some(1), 1), (Some(8), 2)]);

    let listed = named("own-constant");
    assert_eq!((timed(Client.hang()).await.1, listed.locations().len()), (ms(40), 1));
}
