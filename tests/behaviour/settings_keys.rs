//! Settings for single keys, and controls that settings hold.

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, CircuitErrorKind, Config, Settings, State, configure, register};
use circuit_tests::*;
use serde_json::{Value, json};

fn hosts(section: Value) -> Breaker {
    let breaker = register("hosts", Config::default()).unwrap();
    configure(settings(json!({ "breakers": { "hosts": section } }))).unwrap();
    breaker
}

fn admitted(breaker: &Breaker, calls: usize) -> usize {
    (0..calls).filter_map(|_| breaker.try_acquire().ok()).collect::<Vec<_>>().len()
}

fn flood(breaker: &Breaker) {
    (0..50).for_each(|key| fail(&breaker.for_key(key), 2));
}

#[test]
fn one_key_takes_options_of_its_own_until_they_are_removed() {
    let _guard = isolate();
    let breaker = hosts(json!({ "max_concurrent": 2, "keys": { "Big": { "max_concurrent": 5 } } }));
    assert_eq!(["Big", "big"].map(|key| admitted(&breaker.for_key(key), 9)), [5, 2]);
    hosts(json!({ "max_concurrent": 2 }));
    assert_eq!(admitted(&breaker.for_key("Big"), 9), 2);
}

#[test]
fn an_option_that_spans_keys_cannot_be_set_for_one() {
    let section = json!({ "breakers": { "hosts": { "keys": { "a": { "max_keys": 5 } } } } });
    let error = serde_json::from_value::<Settings>(section).unwrap_err().to_string();
    assert!(error.contains("keys.a.max_keys: this option cannot differ between keys"), "{error}");
}

#[test]
fn a_control_in_the_settings_holds_until_its_line_is_removed() {
    let _guard = isolate();
    let states = |it: Breaker| [it.state(), it.for_key("a").state(), it.for_key("b").state()];
    let both = json!({ "control": "observe_only", "keys": { "a": { "control": "forced_open" } } });
    assert_eq!(states(hosts(both)), [State::ObserveOnly, State::ForcedOpen, State::ObserveOnly]);
    let one = json!({ "keys": { "a": { "control": "bypassed" } } });
    assert_eq!(states(hosts(one)), [State::Closed, State::Bypassed, State::Closed]);
    assert_eq!(states(hosts(json!({}))), [State::Closed; 3]);
}

#[test]
fn a_reload_does_not_undo_what_a_person_has_done() {
    let _guard = isolate();
    hosts(json!({ "window": 50 })).force_open();
    assert_eq!(hosts(json!({ "window": 60 })).state(), State::ForcedOpen);
}

#[test]
fn a_key_under_a_control_outlasts_a_flood_of_failing_keys() {
    let _guard = isolate();
    let keys = json!({ "filed": { "control": "forced_open" } });
    let breaker = hosts(json!({ "max_keys": 4, "consecutive_failures": 2, "keys": keys }));
    breaker.for_key("pressed").force_open();
    flood(&breaker);
    assert_eq!(["filed", "pressed"].map(|it| breaker.for_key(it).state()), [State::ForcedOpen; 2]);
    assert!(breaker.keys().len() <= 6);
}

#[test]
fn the_keys_under_a_control_are_limited() {
    let (_guard, breaker) = (isolate(), build(Config::builder()));
    (0..10_000).for_each(|key| breaker.for_key(key).force_open());
    breaker.for_key("more").force_open();
    assert_eq!(breaker.for_key("more").state(), State::Closed);
    breaker.for_key(0).reset();
    breaker.for_key("more").force_open();
    assert_eq!(breaker.for_key("more").state(), State::ForcedOpen);
}

#[tokio::test(start_paused = true)]
async fn a_dead_host_opens_in_a_table_full_of_keys_that_tripped_long_ago() {
    for (max_keys, idle) in [(2, secs(3_600)), (4, secs(0)), (20, secs(0))] {
        let _guard = isolate();
        let breaker = hosts(json!({ "max_keys": max_keys, "consecutive_failures": 2 }));
        flood(&breaker);
        tokio::time::advance(idle).await;
        for _ in 0..2 {
            fail(&breaker.for_key("dead"), 1);
            succeed(&breaker.for_key("healthy"), 1);
        }
        assert_eq!(breaker.for_key("dead").state(), State::Open, "with {max_keys} keys");
    }
}

#[test]
fn the_total_limit_spans_all_keys() {
    let _guard = isolate();
    let breaker = hosts(json!({ "max_concurrent": 2, "max_concurrent_total": 5 }));
    let permits: Vec<_> =
        (0..20).filter_map(|key| breaker.for_key(key).try_acquire().ok()).collect();
    assert_eq!(permits.len(), 5);
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    drop(permits);
    assert_eq!(admitted(&breaker.for_key(0), 9), 2);
}

#[test]
fn a_whole_runtime_can_be_isolated() {
    let (guard, mut builder) = (isolate(), tokio::runtime::Builder::new_multi_thread());
    let runtime = guard.extend_to(&mut builder).build().unwrap();
    hosts(json!({ "control": "forced_open" }));
    let state = || named("hosts").state();
    let tasks = [runtime.spawn(async move { state() }), runtime.spawn_blocking(state)];
    assert_eq!(tasks.map(|task| runtime.block_on(task).unwrap()), [State::ForcedOpen; 2]);
}
