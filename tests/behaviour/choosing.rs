//! `Breaker::choose`. The simulator tests it under traffic.

use circuit_runtime::{Breaker, Config};
use circuit_tests::*;
use tokio::time::advance;

/// How often each candidate is chosen in a thousand times.
fn shares<const N: usize>(breaker: &Breaker) -> [usize; N] {
    fastrand::seed(25);
    let (candidates, mut shares) = (Vec::from_iter(0..N), [0; N]);
    (0..1_000).filter_map(|_| breaker.choose(&candidates)).for_each(|&it| shares[it] += 1);
    shares
}

#[tokio::test(start_paused = true)]
async fn only_keys_that_would_admit_a_call_are_chosen_and_an_open_one_gets_its_trial() {
    let breaker = build(Config::builder().max_concurrent(1));
    assert_eq!(
        (breaker.choose::<u8>(&[]), shares::<3>(&breaker).map(|it| it / 100)),
        (None, [3; 3])
    );
    trip(&breaker.for_key(0));
    let _full = breaker.for_key(1).try_acquire().unwrap();
    assert_eq!(shares(&breaker), [0, 0, 1_000]);
    breaker.for_key(2).force_open();
    assert_eq!(shares(&breaker), [0; 3]);
    breaker.for_key(2).reset();
    advance(ms(500)).await;
    assert!(shares::<3>(&breaker)[0] == 1, "the trial is given out once");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_stopped_answering_is_avoided_before_any_call_fails() {
    let breaker = build(Config::builder());
    shares::<2>(&breaker);
    for key in 0..2 {
        accustom(&breaker.for_key(key), 20).await;
    }
    let _hung = hold(&breaker.for_key(0), 1, 300).await;
    assert!(shares::<2>(&breaker)[0] < 20);
}

#[tokio::test(start_paused = true)]
async fn a_long_list_is_spread_over_and_its_last_ready_key_is_found() {
    let breaker = build(Config::builder());
    assert!(shares::<40>(&breaker).iter().all(|it| (10..45).contains(it)));
    (0..39).for_each(|key| breaker.for_key(key).force_open());
    assert_eq!(shares::<40>(&breaker)[39], 1_000);
}

#[tokio::test(start_paused = true)]
async fn quick_ignored_errors_attract_no_traffic() {
    let breaker = build(Config::builder());
    shares::<2>(&breaker);
    accustom(&breaker.for_key(1), 20).await;
    hold(&breaker.for_key(0), 100, 1).await.into_iter().for_each(|it| it.ignore());
    assert!(shares::<2>(&breaker)[0] < 550);
}

const HOSTS: [&str; 3] = ["a", "b", "c"];

#[tokio::test(start_paused = true)]
async fn a_retry_or_a_hedge_goes_to_another_replica() {
    use std::cell::RefCell;

    async fn pick(used: &RefCell<Vec<&str>>) -> Answer {
        used.borrow_mut().push(named("mirrors").choose(&HOSTS).unwrap());
        tokio::time::sleep(ms(50)).await;
        Err(Fault::Down)
    }

    #[circuit_runtime::circuit_breaker(
        name = "mirrors",
        retries = 3,
        retry_budget = "off",
        control = "bypassed"
    )]
    async fn retried(used: &RefCell<Vec<&str>>) -> Answer {
        middle(used).await
    }

    #[circuit_runtime::circuit_breaker(name = "middle", control = "bypassed")]
    async fn middle(used: &RefCell<Vec<&str>>) -> Answer {
        circuit_runtime::with_deadline(secs(9), pick(used)).await
    }

    #[circuit_runtime::circuit_breaker(name = "mirrors", hedge_after = "10ms")]
    async fn hedged(used: &RefCell<Vec<&str>>) -> Answer {
        pick(used).await
    }

    let _guard = circuit_runtime::testing::isolate();
    for _ in 0..50 {
        let [by_retries, by_hedge] = [(); 2].map(|()| RefCell::default());
        let _ = tokio::join!(retried(&by_retries), hedged(&by_hedge));
        let (mut by_retries, by_hedge) = (by_retries.take(), by_hedge.take());
        // The fourth attempt has to repeat one.
        assert_eq!((by_retries.len(), by_hedge.len()), (4, 2));
        by_retries[..3].sort_unstable();
        assert!(by_retries[..3] == HOSTS && by_hedge[0] != by_hedge[1]);
    }
}

#[tokio::test(start_paused = true)]
async fn choices_within_one_attempt_do_not_avoid_each_other() {
    let (hosts, outer) = (build(Config::builder()), build(Config::builder()));
    hosts.choose(&HOSTS);
    fail(&hosts.for_key("a"), 10);
    let fan_out = async {
        tokio::task::yield_now().await;
        let first = *hosts.choose(&HOSTS).unwrap();
        tokio::task::yield_now().await;
        Answer::Ok([first, hosts.choose(&HOSTS).unwrap(), hosts.choose(&HOSTS).unwrap()])
    };
    assert!(!outer.call(fan_out).await.unwrap().contains(&"a"));
}

#[tokio::test(start_paused = true)]
async fn a_dead_replicas_trial_is_given_to_one_of_many_who_choose_before_any_calls() {
    let hosts = build(Config::builder());
    half_open(&hosts.for_key("a")).await;
    assert_eq!((0..100).filter(|_| hosts.choose(&HOSTS) == Some(&"a")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_healthy_replica_with_a_call_that_never_ends_has_its_share_within_seconds() {
    let (hosts, mut stuck, mut late) = (build(Config::builder()), None, 0);
    for nth in 0..1_500 {
        let host = *hosts.choose(&HOSTS).unwrap();
        let permit = hosts.for_key(host).try_acquire().unwrap();
        tokio::time::advance(ms(10)).await;
        late += u32::from(nth >= 500 && host == "a");
        match stuck {
            None if nth >= 100 && host == "a" => stuck = Some(permit),
            _ => permit.success(),
        }
    }
    assert!(stuck.is_some() && (280..390).contains(&late), "{late}");
}
