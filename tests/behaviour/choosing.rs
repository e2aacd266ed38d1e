//! `Breaker::choose`. The `cascade` example tests it under traffic.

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
    assert!(shares::<3>(&breaker)[0] > 400);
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
