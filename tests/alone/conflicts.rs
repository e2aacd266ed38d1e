//! Attributes that disagree. They would make `init` fail for every other test in the binary.

use std::panic::catch_unwind;

use circuit_runtime::testing::isolate;
use circuit_runtime::{circuit_breaker, configure};
use circuit_tests::{Answer, Exporter, Log, named, settings};

const FIRST: u32 = line!() + 1;
#[circuit_breaker(name = "disputed", failure_rate = 30, open_for = "1m")]
fn first() -> Answer {
    Ok(())
}

const SECOND: u32 = line!() + 1;
#[circuit_breaker(name = "disputed", failure_rate = 60, open_for = "60s")]
fn second() -> Answer {
    Ok(())
}

#[circuit_breaker(name = "never-slow", slow_call_rate = 60)]
fn never_slow() -> Answer {
    Ok(())
}

#[circuit_breaker(name = "innocent")]
fn innocent() -> Answer {
    Ok(())
}

fn conflict() -> String {
    format!("failure_rate is 30 at {0}:{FIRST} but 60 at {0}:{SECOND}", file!())
}

#[test]
fn init_returns_every_conflict_with_both_locations() {
    let _guard = isolate();
    let error = circuit_runtime::init().unwrap_err();
    let [disputed, idle] = error.problems() else { panic!("{error}") };
    assert!(disputed.contains(&conflict()), "{disputed}");
    assert!(idle.contains("slow_call_rate does nothing without slow_call"), "{idle}");
}

#[test]
fn first_use_panics_in_a_debug_build_and_logs_in_a_release_build() {
    let (log, _capturing) = Log::capture(|| ());
    if cfg!(debug_assertions) {
        let panic = catch_unwind(second).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains(&conflict()));
        assert!(catch_unwind(never_slow).is_err());
    } else {
        assert_eq!([second(), second(), first()], [Ok(()), Ok(()), Ok(())]);
        assert!(log.lines()[0].starts_with("ERROR") && log.lines()[0].contains(&conflict()));
    }
    assert_eq!(named("disputed").config().failure_rate(), 30.0);
    assert_eq!(innocent(), Ok(()));
}

#[test]
fn a_conflict_in_the_code_does_not_block_settings() {
    let _guard = isolate();
    let breakers = serde_json::json!({ "disputed": { "failure_rate": 45 }, "never-slow": { "slow_call": "1s" } });
    configure(settings(serde_json::json!({ "breakers": breakers }))).unwrap();
    assert_eq!(named("disputed").config().failure_rate(), 45.0);
    assert_eq!(never_slow(), Ok(()));
}

#[test]
fn conflicts_show_in_a_metric_without_a_log_subscriber() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    let _listening = exporter.listen();
    let conflicts = |name: &str| {
        named(name).try_acquire().unwrap().success();
        exporter.page(name).value("option_conflicts")
    };
    assert_eq!(["disputed", "never-slow", "innocent"].map(conflicts), [1.0, 1.0, 0.0]);
    let breakers = serde_json::json!({ "never-slow": { "slow_call": "1s" } });
    configure(settings(serde_json::json!({ "breakers": breakers }))).unwrap();
    assert_eq!(exporter.page("never-slow").value("option_conflicts"), 0.0);
}
