//! `cost`.

use std::cell::{Cell, RefCell};

use circuit_runtime::CircuitErrorKind::RateLimited;
use circuit_runtime::testing::isolate;
use circuit_runtime::{BreakerLayer, Config, circuit_breaker};
use circuit_tests::*;
use futures_util::future::{join, join_all};
use tokio::time::{Instant, advance, sleep};
use tower::{Layer, ServiceExt, service_fn};

#[circuit_breaker(name = "model", rate_limit = "90000/m", max_wait = "1h", cost = tokens)]
async fn complete(tokens: usize, sent: &RefCell<Vec<(Instant, usize)>>) -> Answer {
    sent.borrow_mut().push((Instant::now(), tokens));
    sleep(ms(800)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_minute_holds_more_tokens_than_the_limit_and_little_of_it_is_unused() {
    for seed in 0..5 {
        fastrand::seed(seed);
        let (_guard, sent, began) = (isolate(), RefCell::default(), Instant::now());
        let worker = async |_| {
            for _ in 0..30 {
                complete(fastrand::usize(..4_000), &sent).await.unwrap();
            }
        };
        join_all((0..32).map(worker)).await;
        let sent = sent.take();
        for (nth, (start, _)) in sent.iter().enumerate() {
            let minute = sent[nth..].iter().take_while(|it| it.0 < *start + secs(60));
            assert!(minute.map(|it| it.1).sum::<usize>() <= 90_000, "seed {seed}");
        }
        let least = sent.iter().map(|it| it.1).sum::<usize>() as f64 / 1_500.0;
        assert!(began.elapsed().as_secs_f64() < least * 1.05, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_cost_is_not_starved_by_small_ones() {
    let (_guard, sent, began) = (isolate(), RefCell::default(), Instant::now());
    let small = async |_| {
        while began.elapsed() < secs(600) {
            complete(500, &sent).await.unwrap();
        }
    };
    let large = async {
        sleep(secs(30)).await;
        complete(89_000, &sent).await.unwrap();
        began.elapsed()
    };
    let took = join(join_all((0..8).map(small)), large).await.1;
    assert!(took < secs(125), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_cost_over_the_whole_limit_is_refused_at_once_and_none_is_free() {
    let (_guard, sent, began) = (isolate(), RefCell::default(), Instant::now());
    for tokens in [90_001, usize::MAX] {
        let Err(Fault::Circuit(error)) = complete(tokens, &sent).await else { panic!("admitted") };
        assert_eq!(
            (error.kind(), error.retry_after(), began.elapsed()),
            (RateLimited, None, secs(0))
        );
        assert!(
            error.to_string().ends_with("refused a call whose cost is over its whole rate limit")
        );
    }
    join_all([90_000, 0, 0].map(|tokens| complete(tokens, &sent))).await;
    assert_eq!(began.elapsed(), ms(800));
}

#[tokio::test(start_paused = true)]
async fn it_is_evaluated_once_and_each_attempt_takes_it_from_its_key() {
    #[circuit_breaker(name = "metered", rate_limit = "10/m", retries = 9, backoff = "0s", key = key, cost = units.replace(0))]
    fn metered(key: &str, units: &Cell<i32>, attempts: &Cell<u32>) -> Answer {
        attempts.set(attempts.get() + 1);
        Err(Fault::Down)
    }

    let (_guard, attempts) = (isolate(), Cell::new(0));
    for (key, units, expected) in [("a", 3, 3), ("b", 5, 2), ("a", 1, 1), ("a", 1, 0)] {
        let _ = metered(key, &Cell::new(units), &attempts);
        assert_eq!(attempts.take(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_layer_takes_it_from_the_request() {
    let layer = BreakerLayer::new(build(Config::builder().rate_limit(10, secs(1))));
    let layer = layer.key(|it: &(u8, u64)| it.0).cost(|it: &(u8, u64)| it.1);
    let service = layer.layer(service_fn(async |_| Answer::Ok(())));
    for (request, is_admitted) in [((0, 7), true), ((0, 4), false), ((1, 4), true), ((0, 3), true)]
    {
        assert_eq!(service.clone().oneshot(request).await.is_ok(), is_admitted, "{request:?}");
    }
    advance(secs(1)).await;
    assert!(service.oneshot((0, 10)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_cost_over_the_whole_limit_does_not_wait_for_the_breaker() {
    let (breaker, began) = (build(Config::builder().rate_limit(100, secs(1))), Instant::now());
    breaker.force_open();
    let policy = circuit_runtime::Policy::builder().wait_while_open(secs(300)).build().unwrap();
    assert!(policy.call(&breaker.with_cost(101), || async { Answer::Ok(()) }).await.is_err());
    assert_eq!(began.elapsed(), secs(0));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_leaves_takes_its_cost_out_of_the_line() {
    for leaver in 0..4 {
        let breaker = build(Config::builder().rate_limit(10, secs(1)).max_wait(secs(4)));
        let whole = breaker.with_cost(10);
        succeed(&whole, 1);
        let mut waiting: Vec<_> =
            (0..4).map(|_| start(whole.call(async { Answer::Ok(()) }))).collect();
        let wait = || whole.try_acquire().unwrap_err().retry_after();
        assert_eq!(wait(), Some(secs(5)));
        drop(waiting.remove(leaver));
        assert_eq!(wait(), Some(secs(4)));
    }
}
