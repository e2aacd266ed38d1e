//! `hedge_after`.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{
    BreakerLayer, CallError, HedgeAfter, Policy, State, circuit_breaker, configure,
};
use circuit_tests::*;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

/// How long each attempt takes, and what it answers.
type Script = RefCell<VecDeque<(u64, Answer<u8>)>>;

async fn play(script: &Script) -> Answer<u8> {
    let (millis, answer) = script.borrow_mut().pop_front().expect("one attempt too many");
    sleep(ms(millis)).await;
    answer
}

#[circuit_breaker(
    name = "hedged",
    hedge_after = "50ms",
    timeout = "1s",
    retries = 1,
    backoff = "0s"
)]
async fn annotated(script: &Script) -> Answer<u8> {
    play(script).await
}

async fn enter(way: &str, script: &Script) -> Answer<u8> {
    let result = match way {
        "attribute" => return annotated(script).await,
        "policy" => {
            let policy = Policy::builder().hedge_after(ms(50)).timeout(secs(1)).retries(1);
            policy.backoff(ms(0)).build().unwrap().call(&named("hedged"), || play(script)).await
        }
        _ => {
            let layer = BreakerLayer::new(named("hedged")).hedge_after(ms(50)).timeout(secs(1));
            layer.retries(1).backoff(ms(0)).layer(service_fn(|()| play(script))).oneshot(()).await
        }
    };
    result.map_err(CallError::into_error)
}

