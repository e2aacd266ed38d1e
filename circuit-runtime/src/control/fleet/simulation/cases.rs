//! The fleet's rules, one at a time.

use std::time::Duration;

use super::super::ledger::MEMORY;
use super::super::{Command, FleetError};
use super::store::Contents;
use super::{Process, counts, start, wait};
use crate::base::state::State::{Bypassed, Closed, ForcedOpen, ObserveOnly};
use crate::dependency::Breaker;

const BRIEF: Duration = Duration::from_secs(10);

fn trip(breaker: &Breaker) {
    std::iter::from_fn(|| breaker.try_acquire().ok()).for_each(|permit| permit.failure());
}

#[tokio::test(start_paused = true)]
async fn evicted_orders_are_restored_within_a_beat_and_by_a_replica_that_leaves() {
    let (server, [first, second]) = start().await;
    first.fleet.force_open("pay").await.unwrap();
    for _ in 0..3 {
        server.contents().orders.clear();
        wait(0.8).await;
        assert_eq!(Process::start(&server).await.state(None), ForcedOpen);
    }
    drop(first);
    server.contents().orders.clear();
    wait(2.9).await;
    assert_eq!(server.contents().orders.len(), 1, "although the replica that counted is dead");
    server.contents().orders.clear();
    second.fleet.clone().leave().await;
    assert_eq!(Process::start(&server).await.state(None), ForcedOpen);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_missed_a_reset_does_not_pass_the_control_on() {
    let (server, [informed, absent]) = start().await;
    for key in ["lifted", "kept"] {
        informed.fleet.control(Command::force_open("pay").key(key)).await.unwrap();
    }
    absent.cut(true);
    informed.fleet.control(Command::reset("pay").key("lifted")).await.unwrap();
    informed.cut(true);
    wait(30.0).await;
    *server.contents() = Contents::default();
    absent.cut(false);
    while server.contents().orders.is_empty() {
        wait(0.01).await;
    }
    informed.cut(false);
    let new = Process::start(&server).await;
    for _ in 0..200 {
        assert_eq!([&new, &informed].map(|it| it.state(Some("lifted"))), [Closed; 2]);
        wait(0.1).await;
    }
    assert_eq!([absent.state(Some("lifted")), new.state(Some("kept"))], [Closed, ForcedOpen]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_was_away_for_over_a_week_restores_nothing() {
    let (server, [first, absent]) = start().await;
    first.fleet.force_open("pay").await.unwrap();
    absent.cut(true);
    first.fleet.reset("pay").await.unwrap();
    tokio::time::advance(Duration::from_millis(MEMORY - 60_000)).await;
    wait(200.0).await;
    assert!(server.contents().orders.is_empty());
    absent.cut(false);
    wait(20.0).await;
    assert_eq!([first.state(None), absent.state(None)], [Closed; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_expiry_says_so_and_leaves_later_controls_standing() {
    let (_server, [local, keyed, other]) = start().await;
    other.fleet.control(Command::force_open("pay").expires_in(BRIEF)).await.unwrap();
    other.fleet.control(Command::force_open("pay").key("fleet")).await.unwrap();
    other.fleet.control(Command::bypass("pay").key("timed").expires_in(BRIEF)).await.unwrap();
    local.pay.force_open();
    keyed.pay.for_key("same").force_open();
    keyed.pay.for_key("timed").bypass();
    wait(12.0).await;
    assert_eq!([&local, &keyed, &other].map(|it| it.state(None)), [ForcedOpen, Closed, Closed]);
    let keys = ["same", "timed", "fleet", "new"].map(Some);
    assert_eq!(keys.map(|key| keyed.state(key)), [ForcedOpen, Bypassed, ForcedOpen, Closed]);
    assert_eq!(keys.map(|key| other.state(key)), [Closed, Closed, ForcedOpen, Closed]);
    for breaker in [other.pay.clone(), other.pay.for_key("timed")] {
        assert_eq!(breaker.snapshot().reason(), "its control expired");
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_waits_for_the_fleets_control_to_end() {
    let (_server, [only]) = start().await;
    only.fleet.control(Command::force_open("pay").expires_in(BRIEF)).await.unwrap();
    let text =
        "[breakers.pay]\ncontrol = 'observe_only'\n[breakers.pay.keys.a]\ncontrol = 'bypassed'";
    only.fleet.publish_settings(text).await.unwrap();
    let states = || [None, Some("a"), Some("b")].map(|key| only.state(key));
    assert_eq!(states(), [ForcedOpen; 3]);
    wait(12.0).await;
    assert_eq!(states(), [ObserveOnly, Bypassed, ObserveOnly]);
    let receipt = only.fleet.reset("pay").await.unwrap();
    assert!(receipt.applied == 0 && receipt.problems[0].problem.contains("`control` setting"));
    assert_eq!(states(), [ObserveOnly, Bypassed, ObserveOnly]);
}

#[tokio::test(start_paused = true)]
async fn a_receipt_says_what_each_replica_did() {
    let (_server, [first, full, _third]) = start().await;
    (0..10_000).for_each(|key| full.pay.for_key(key).bypass());
    let receipt = first.fleet.control(Command::force_open("pay").key("acme")).await.unwrap();
    assert_eq!(
        (counts(&receipt), &receipt.problems[0].replica),
        ([2, 0, 3], &full.fleet.view().replica)
    );
    assert!(receipt.problems[0].problem.starts_with("10000 keys are under a control"));

    assert_eq!(first.fleet.force_open("pay").await.unwrap().ended_keys, ["acme"]);
    assert!(matches!(first.fleet.receipt(receipt.order).await, Err(FleetError::Invalid(_))));
    let receipt = first.fleet.control(Command::reset("pay").key("acme")).await.unwrap();
    assert_eq!((counts(&receipt), receipt.problems.len()), ([0, 0, 3], 3));
    assert_eq!(
        receipt.problems[0].problem,
        "it stays forced open, as the whole breaker is: reset that"
    );
}

#[tokio::test(start_paused = true)]
async fn a_receipt_catches_up_with_a_restart_and_counts_those_who_are_reconnecting() {
    let (server, [first, second, third]) = start().await;
    drop(third);
    let third = Process::start(&server).await;
    let receipt = first.fleet.force_open("pay").await.unwrap();
    assert_eq!(counts(&receipt), [3, 1, 4]);
    wait(10.0).await;
    assert_eq!(counts(&second.fleet.receipt(receipt.order).await.unwrap()), [3, 0, 3]);

    [&first, &second, &third].into_iter().for_each(|it| it.cut(true));
    wait(60.0).await;
    *server.contents() = Contents::default();
    first.cut(false);
    assert_eq!(counts(&first.fleet.reset("pay").await.unwrap()), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn an_order_is_done_not_done_or_unconfirmed() {
    let (_server, [first, second]) = start().await;
    first.link.wire().loses_a_reply = true;
    assert_eq!(counts(&first.fleet.bypass("pay").await.unwrap()), [2, 0, 2]);

    first.link.wire().loses_a_reply = true;
    let cut_meanwhile = async {
        wait(1.0).await;
        first.cut(true);
    };
    let (result, ()) = tokio::join!(first.fleet.force_open("pay"), cut_meanwhile);
    assert!(matches!(result, Err(FleetError::Unconfirmed(_))), "{result:?}");
    assert!(matches!(first.fleet.reset("pay").await, Err(FleetError::Store(_))));
    first.cut(false);
    wait(10.0).await;
    assert_eq!([first.state(None), second.state(None)], [ForcedOpen; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_down_is_tried_less_and_less_often_at_random() {
    let (_server, [only]) = start().await;
    only.link.wire().connects.clear();
    only.cut(true);
    wait(120.0).await;
    let connects = only.link.wire().connects.clone();
    let waits: Vec<u128> = connects.windows(2).map(|it| (it[1] - it[0]).as_millis()).collect();
    assert!(
        waits[0] < 1_500 && waits[3..].iter().all(|it| (2_500..=5_010).contains(it)),
        "{waits:?}"
    );
    assert!(waits[3..].iter().max().unwrap() - waits[3..].iter().min().unwrap() > 500);
}

#[tokio::test(start_paused = true)]
async fn any_of_10_000_keys_in_trouble_is_found_from_another_replica() {
    let (server, [first, second, asker]) = start().await;
    let find = async |text| asker.fleet.find_keys(Some("pay"), text).await.unwrap();
    trip(&first.pay.for_key("Acme"));
    second.pay.for_key("Acme").bypass();
    wait(2.0).await;
    let found = find("acm").await;
    assert_eq!(found.keys[0].states, [("bypassed".to_owned(), 1), ("open".to_owned(), 1)].into());
    assert_eq!((found.keys[0].replicas.len(), found.is_complete), (2, true));
    assert_eq!(asker.fleet.view().breakers["pay"].keys, found.keys[0].states);

    (0..9_999).for_each(|key| trip(&first.pay.for_key(format_args!("tenant-{key}"))));
    wait(2.0).await;
    let found = find("tenant-987").await;
    assert_eq!((found.keys.len(), found.is_complete), (0, false));
    wait(3.0).await;
    let found = find("tenant-987").await;
    assert_eq!(
        (found.keys[0].key.as_str(), &found.keys[0].replicas[0].replica),
        ("tenant-987", &first.fleet.view().replica)
    );
    assert_eq!((found.keys.len(), found.is_complete), (11, true));
    let stored: usize = server.contents().status.values().map(Vec::len).sum();
    assert!(stored < 26_000, "{stored}");
    assert_eq!(asker.fleet.view().breakers["pay"].most_keys["open"], 10_000);
    for (text, is_complete) in [("nobody", true), ("tenant-98", false)] {
        find(text).await;
        wait(3.0).await;
        assert_eq!(find(text).await.is_complete, is_complete, "{text}");
    }
}

#[test]
fn a_replica_whose_runtime_has_gone_says_so_and_its_controls_expire() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let only = runtime.block_on(async {
        let only = Process::start(&super::Server::new()).await;
        only.fleet
            .control(Command::force_open("pay").expires_in(Duration::from_secs(4)))
            .await
            .unwrap();
        only
    });
    drop(runtime);
    let view = only.fleet.view();
    assert!(!view.connected && view.problem.unwrap().contains("runtime"));
    let end = std::time::Instant::now() + Duration::from_secs(60);
    while only.state(None) != Closed || !only.fleet.view().controls.is_empty() {
        assert!(std::time::Instant::now() < end, "the control did not expire");
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(only.pay.snapshot().reason(), "its control expired");
}

#[tokio::test(start_paused = true)]
async fn a_receipt_says_what_an_order_ended_and_which_setting_had_no_effect() {
    let (_server, [first, second]) = start().await;
    second.pay.for_key("acme").force_open();
    let notes = first.fleet.bypass("pay").await.unwrap().notes;
    assert_eq!((notes.len(), &notes[0].replica), (1, &second.fleet.view().replica));
    assert!(notes[0].problem.ends_with("own control of the key \"acme\""));

    let receipt = first.fleet.publish_settings("[breakers.pay]\ntimeout = \"1s\"").await.unwrap();
    assert!(
        receipt.applied == 0 && receipt.problems[0].problem.contains("has no effect"),
        "{receipt:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_control_reaches_a_key_that_is_a_url_and_the_store_gets_none_of_its_secrets() {
    let (server, [first, second]) = start().await;
    let url = "https://hooks.example/SECRET";
    first.fleet.control(Command::force_open("pay").key(url)).await.unwrap();
    wait(3.0).await;
    assert_eq!(second.state(Some(url)), ForcedOpen);
    let contents = server.contents();
    let fields = contents.orders.iter().chain(&contents.status);
    let stored: Vec<u8> = fields.flat_map(|(field, value)| [&field[..], value].concat()).collect();
    let stored = String::from_utf8(stored).unwrap();
    assert!(stored.contains("hooks.example") && !stored.contains("SECRET"), "{stored}");
}
