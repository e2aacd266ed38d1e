//! What one replica learns of the trouble of the others.

use std::time::Duration;

use super::super::{Command, TroubleView};
use super::store::Server;
use super::{Process, counts, start, wait};
use crate::base::text::ErrorText;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::options::Config;

fn id(process: &Process) -> String {
    process.fleet.view().replica
}

fn troubles(process: &Process) -> Vec<TroubleView> {
    process.fleet.view().breakers["pay"].troubles.clone()
}

/// Makes 40 calls a second, of which three in four fail with `error` if they are admitted.
async fn mostly_fail(breaker: &Breaker, error: &str, seconds: u32) {
    for _ in 0..seconds * 10 {
        breaker.try_acquire().into_iter().for_each(|permit| permit.success());
        (0..3).for_each(|_| breaker.try_acquire().into_iter().for_each(|it| it.failure()));
        breaker.note_failure(Some(&|| Some(ErrorText::new(&error, None))), Moment::now());
        wait(0.1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn failures_elsewhere_have_a_place_a_beginning_and_an_error_that_is_short_and_clean() {
    let (server, [healthy, failing]) = start().await;
    let error = format!("https://host/SECRET?key=SECRET failed\n\u{1b}[2J{}", "x".repeat(10_000));
    mostly_fail(&failing.pay, &error, 12).await;
    let [trouble] = &troubles(&healthy)[..] else { panic!("{:?}", healthy.fleet.view()) };
    assert_eq!((&trouble.replica, trouble.kind.as_str()), (&id(&failing), "failing"));
    assert!(trouble.since_millis.abs_diff(1_800_000_003_000) <= 1_000, "{trouble:?}");
    let error = trouble.error.as_ref().unwrap();
    assert!(error.starts_with("https://host") && error.chars().count() <= 201, "{error}");
    let stored = server.contents().status.values().flatten().copied().collect();
    let stored = String::from_utf8(stored).unwrap();
    assert!(!["SECRET", "\\n", "\\u001b"].iter().any(|it| stored.contains(it)), "{stored}");

    (0..100).for_each(|_| failing.pay.try_acquire().unwrap().success());
    wait(2.0).await;
    assert_eq!(troubles(&healthy), []);
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_keeps_refusing_is_named_and_changes_the_census_seldom() {
    let (server, config) =
        (Server::new(), Config::builder().rate_limit(10, Duration::from_secs(1)));
    let healthy = Process::start(&server).await;
    let limited = Process::start_with(server.link(), config.build().unwrap()).await;
    let (key, mut censuses) = (limited.pay.for_key("acme"), Vec::new());
    for _ in 0..1_200 {
        key.try_acquire().into_iter().for_each(|permit| permit.success());
        censuses.push(server.contents().status.get(b"census".as_slice()).cloned());
        wait(0.05).await;
    }
    censuses.dedup();
    assert!(censuses.len() <= 10, "{}", censuses.len());
    let [trouble] = &troubles(&healthy)[..] else { panic!("{:?}", healthy.fleet.view()) };
    assert_eq!(
        (trouble.key.as_deref(), &*trouble.cause),
        (Some("acme"), "rate_limit of 10/1s is reached")
    );
    assert!(matches!(trouble.calls, Some(450..=650)), "{trouble:?}");
    let found = healthy.fleet.find_keys(None, "acme").await.unwrap();
    assert_eq!((found.keys[0].states["refusing"], found.is_complete), (1, true));
}

#[tokio::test(start_paused = true)]
async fn a_healthy_fleet_stores_nothing_about_trouble() {
    let (server, all) = start::<3>().await;
    all.iter().for_each(|it| it.pay.try_acquire().unwrap().success());
    wait(1_210.0).await;
    let stored = String::from_utf8(server.contents().status.values().flatten().copied().collect());
    let stored = stored.unwrap();
    assert!(!["trouble", "silen", "joined"].iter().any(|it| stored.contains(it)), "{stored}");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_cut_off_is_silent_keeps_its_trouble_and_is_named_in_receipts() {
    let (_server, [first, _second, cut_off]) = start().await;
    mostly_fail(&cut_off.pay, "no such item", 10).await;
    cut_off.cut(true);
    wait(20.0).await;
    let view = first.fleet.view();
    assert_eq!(
        (view.replicas, view.silent_replicas, &view.silent[0].replica),
        (2, 1, &id(&cut_off))
    );
    assert!(view.breakers["pay"].in_trouble["failing"] == 1 && troubles(&first)[0].is_silent);
    let receipt = first.fleet.force_open("pay").await.unwrap();
    assert_eq!((counts(&receipt), &receipt.problems[0].replica), ([2, 0, 3], &id(&cut_off)));

    cut_off.cut(false);
    wait(10.0).await;
    assert_eq!(counts(&first.fleet.receipt(receipt.order).await.unwrap()), [3, 0, 3]);
    assert_eq!(first.fleet.view().silent, []);
}

#[tokio::test(start_paused = true)]
async fn a_restart_under_one_keys_control_spoils_no_receipt_for_other_keys() {
    let (server, [first, restarted]) = start().await;
    first.fleet.control(Command::force_open("pay").key("acme")).await.unwrap();
    let old = id(&restarted);
    drop(restarted);
    wait(5.0).await;
    let _new = Process::start(&server).await;
    wait(10.0).await;
    let receipt = first.fleet.control(Command::force_open("pay").key("globex")).await.unwrap();
    assert_eq!((counts(&receipt), &receipt.notes[0].replica), ([2, 0, 2], &old));
    let view = first.fleet.view();
    assert_eq!((view.silent_replicas, view.replaced), (0, vec![old]));
    // It may only have been cut off as the other joined, and then it still refuses this key.
    let receipt = first.fleet.control(Command::reset("pay").key("acme")).await.unwrap();
    assert_eq!(counts(&receipt), [2, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_replaces_one_replica_and_silence_is_forgotten_after_ten_minutes() {
    let (server, [first, cut_off, deployed, leaving]) = start().await;
    wait(600.0).await;
    leaving.fleet.clone().leave().await;
    cut_off.cut(true);
    wait(60.0).await;
    let _new = Process::start(&server).await;
    wait(20.0).await;
    drop(deployed);
    wait(20.0).await;
    let silent: Vec<String> = first.fleet.view().silent.into_iter().map(|it| it.replica).collect();
    assert_eq!(silent, [id(&cut_off)]);
    wait(600.0).await;
    let view = first.fleet.view();
    assert_eq!((view.silent_replicas, view.replaced.len()), (0, 0));
    let is_report = |field: &&Vec<u8>| field.starts_with(b"replica:");
    assert_eq!(server.contents().status.keys().filter(is_report).count(), 2);
}