#[tokio::test(start_paused = true)]
async fn the_first_success_wins_in_every_way_of_calling() {
    const DOWN: Answer<u8> = Err(Fault::Down);
    #[rustfmt::skip]
    let table = [
        (vec![(50, Ok(1))], Some(1), 50, (1, 0), "success=1"),
        (vec![(500, Ok(1)), (10, Ok(2))], Some(2), 60, (0, 0), "cancelled=1 success=1"),
        (vec![(70, Ok(1)), (500, Ok(2))], Some(1), 70, (1, 0), "cancelled=1 success=1"),
        (vec![(70, DOWN), (100, Ok(2))], Some(2), 150, (1, 1), "failure=1 success=1"),
        (vec![(200, Ok(1)), (10, DOWN)], Some(1), 200, (1, 0), "failure=1 success=1"),
        (vec![(10, DOWN), (90, Ok(2)), (10, Ok(3))], Some(3), 70, (1, 1), "cancelled=1 failure=1 success=1"),
        (vec![(70, DOWN), (30, DOWN), (10, Ok(3))], Some(3), 90, (1, 1), "failure=2 success=1"),
        // What has timed out may have been carried out, and so is not retried.
        (vec![(5_000, Ok(1)), (990, DOWN)], None, 1_040, (1, 1), "failure=1 timeout=1"),
    ];
    for way in ["attribute", "policy", "layer"] {
        for (script, answer, millis, window, counted) in table.clone() {
            let (_guard, exporter, began) = (isolate(), Exporter::default(), Instant::now());
            let (_listening, place) = (exporter.listen(), format!("{way}: {script:?}"));
            let script = RefCell::new(script.into());
            assert_eq!(
                (enter(way, &script).await.ok(), began.elapsed()),
                (answer, ms(millis)),
                "{place}"
            );
            let ((calls, failed, _), page) = (counts(&named("hedged")), exporter.page("hedged"));
            assert_eq!(
                ((calls, failed), page.non_zero("calls_total").join(" ")),
                (window, counted.into()),
                "{place}"
            );
            assert_eq!((script.borrow().len(), page.value("in_flight_calls")), (0, 0.0), "{place}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_keeps_to_the_limits_and_a_dropped_call_frees_both_slots() {
    for way in ["attribute", "policy", "layer"] {
        for (limit, left) in [(1, 1), (2, 0)] {
            let (_guard, script) = (isolate(), RefCell::new([(500, Ok(1)), (500, Ok(2))].into()));
            configure(settings(
                serde_json::json!({ "breakers": { "hedged": { "max_concurrent": limit } } }),
            ))
            .unwrap();
            assert!(timeout(ms(100), enter(way, &script)).await.is_err());
            assert_eq!(
                (script.take().len(), hold(&named("hedged"), limit, 0).await.len()),
                (left, limit as usize)
            );
        }
    }
}

#[circuit_breaker(name = "tail", hedge_after = "auto")]
async fn tail(attempts: &Cell<u32>, time: &dyn Fn() -> Option<Duration>) -> Answer {
    attempts.set(attempts.get() + 1);
    let time = time();
    sleep(time.unwrap_or(secs(3))).await;
    time.map(drop).ok_or(Fault::Down)
}

/// Makes 200 calls a second. Returns their times, sorted, and the attempts.
async fn traffic(calls: u64, time: impl Fn() -> Option<Duration>) -> (Vec<Duration>, u32) {
    let (attempts, mut times) = (Cell::new(0), Vec::new());
    let mut running = futures_util::stream::FuturesUnordered::new();
    running.extend((0..calls).map(async |nth| {
        sleep(ms(nth * 5)).await;
        let began = Instant::now();
        tail(&attempts, &time).await.map(|()| began.elapsed())
    }));
    while let Some(ended) = futures_util::StreamExt::next(&mut running).await {
        times.extend(ended);
    }
    times.sort();
    (times, attempts.get())
}

fn usual() -> Duration {
    ms(20).mul_f64((fastrand::f64() + fastrand::f64() - 1.0).exp())
}

#[tokio::test(start_paused = true)]
async fn auto_cuts_the_tail_for_few_more_calls() {
    for seed in 0..3 {
        fastrand::seed(seed);
        let _guard = isolate();
        let (times, attempts) =
            traffic(10_000, || Some(usual() * if fastrand::u8(..100) < 3 { 30 } else { 1 })).await;
        let ratio = times[9_900].div_duration_f64(times[5_000]);
        println!("p99 is {ratio:.2} medians, for {attempts} attempts");
        assert!(ratio < 4.0 && attempts <= 11_000, "{ratio} {attempts}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_adds_no_more_than_the_budget_when_all_is_slow_and_nothing_once_open() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    configure(settings(serde_json::json!({ "breakers": { "tail": { "hedge_after": "50ms" } } })))
        .unwrap();
    assert_eq!(traffic(200, || Some(usual().min(ms(50)))).await.1, 200);
    let (_, attempts) = traffic(2_000, || Some(ms(400))).await;
    assert!((2_300..=2_000 + 400 + 50).contains(&attempts), "{attempts}");
    traffic(600, || None).await;
    assert_ne!(named("tail").state(), State::Closed);
    let _listening = exporter.listen();
    let (_, trials) = traffic(4_000, || None).await;
    assert!(trials > 0 && exporter.page("tail").value("hedges_total") == 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_quicker_of_two_does_not_shorten_the_usual_time() {
    let mut learned = Vec::new();
    for after in [HedgeAfter::Time(secs(60)), HedgeAfter::Time(ms(1))] {
        fastrand::seed(25);
        let breaker = build(circuit_runtime::Config::builder().retry_budget(None));
        let policy = Policy::builder().hedge_after(after).build().unwrap();
        let body = || async {
            sleep(usual() * 10).await;
            Answer::Ok(())
        };
        join_all((0..64).map(|_| breaker.call(body()))).await;
        let mut sum = Duration::ZERO;
        for _ in 0..1_000 {
            policy.call(&breaker, body).await.unwrap();
            sum += breaker.snapshot().usual_time.unwrap();
        }
        learned.push(sum.as_secs_f64());
    }
    assert!(learned[1] > learned[0] * 0.9, "{learned:?}");
}

#[tokio::test(start_paused = true)]
async fn a_method_with_a_borrowed_result_and_an_owned_argument_stays_send() {
    struct Store(Vec<String>, std::sync::atomic::AtomicU64);

    impl Store {
        #[circuit_breaker(name = "store", hedge_after = "5ms", key = &prefix, fallback = |_| Ok(""))]
        async fn find(&self, prefix: String) -> Answer<&str> {
            sleep(ms(self.1.swap(0, std::sync::atomic::Ordering::Relaxed))).await;
            let found = self.0.iter().find(move |it| it.starts_with(&prefix));
            Ok(found.ok_or(Fault::Down)?)
        }
    }

    let (store, began) = (Store(vec!["tea".into()], 900.into()), Instant::now());
    let found = tokio::spawn(async move { store.find("t".into()).await.map(str::len) });
    assert_eq!((found.await.unwrap(), began.elapsed()), (Ok(3), ms(5)));
}

#[tokio::test(start_paused = true)]
async fn auto_stays_short_where_many_calls_would_hang() {
    fastrand::seed(25);
    let _guard = isolate();
    traffic(100, || Some(usual())).await;
    let (times, _) =
        traffic(20_000, || Some(if fastrand::u8(..100) < 12 { secs(30) } else { usual() })).await;
    assert!(times[times.len() * 95 / 100] < ms(300), "{:?}", times[times.len() * 95 / 100]);
}

#[tokio::test(start_paused = true)]
async fn a_method_that_is_never_retried_inherits_no_hedge() {
    struct Shop(std::cell::Cell<u32>);

    #[circuit_runtime::circuit_breaker(name = "hedged block", hedge_after = "10ms")]
    impl Shop {
        #[circuit_breaker(retries = 0)]
        pub async fn order(&self) -> Answer {
            self.0.update(|it| it + 1);
            tokio::time::sleep(secs(1)).await;
            Ok(())
        }
    }

    let (_guard, shop) = (circuit_runtime::testing::isolate(), Shop(0.into()));
    assert_eq!((shop.order().await, shop.0.get()), (Ok(()), 1));
}
