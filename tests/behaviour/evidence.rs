//! An open breaker refuses calls only on evidence: idle time is none, and no caller can take every trial.

use std::time::Duration;

use axum::http::Response;
use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, Permit, State, circuit_breaker};
use circuit_tests::*;
use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::{Instant, advance};

/// How many of this many calls at once are admitted.
fn admit(breaker: &Breaker, calls: u32) -> Vec<Permit> {
    (0..calls).filter_map(|_| breaker.try_acquire().ok()).collect()
}

#[tokio::test(start_paused = true)]
async fn after_an_idle_time_no_call_is_refused_before_there_is_a_fresh_outcome() {
    for config in [Config::builder(), literal()] {
        let breaker = build(config);
        accustom(&breaker, 20).await;
        breaker.reset();
        while let Ok(permit) = breaker.try_acquire() {
            advance(ms(20)).await;
            permit.failure();
        }
        advance(secs(11)).await;
        let calls = admit(&breaker, 500);
        assert!(calls.len() == 500 && breaker.is_ready());
        calls.into_iter().for_each(Permit::failure);
        assert!(!breaker.is_ready() && admit(&breaker, 500).len() < 30);

        advance(secs(86_400)).await;
        let hung = admit(&breaker, 500);
        advance(secs(1)).await;
        assert!(hung.len() == 500 && admit(&breaker, 500).len() < 30);
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_idle_time_calls_queue_for_a_limit_as_they_do_while_it_is_closed() {
    let breaker = build(Config::builder().max_concurrent(2).max_wait(secs(5)));
    trip(&breaker);
    advance(secs(3_600)).await;
    let call = |_| breaker.call(tokio::time::sleep(ms(20)).map(Answer::Ok));
    assert!(futures_util::future::join_all((0..50).map(call)).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_stated_wait_and_the_classic_breaker_stay_literal() {
    for (config, trials) in [(Config::builder().open_for(secs(1)), 1), (classic(), 3)] {
        let breaker = build(config);
        trip(&breaker);
        for _ in 0..20 {
            advance(secs(3_600)).await;
            let calls = admit(&breaker, 500);
            assert_eq!(calls.len(), trials);
            calls.into_iter().for_each(Permit::failure);
            assert!(admit(&breaker, 500).is_empty());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn before_a_trial_has_failed_they_come_one_at_a_time_by_the_clock_or_after_a_hundred_refusals()
 {
    for (refusals, wait) in [(50, ms(500)), (95, ms(0))] {
        let breaker = build(Config::builder());
        trip(&breaker);
        assert!(admit(&breaker, refusals).is_empty());
        advance(wait).await;
        assert_eq!(admit(&breaker, 10_000).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_without_calls_does_not_show_that_successes_have_stopped() {
    let breaker = used_to(20).await;
    advance(secs(3_600)).await;
    fail(&breaker, 100);
    assert_eq!(breaker.state(), State::Closed);
    advance(secs(1)).await;
    fail(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn after_an_idle_time_choose_gives_a_replica_to_every_caller() {
    let (breaker, replicas) = (build(Config::builder()), ["one", "two"]);
    replicas.iter().for_each(|it| _ = trip(&breaker.for_key(it)));
    advance(secs(3_600)).await;
    let call = |_| breaker.for_key(breaker.choose(&replicas).unwrap()).try_acquire().unwrap();
    assert_eq!((0..16).map(call).collect::<Vec<Permit>>().len(), 16);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_tenant_that_is_always_first_does_not_keep_the_others_paused() {
    #[circuit_breaker(name = "first in line", protocol = http)]
    async fn get(status: u16) -> Answer<Response<()>> {
        Ok(Response::builder().status(status).header("retry-after", 5).body(()).unwrap())
    }

    fastrand::seed(1);
    let (_guard, began) = (isolate(), Instant::now());
    while get(429).await.is_ok() {}
    while named("first in line").state() != State::Closed {
        advance(ms(100)).await;
        let _ = (get(429).await, get(200).await);
        assert!(began.elapsed() < secs(300));
    }
    assert!(began.elapsed() >= secs(50), "it did not keep the first ten pauses");
}

/// A caller that does what it can to keep a breaker open, while a third of each round's calls would succeed.
struct Adversary {
    breaker: Breaker,
    random: Rng,
    /// How long its bad calls take to fail.
    failing: Duration,
    /// Each call in flight, with when it ends and whether it succeeds.
    running: Vec<(Instant, bool, Permit)>,
}

impl Adversary {
    /// Returns whether the call was admitted.
    fn offer(&mut self, is_good: bool) -> bool {
        let ends = Instant::now() + if is_good { ms(20) } else { self.failing };
        let admitted = self.breaker.try_acquire();
        let is_admitted = admitted.map(|it| self.running.push((ends, is_good, it))).is_ok();
        self.end_calls();
        is_admitted
    }

    fn end_calls(&mut self) {
        for (_, is_good, permit) in self.running.extract_if(.., |it| it.0 <= Instant::now()) {
            if is_good { permit.success() } else { permit.failure() }
        }
    }

    async fn pass(&mut self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until && self.breaker.state() != State::Closed {
            let next = self.running.iter().map(|it| it.0).fold(until, Instant::min);
            advance(next - Instant::now()).await;
            self.end_calls();
        }
    }

    /// Offers bad calls until one is the trial that was due, and so a new wait has begun. It then offers its good
    /// calls where they are least likely to be tried: last, or right after it has seen a bad one drawn.
    async fn play_a_round(&mut self, calls: u32, rest: Duration) {
        self.offer(false);
        let (mut good, mut bad) = (calls.div_ceil(3), calls - calls.div_ceil(3) - 1);
        let (reacts, step) = (self.random.bool(), ms(self.random.u64(..=1)) * 400 / calls);
        let mut has_seen_a_draw = false;
        while good + bad > 0 && self.breaker.state() != State::Closed {
            let is_good = bad == 0 || good > 0 && reacts && has_seen_a_draw;
            *(if is_good { &mut good } else { &mut bad }) -= 1;
            has_seen_a_draw |= self.offer(is_good);
            self.pass(step).await;
        }
        while !self.breaker.is_ready() {
            let wait = self.breaker.snapshot().retry_after;
            self.pass(wait.unwrap_or(ms(100))).await;
        }
        self.pass(rest).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_caller_can_keep_it_open_while_a_third_of_its_calls_would_succeed() {
    for seed in 0..std::env::var("SEEDS").map_or(100, |it| it.parse().unwrap()) {
        fastrand::seed(seed);
        let mut random = Rng::with_seed(seed).fork();
        let configs = [Config::builder(), literal(), Config::builder().consecutive_failures(5)];
        let breaker = build(random.choice(configs).unwrap());
        if random.bool() {
            accustom(&breaker, 20).await;
        }
        let failing = random.choice([0, 1, 20, 2_000, 30_000, 1 << 32].map(ms)).unwrap();
        let mut adversary = Adversary { breaker, random: random.fork(), failing, running: vec![] };
        while adversary.breaker.state() == State::Closed {
            adversary.offer(false);
            advance(ms(200)).await;
        }
        // A real outage first, of up to a quarter of an hour.
        let is_back = Instant::now() + secs(random.u64(..30).pow(2));
        while Instant::now() < is_back {
            (0..random.u8(..60)).for_each(|_| _ = adversary.offer(false));
            adversary.pass(secs(4)).await;
        }
        let (is_busy, began, mut rounds) = (random.bool(), Instant::now(), 0);
        while adversary.breaker.state() != State::Closed {
            let sizes: &[u32] = if is_busy { &[60, 300] } else { &[2, 3, 3, 9, 60, 3_000] };
            let rests = if is_busy { [0; 4] } else { [0, 0, 9, 600] };
            let (calls, rest) = (random.choice(sizes).unwrap(), random.choice(rests).unwrap());
            adversary.play_a_round(*calls, secs(rest)).await;
            rounds += 1;
            let is_quick = failing <= ms(20);
            assert!(rounds <= 150, "seed {seed}");
            assert!(!(is_quick && is_busy) || began.elapsed() <= secs(300), "seed {seed}");
        }
    }
}
