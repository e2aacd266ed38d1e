//! A loop that makes its next call as soon as the last has ended.

use std::cell::Cell;
use std::ops::Range;

use circuit_runtime::{Breaker, Config, State};
use circuit_tests::{build, ms};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

const ROWS: usize = 3_000;

#[derive(Clone, Debug, Default)]
struct Job {
    at_once: usize,
    /// In milliseconds, as is `outage`.
    answer: u64,
    failure: u64,
    bad_rows: Range<usize>,
    outage: Range<u64>,
    /// What the job does for each row before its call, in milliseconds.
    own_work: u64,
    /// Of ten good rows, how many the guarded function answers from a cache.
    cached: usize,
}

async fn take(millis: u64) {
    if millis > 0 {
        sleep(ms(millis)).await;
    }
}

impl Job {
    /// Returns how many rows were served, and how many calls reached the dependency and failed.
    async fn run(&self, breaker: Option<&Breaker>) -> (usize, usize) {
        let (began, failed) = (Instant::now(), &Cell::new(0));
        let serve = |row| async move {
            take(self.own_work).await;
            let call = async {
                let now = began.elapsed().as_millis() as u64;
                let fails = self.bad_rows.contains(&row) || self.outage.contains(&now);
                failed.set(failed.get() + usize::from(fails));
                let answer = if row % 10 < self.cached { 0 } else { self.answer };
                take(if fails { self.failure } else { answer }).await;
                if fails { Err(()) } else { Ok(()) }
            };
            match breaker {
                Some(breaker) => breaker.call(call).await.is_ok(),
                None => call.await.is_ok(),
            }
        };
        let results: Vec<bool> =
            stream::iter(0..ROWS).map(serve).buffer_unordered(self.at_once).collect().await;
        (results.into_iter().filter(|it| *it).count(), failed.get())
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_loses_few_good_rows_to_a_run_of_bad_ones_or_a_blip() {
    fastrand::seed(1);
    let troubles =
        [(0..25, 0..0), (0..500, 0..0), (900..1_400, 0..0), (0..0, 0..700), (0..0, 1_000..3_000)];
    for (at_once, answer, failure) in
        [(1, 5, 5), (1, 50, 2), (16, 50, 50), (16, 50, 5), (200, 300, 20)]
    {
        for (bad_rows, outage) in troubles.clone() {
            let job = Job { at_once, answer, failure, bad_rows, outage, ..Job::default() };
            let (plain, failed) = job.run(None).await;
            for config in [Config::builder(), Config::builder().failure_rate(50.0)] {
                let (served, _) = job.run(Some(&build(config))).await;
                let allowed = 20 + 8 * at_once + failed / 10;
                assert!(served + allowed >= plain, "{served} of {plain}: {job:?}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_job_loses_over_twice_the_rows_that_its_trouble_is_worth() {
    let mut random = fastrand::Rng::with_seed(6);
    for seed in 0..80 {
        fastrand::seed(seed);
        let times = [(5, 0), (5, 1), (5, 5), (5, 500), (50, 2), (50, 200), (300, 20)];
        let troubles = [
            (0..25, 0..0),
            (0..500, 0..0),
            (900..1_000, 0..0),
            (0..0, 0..700),
            (0..0, 1_000..3_000),
        ];
        let ((answer, failure), (bad_rows, outage)) =
            (random.choice(times).unwrap(), random.choice(troubles).unwrap());
        let (at_once, own_work) = (random.usize(1..40), random.choice([0, 2, 40]).unwrap());
        let cached = random.choice([0, 9]).unwrap();
        let meanwhile = at_once * outage.clone().count() / (own_work + answer) as usize;
        let job = Job { at_once, answer, failure, bad_rows, outage, own_work, cached };
        let (plain, failed) = job.run(None).await;
        let (served, _) = job.run(Some(&build(Config::builder()))).await;
        let allowed = 100 + 8 * at_once + 2 * failed.max(meanwhile);
        assert!(served + allowed >= plain, "{served} of {plain}: {job:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_costs_a_job_no_more_rows_than_it_would_have_done_meanwhile() {
    fastrand::seed(1);
    for outage in [0..16_000, 1_000..17_000] {
        let job = Job { at_once: 4, answer: 20, failure: 3_000, outage, ..Job::default() };
        let (served, _) = job.run(Some(&build(Config::builder()))).await;
        assert!(served >= ROWS / 2, "{served}: {job:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_gets_few_of_a_jobs_calls_and_leaves_it_no_slower_than_usual() {
    fastrand::seed(1);
    let job = Job { at_once: 8, answer: 50, failure: 10, outage: 500..u64::MAX, ..Job::default() };
    let began = Instant::now();
    let (served, failed) = job.run(Some(&build(Config::builder()))).await;
    assert_eq!(served, 80);
    assert!(failed < 400 + ROWS / 20, "{failed}");
    assert!(began.elapsed() <= ms(50 * ROWS as u64 / 8), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn calls_that_keep_their_own_pace_are_refused_at_once() {
    fastrand::seed(1);
    let (breaker, mut calls) = (build(Config::builder()), tokio::task::JoinSet::new());
    for nth in 0..3_000 {
        let breaker = breaker.clone();
        calls.spawn(async move {
            let (began, has_run) = (Instant::now(), &mut false);
            let call = breaker.call(async {
                *has_run = true;
                sleep(ms(if nth < 500 { 50 } else { 3 })).await;
                if nth < 500 { Ok(()) } else { Err(()) }
            });
            _ = call.await;
            (!*has_run).then(|| began.elapsed())
        });
        sleep(ms(fastrand::u64(..10))).await;
    }
    let refusals: Vec<_> = calls.join_all().await.into_iter().flatten().collect();
    assert!(refusals.len() > 2_000 && refusals.iter().all(|it| it.is_zero()));
}

#[tokio::test(start_paused = true)]
async fn a_stated_open_for_and_a_control_refuse_a_loop_at_once() {
    let job = Job { at_once: 1, answer: 5, failure: 5, bad_rows: 0..ROWS, ..Job::default() };
    let (stated, forced) = (build(Config::builder().open_for(ms(5_000))), build(Config::builder()));
    forced.force_open();
    for (breaker, reached) in [(stated, 20), (forced, 0)] {
        let began = Instant::now();
        assert_eq!(job.run(Some(&breaker)).await, (0, reached));
        assert_eq!(began.elapsed(), ms(5 * reached as u64));
        assert_ne!(breaker.state(), State::Closed);
    }
}
