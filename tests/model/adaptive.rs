//! What holds for the adaptive breaker after any history, however absurd.

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, Permit, State, configure};
use circuit_tests::{ms, settings};
use fastrand::Rng;
use serde_json::json;
use tokio::time::advance;

use crate::rules::pick;

/// Returns the calls that never end, and whether it saw a ramp.
async fn mistreat(breaker: &Breaker, random: &mut Rng) -> (Vec<Permit>, bool) {
    let (mut calls, mut has_ramped, mut illness) = (Vec::new(), false, 0);
    for _ in 0..1_500 {
        match (random.u16(..1_000), random.choice(0..calls.len())) {
            (0, _) => {
                pick(random, &[Breaker::reset, Breaker::observe_only, Breaker::force_open])(breaker)
            }
            (1..3, _) => {
                let options = json!({
                    "adaptive": random.u8(..4) > 0,
                    "min_calls": pick(random, &[1, 4, 20]),
                    "failure_rate": pick(random, &[10, 50, 100]),
                });
                configure(settings(json!({ "default": options }))).unwrap();
            }
            (3..15, _) => illness = pick(random, &[0, 30, 80, 100]),
            (15..25, _) => advance(ms(pick(random, &[3_000, 3_000, 70_000, 700_000]))).await,
            (25..250, _) => advance(ms(random.u64(..300))).await,
            (250..600, Some(index)) => {
                let permit: Permit = calls.remove(index);
                match random.u8(..120) {
                    100..110 => drop(permit),
                    110.. => permit.ignore(),
                    luck if luck < illness => permit.failure(),
                    _ => permit.success(),
                }
            }
            _ => calls.extend(breaker.try_acquire()),
        }
        has_ramped |= breaker.snapshot().ramp_limit.is_some();
    }
    (calls, has_ramped)
}

#[tokio::test(start_paused = true)]
async fn after_any_history_events_form_a_chain_and_healthy_calls_get_through_again() {
    let mut ramps = 0;
    for seed in 0..150 {
        fastrand::seed(seed);
        let (_guard, mut events) = (isolate(), circuit_runtime::subscribe());
        let breaker = circuit_runtime::register("any", Config::default()).unwrap();
        let (_hung, has_ramped) = mistreat(&breaker, &mut Rng::with_seed(seed)).await;
        ramps += u32::from(has_ramped);
        if breaker.state() == State::ForcedOpen {
            breaker.reset();
        }
        let mut last_refusal = 0;
        for tenths in 0..3_000 {
            let calls: Vec<Permit> = (0..5).filter_map(|_| breaker.try_acquire().ok()).collect();
            last_refusal = if calls.len() < 5 { tenths } else { last_refusal };
            advance(ms(100)).await;
            calls.into_iter().for_each(Permit::success);
            if tenths > last_refusal + 150 {
                break;
            }
        }
        assert!(
            last_refusal < 700,
            "seed {seed}: refused at {last_refusal}: {:?}",
            breaker.snapshot()
        );
        let end = std::iter::from_fn(|| events.try_recv().ok()).fold(State::Closed, |state, it| {
            assert_eq!(it.from, state, "seed {seed}");
            it.to
        });
        assert_eq!(end, breaker.state(), "seed {seed}");
    }
    assert!(ramps > 50, "{ramps}");
}
