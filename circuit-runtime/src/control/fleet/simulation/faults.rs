//! Faults that are injected through the fleet.

use std::time::Duration;

use super::super::{Command, FleetError};
use super::store::Contents;
use super::{Process, counts, start, wait};
use crate::base::state::State::{Closed, Open};
use crate::dependency::inject::Fault;

const FAIL: Fault = Fault::Fail { percent: 30.0 };
const DELAY: Fault = Fault::Delay { percent: 50.0, time: Duration::from_millis(1_500) };
const LONG: Duration = Duration::from_secs(600);

fn faults(process: &Process) -> [Option<Fault>; 2] {
    [process.pay.clone(), process.pay.for_key("a")].map(|it| Some(it.injected()?.0))
}

#[tokio::test(start_paused = true)]
async fn they_spread_outlast_the_store_and_end_at_one_time() {
    let (server, [first, second]) = start().await;
    first.fleet.control(Command::inject("pay", DELAY, LONG).key("a")).await.unwrap();
    let receipt = first.fleet.control(Command::inject("pay", FAIL, LONG)).await.unwrap();
    assert_eq!((counts(&receipt), faults(&second)), ([2, 0, 2], [Some(FAIL), Some(DELAY)]));
    assert!(first.fleet.reset("pay").await.unwrap().ended_keys.is_empty());
    let shown: Vec<_> = second.fleet.view().controls.into_iter().map(|it| it.fault).collect();
    assert_eq!(shown, [FAIL, DELAY].map(|it| Some(it.to_string())));

    *server.contents() = Contents::default();
    wait(590.0).await;
    let new = Process::start(&server).await;
    assert_eq!((faults(&new), new.fleet.view().breakers["pay"].injecting), (faults(&second), 2));
    wait(10.0).await;
    assert_eq!([&first, &second, &new].map(faults), [[None; 2]; 3]);
    assert_eq!(new.fleet.view().controls, []);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_one_stays_stopped_and_a_bad_one_changes_nothing() {
    let (server, [first, absent]) = start().await;
    first.fleet.control(Command::inject("pay", DELAY, LONG).key("a")).await.unwrap();
    absent.cut(true);
    first.fleet.control(Command::stop_injecting("pay")).await.unwrap();
    first.fleet.control(Command::inject("pay", FAIL, LONG)).await.unwrap();
    *server.contents() = Contents::default();
    absent.cut(false);
    wait(15.0).await;
    assert_eq!([&first, &absent, &Process::start(&server).await].map(faults), [[Some(FAIL); 2]; 3]);

    let receipt = first.fleet.control(Command::stop_injecting("pay").key("a")).await.unwrap();
    assert!(receipt.applied == 0 && receipt.problems[0].problem.contains("whole breaker's fault"));
    for bad in [
        Command::inject("pay", Fault::Fail { percent: f64::NAN }, LONG),
        Command::inject("pay", DELAY, LONG * 1_000),
        Command::stop_injecting("pay").expires_in(LONG),
    ] {
        assert!(matches!(first.fleet.control(bad).await, Err(FleetError::Invalid(_))));
    }
    assert_eq!(faults(&absent), [Some(FAIL); 2]);
}

#[tokio::test(start_paused = true)]
async fn they_open_no_other_replica() {
    for (is_injected, expected) in [(false, Open), (true, Closed)] {
        let (_server, [first, second, quiet]) = start().await;
        for process in [&first, &second] {
            if is_injected {
                process.pay.inject(FAIL, LONG).unwrap();
            }
            while process.state(None) == Closed {
                process.pay.try_acquire().into_iter().for_each(|permit| permit.failure());
            }
        }
        wait(5.0).await;
        assert_eq!(quiet.state(None), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_receipt_names_a_replica_that_is_cut_off_with_its_fault_for_as_long_as_that_lasts() {
    let (_server, [first, _second, cut_off]) = start().await;
    first.fleet.control(Command::inject("pay", FAIL, LONG)).await.unwrap();
    cut_off.cut(true);
    wait(30.0).await;
    let receipt = first.fleet.control(Command::stop_injecting("pay")).await.unwrap();
    assert_eq!(
        (counts(&receipt), &receipt.problems[0].replica),
        ([2, 0, 3], &cut_off.fleet.view().replica)
    );
    wait(600.0).await;
    assert_eq!(counts(&first.fleet.receipt(receipt.order).await.unwrap()), [2, 0, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_for_a_key_says_that_a_replicas_own_fault_still_applies() {
    let (_server, [first, second]) = start().await;
    second.pay.inject(FAIL, LONG).unwrap();
    let receipt = first.fleet.control(Command::stop_injecting("pay").key("a")).await.unwrap();
    assert!(
        counts(&receipt) == [1, 0, 2]
            && receipt.problems[0].problem.contains("whole breaker's fault")
    );
}

#[tokio::test(start_paused = true)]
async fn the_replicas_that_fail_are_named_with_their_reason_and_a_rehearsal_says_so() {
    let (_server, [real, rehearsing, healthy]) = start().await;
    healthy.pay.try_acquire().unwrap().success();
    rehearsing.pay.inject(Fault::Fail { percent: 100.0 }, LONG).unwrap();
    for breaker in [&real.pay, &rehearsing.pay, &real.pay.for_key("a")] {
        (0..20).for_each(|_| breaker.try_acquire().into_iter().for_each(|permit| permit.failure()));
    }
    wait(3.0).await;
    let odd = healthy.fleet.view().breakers["pay"].odd.clone();
    let reason_of = |process: &Process| {
        let own = odd.iter().find(|it| it.replica == process.fleet.view().replica);
        own.filter(|it| it.since_millis == Some(1_800_000_003_000))?.reason.as_deref()
    };
    let reasons = [
        "20 of the last 20 calls failed",
        "20 of the last 20 calls failed, while a fault was injected on purpose",
    ];
    assert_eq!(([&real, &rehearsing].map(reason_of), odd.len()), (reasons.map(Some), 2));
    let keys = healthy.fleet.find_keys(None, "a").await.unwrap().keys;
    assert_eq!(keys[0].replicas[0].reason.as_deref(), Some(reasons[0]));
}
