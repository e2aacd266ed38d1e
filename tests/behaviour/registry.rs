//! Listing, merging and isolation. Conflicts between attributes have a binary of their own.

use std::sync::Barrier;

use circuit_runtime::testing::isolate;
use circuit_runtime::{
    Breaker, Config, Origin, State, breaker, breakers, circuit_breaker, register,
};
use circuit_tests::*;

#[circuit_breaker(name = "merged")]
fn only_names_it() -> Answer {
    Err(Fault::Down)
}

const STATED_AT: u32 = line!() + 1;
#[circuit_breaker(name = "merged", consecutive_failures = 2, open_for = "5s")]
fn states_it() -> Answer {
    Ok(())
}

#[test]
fn breakers_are_listed_by_name_before_any_call_and_from_any_crate() {
    let _guard = isolate();
    let _unlisted = Breaker::new("unlisted", Config::default());
    let names: Vec<String> = breakers().iter().map(|it| it.name().to_owned()).collect();
    assert!(names.is_sorted() && names.contains(&"merged".to_owned()));
    assert_eq!(named(circuit_edition_2021::NAME).config().failure_rate(), 35.0);
    assert!(breaker("unlisted").is_none());
    assert_eq!(circuit_runtime::init(), Ok(()));
}

#[test]
fn options_under_one_name_are_merged_whatever_is_called_first() {
    let _guard = isolate();
    assert_eq!([only_names_it(), only_names_it()], [Err(Fault::Down), Err(Fault::Down)]);
    assert!(kind(&states_it()).is_some());
    assert_eq!(named("merged").locations().len(), 2);
}

#[test]
fn register_merges_into_a_running_breaker_and_can_be_repeated() {
    let _guard = isolate();
    assert_eq!(only_names_it(), Err(Fault::Down));
    let config = Config::builder().open_for(secs(5)).failure_rate(10.0).build().unwrap();
    for _ in 0..3 {
        let merged = register("merged", config.clone()).unwrap();
        assert_eq!((merged.config().failure_rate(), counts(&merged)), (10.0, (1, 1, 0)));
    }
    assert_eq!(named("merged").locations().len(), 3);
}

#[test]
fn a_conflicting_register_names_both_places_and_changes_nothing() {
    let _guard = isolate();
    let config = Config::builder().open_for(secs(6)).min_calls(1).build().unwrap();
    let (error, here) = (register("merged", config).unwrap_err().to_string(), line!());
    let file = file!();
    assert!(
        error.contains(&format!("5s at {file}:{STATED_AT} but 6s at {file}:{here}")),
        "{error}"
    );
    assert_eq!(named("merged").config().min_calls(), 20);
    assert!(register(" ", Config::default()).is_err() && breaker(" ").is_none());
}

#[test]
fn each_option_says_where_it_came_from() {
    let _guard = isolate();
    let options = named("merged").options();
    let find = |name: &str| options.iter().find(|option| option.name == name).unwrap();
    assert_eq!((&*find("window").value, &find("window").origin), ("100", &Origin::BuiltIn));
    assert!(matches!(find("open_for").origin, Origin::Code(at) if at.line() == STATED_AT));
}

#[test]
fn parallel_isolated_tests_do_not_see_each_other() {
    let barrier = Barrier::new(2);
    let test = |trips: bool| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let (_guard, events) = (isolate(), circuit_runtime::subscribe());
            barrier.wait();
            (0..2).filter(|_| trips).for_each(|_| drop(only_names_it()));
            barrier.wait();
            (named("merged").state(), events.len())
        })
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| test(true));
        assert_eq!(test(false), (State::Closed, 0));
        assert_eq!(other.join().unwrap(), (State::Open, 1));
    });
}

#[test]
fn isolation_nests_and_ends_with_its_guard() {
    let _outer = isolate();
    named("merged").force_open();
    let inner = isolate();
    assert_eq!(states_it(), Ok(()));
    drop(inner);
    assert!(kind(&states_it()).is_some());
}
