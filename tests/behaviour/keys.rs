//! One state for each key.

use std::fmt;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, CircuitErrorKind, Config, State, circuit_breaker, subscribe};
use circuit_tests::*;

#[circuit_breaker(name = "keys", key = host, consecutive_failures = 2, max_concurrent = 1)]
async fn get(host: &str, answer: Answer) -> Answer {
    pending_once().await;
    answer
}

fn remembered(breaker: &Breaker) -> Vec<String> {
    breaker.keys().iter().map(|key| key.key().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn only_the_failing_key_is_cut_off_and_errors_and_events_name_it() {
    let (_guard, breaker, mut events) = (isolate(), named("keys"), subscribe());
    for _ in 0..2 {
        assert_eq!(get("a\"b", Err(Fault::Down)).await, Err(Fault::Down));
    }
    let Err(Fault::Circuit(refusal)) = get("a\"b", Ok(())).await else { panic!("not refused") };
    assert_eq!(refusal.key(), Some("a\"b"));
    assert!(refusal.to_string().starts_with(r#"circuit breaker "keys" for "a\"b" is open"#));
    assert_eq!(events.try_recv().unwrap().key.as_deref(), Some("a\"b"));
    assert_eq!(get("other", Ok(())).await, Ok(()));
    assert_eq!(breaker.for_key("a\"b").state(), State::Open);
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
}

#[tokio::test]
async fn each_key_has_its_own_concurrency_limit() {
    let _guard = isolate();
    let _waiting = start(get("a", Ok(())));
    assert_eq!(kind(&get("a", Ok(())).await), Some(CircuitErrorKind::Full));
    assert_eq!(get("b", Ok(())).await, Ok(()));
}

#[test]
fn a_control_on_the_name_reaches_every_key_and_one_on_a_key_only_that() {
    let breaker = build(Config::builder());
    let states = || ["early", "late"].map(|key| breaker.for_key(key).state());
    trip(&breaker.for_key("early"));
    breaker.force_open();
    assert_eq!(states(), [State::ForcedOpen; 2]);
    breaker.reset();
    assert_eq!(states(), [State::Closed; 2]);
    breaker.for_key("late").bypass();
    assert_eq!((states(), breaker.state()), ([State::Closed, State::Bypassed], State::Closed));
}

#[test]
fn idle_closed_keys_go_first_and_then_the_longest_idle() {
    let breaker = build(literal().max_keys(3));
    trip(&breaker.for_key("open"));
    for key in ["a", "b", "a", "c"] {
        succeed(&breaker.for_key(key), 1);
    }
    assert_eq!(remembered(&breaker), ["a", "c", "open"]);

    for key in ["c", "a", "d"] {
        trip(&breaker.for_key(key));
    }
    assert_eq!(remembered(&breaker), ["a", "c", "d"]);

    breaker.for_key("d").reset();
    succeed(&breaker.for_key("e"), 1);
    assert_eq!(remembered(&breaker), ["a", "c", "e"]);
}

#[tokio::test(start_paused = true)]
async fn calls_through_the_attribute_keep_their_key_even_while_the_clock_is_paused() {
    #[circuit_breaker(name = "three keys", key = host, max_keys = 3)]
    async fn ask(host: char) -> Answer {
        Ok(())
    }

    for (hosts, kept) in [("abcbad", ["a", "b", "d"]), ("abcbcd", ["b", "c", "d"])] {
        let _guard = isolate();
        for host in hosts.chars() {
            ask(host).await.unwrap();
        }
        assert_eq!(remembered(&named("three keys")), kept);
    }
}

#[test]
fn a_key_in_use_is_kept_and_no_call_fails_for_the_cap() {
    let breaker = build(Config::builder().max_keys(2).max_concurrent(1));
    let held: Vec<_> = (0..200).map(|key| breaker.for_key(key).try_acquire().unwrap()).collect();
    assert!((0..200).all(|key| breaker.for_key(key).try_acquire().is_err()));
    drop(held);
    succeed(&breaker.for_key("next"), 1);
    assert_eq!(breaker.keys().len(), 2);
}

#[test]
fn long_keys_are_shortened_and_stay_distinct() {
    struct InPieces<'a>(&'a str);
    impl fmt::Display for InPieces<'_> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.chars().try_for_each(|letter| write!(f, "{letter}"))
        }
    }

    let breaker = build(Config::builder());
    let [first, second] = ["1", "2"].map(|end| format!("x{}{end}", "é€".repeat(2_000)));
    trip(&breaker.for_key(&first));
    let label = remembered(&breaker).remove(0);
    assert!(label.len() <= 256 && label.starts_with("xé€é€"), "{label}");
    assert_eq!(breaker.for_key(&second).state(), State::Closed);
    assert_eq!(breaker.for_key(InPieces(&first)).state(), State::Open);
    assert_eq!(breaker.for_key(&label).state(), State::Open);
    assert_eq!(breaker.for_key("k".repeat(256)).key().map(str::len), Some(256));
    // Replicas have to agree on this, or each would have the whole of a shared rate.
    let name = format!("{}…8edcf4047d2b48be8e7115ac88288ebc", "k".repeat(96));
    assert_eq!(breaker.for_key("k".repeat(257)).key(), Some(name.as_str()));
}

#[test]
fn threads_that_flood_and_trip_keys_keep_the_gauge_true() {
    let (breaker, exporter) = (
        build(Config::builder().max_keys(50).min_calls(1).open_for(secs(3_600))),
        Exporter::default(),
    );
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (breaker, exporter) = (&breaker, &exporter);
            scope.spawn(move || {
                let _listening = exporter.listen();
                for key in 0..2_000 {
                    let _ = breaker
                        .for_key(key % 300)
                        .call_blocking(|| if key % 97 == thread { Err(()) } else { Ok(()) });
                }
            });
        }
    });
    let keys = breaker.keys();
    let open = keys.iter().filter(|key| key.state() == State::Open).count();
    let expected = [format!("closed={}", keys.len() - open), format!("open={open}")];
    assert_eq!(exporter.page("test").non_zero("keys"), expected);
}

