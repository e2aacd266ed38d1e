//! The user's names and the expansion's names stay apart.

use std::time::Duration;

use circuit_runtime::Window;
use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use circuit_tests::{Answer, Fault, finish, named, pending_once};

macro_rules! guarded {
    ($function:ident, $name:expr, $fallback:expr, $argument:ident: $type:ty, $body:block) => {
        #[circuit_breaker(name = $name, retries = 1, backoff = "0s", fallback = $fallback)]
        fn $function($argument: $type, extra: u32) -> Answer<u32> {
            assert_eq!(extra, 1);
            $body
        }
    };
}

macro_rules! whole_body {
    ($function:ident, $rate:literal, $body:block) => {
        #[circuit_breaker(name = "whole-body", failure_rate = $rate)]
        async fn $function() -> Answer<u32> $body
    };
}

guarded!(made, "hygiene", |_| Ok(*extra), extra: &mut u32, {
    *extra += 1;
    Err(Fault::Down)
});

whole_body!(made_whole, 25, {
    pending_once().await;
    Ok(9)
});

#[test]
fn a_function_made_by_macro_rules_is_guarded() {
    let _guard = isolate();
    assert_eq!(made(&mut 10, 1), Ok(12));
    assert_eq!(finish(made_whole()), Ok(9));
    assert_eq!(named("whole-body").snapshot().calls, 1);
}

mod hostile {
    #![no_implicit_prelude]
    #![allow(dead_code, non_snake_case)]

    mod core {}
    mod std {}
    mod circuit_runtime {}
    struct Result;
    fn Ok() {}
    fn Some() {}

    #[::circuit_runtime::circuit_breaker(name = "hygiene", retries = 1, timeout = "1s", key = why, fallback = sum)]
    pub(super) async fn locals(
        why: u32,
        breaker: u32,
        attempt: u32,
        __circuit_plan: u32,
    ) -> ::circuit_tests::Answer<u32> {
        ::std::assert_eq!(why + breaker + attempt, 6);
        ::circuit_tests::pending_once().await;
        ::core::result::Result::Err(::circuit_tests::Fault::Down)
    }

    async fn sum<W>(a: u32, b: u32, c: u32, d: u32, _why: W) -> ::circuit_tests::Answer<u32> {
        ::circuit_tests::pending_once().await;
        ::core::result::Result::Ok(a + b + c + d)
    }
}

#[tokio::test(start_paused = true)]
async fn names_like_ours_and_a_module_named_core_change_nothing() {
    let _guard = isolate();
    assert_eq!(hostile::locals(1, 2, 3, 4).await, Ok(10));
}

mod facade {
    pub(crate) use circuit_runtime as breakers;
}

#[test]
fn the_runtime_can_be_re_exported_and_values_can_be_constants() {
    const NAME: &str = "constants";
    const RATE: f32 = 12.5;
    const CALLS: usize = 7;
    const WAIT: Duration = Duration::from_secs(9);
    const SLOW: &str = "2s";

    #[circuit_breaker(
        crate = facade::breakers,
        name = NAME,
        failure_rate = RATE,
        window = WAIT,
        min_calls = CALLS * 2,
        half_open_calls = 2 * 2,
        open_for = Duration::from_millis(1500),
        slow_call = SLOW,
        abandoned_after = "off",
    )]
    fn by_time(number: u32) -> Answer<u32> {
        number.checked_add(1).ok_or(Fault::Down)
    }

    #[circuit_breaker(name = concat!("constants", "-2"), window = CALLS)]
    fn by_calls(number: u32) -> Answer<u32> {
        by_time(number)
    }

    let _guard = isolate();
    assert_eq!(by_calls(1), Ok(2));
    let config = named(NAME).config();
    assert!((config.failure_rate() - 12.5).abs() < f64::EPSILON);
    assert_eq!(config.window(), Window::Time(WAIT));
    assert_eq!((config.min_calls(), config.half_open_calls()), (14, 4));
    assert_eq!(config.open_for(), Duration::from_millis(1500));
    assert_eq!(config.slow_call(), Some(Duration::from_secs(2)));
    assert_eq!(config.abandoned_after(), None);
    assert_eq!(named("constants-2").config().window(), Window::Calls(7));
}

#[forbid(dead_code, unused_variables, unused_mut)]
mod strict {
    use super::{Answer, Fault, circuit_breaker};

    #[circuit_breaker(name = "strict", key = host, fallback = spare)]
    pub(super) fn get((host, mut port): (&str, u16)) -> Answer<u16> {
        port += 1;
        port.checked_sub(host.parse().map_err(|_| Fault::Down)?).ok_or(Fault::Down)
    }

    fn spare<W>((_, port): (&str, u16), _why: W) -> Answer<u16> {
        port.checked_add(1).ok_or(Fault::Down)
    }
}

#[test]
fn lints_may_be_forbidden() {
    let _guard = isolate();
    assert_eq!(strict::get(("host", 79)), Ok(80));
}
