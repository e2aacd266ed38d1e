//! Times contenders in interleaved rounds, so that a noisy moment falls on all of them alike.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Barrier;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

const ROUNDS: usize = 21;
/// How long one contender runs in one round.
const SLICE: Duration = Duration::from_millis(20);
const WARM_UP_CALLS: u64 = 20_000;

/// Makes a number of calls on the thread of this index, and asserts the outcome of each.
pub type Contender = Box<dyn Fn(usize, u64) + Sync>;

/// The median nanoseconds for each call, as one thread sees them, of every contender.
///
/// `between` runs after each round, off the clock.
pub fn race(contenders: &[&Contender], threads: usize, between: impl Fn()) -> Vec<f64> {
    let calls_in_a_slice = |contender: &&Contender| {
        (SLICE.as_nanos() as f64 / time(contender, threads, WARM_UP_CALLS)) as u64
    };
    let calls: Vec<u64> = contenders.iter().map(calls_in_a_slice).collect();
    let mut samples: Vec<Vec<f64>> = vec![Vec::new(); contenders.len()];
    for round in 0..ROUNDS {
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            samples[index].push(time(contenders[index], threads, calls[index]));
        }
        between();
    }
    samples.into_iter().map(median).collect()
}

/// The middle value.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn time(contender: &Contender, threads: usize, calls: u64) -> f64 {
    let barrier = Barrier::new(threads);
    let run = |index: usize| {
        barrier.wait();
        let began = Instant::now();
        contender(index, calls);
        began.elapsed()
    };
    let total: Duration = thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        running.into_iter().map(|thread| thread.join().expect("a call had the wrong outcome")).sum()
    });
    total.as_nanos() as f64 / (calls * threads as u64) as f64
}

/// Polls a future to its end, with no runtime's scheduling in the figure.
#[inline(always)]
pub fn drive<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let mut context = Context::from_waker(Waker::noop());
    loop {
        // Without this, a future that is polled where it is made need not be built at all.
        if let Poll::Ready(output) = black_box(future.as_mut()).poll(&mut context) {
            return output;
        }
    }
}

/// Prints one row of a Markdown table.
pub fn print_row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", cells.into_iter().collect::<Vec<String>>().join(" | "));
}

/// Prints the head of a Markdown table.
pub fn print_head(titles: &[&str]) {
    println!();
    print_row(titles.iter().map(|title| (*title).to_owned()));
    println!("|{}", "---|".repeat(titles.len()));
}