#[tokio::test(start_paused = true)]
async fn eviction_gives_no_key_its_rate_back() {
    // The last has more tenants than there is room to remember one by one.
    for (limit, tenants, is_exact) in
        [(1, 11, true), (3, 60, true), (300, 15, true), (2, 1_000, false)]
    {
        let breaker = circuit_tests::build(
            Config::builder().max_keys(10).rate_limit(limit, circuit_tests::secs(3_600)),
        );
        for _hour in 0..2 {
            let mut admitted = vec![0; tenants];
            for tenant in (0..limit + 2).flat_map(|_| 0..tenants) {
                admitted[tenant] += breaker.for_key(tenant).try_acquire().map_or(0, |it| {
                    it.success();
                    1
                });
            }
            assert!(
                admitted.iter().all(|&it| it == limit || !is_exact && it < limit),
                "{admitted:?}"
            );
            assert!(admitted[0] > 0 && breaker.keys().len() == 10);
            tokio::time::advance(circuit_tests::secs(3_600)).await;
        }
    }
}

#[test]
fn keys_that_were_in_use_beyond_the_cap_go_as_their_calls_end() {
    for seed in 0..3 {
        let breaker = circuit_tests::build(Config::builder().max_keys(100));
        let mut calls: Vec<_> =
            (0..1_000).map(|it| breaker.for_key(it).try_acquire().unwrap()).collect();
        match seed {
            0 => {}
            1 => calls.reverse(),
            _ => fastrand::Rng::with_seed(seed).shuffle(&mut calls),
        }
        calls.drain(..500).for_each(|it| it.success());
        assert!(breaker.keys().len() <= 600);
        calls.into_iter().for_each(|it| it.success());
        assert_eq!(breaker.keys().len(), 100);
    }
}

#[test]
fn a_burst_of_keys_in_use_evicts_no_open_key() {
    let breaker = circuit_tests::build(circuit_tests::classic().max_keys(100));
    (0..10).for_each(|it| _ = circuit_tests::trip(&breaker.for_key(-1 - it)));
    drop((0..1_000).map(|it| breaker.for_key(it)).collect::<Vec<_>>());
    assert_eq!(breaker.keys().iter().filter(|it| it.state() == State::Open).count(), 10);
}
