//! Whether a call costs more with a larger window, more breakers or more keys:
//! `cargo bench -p circuit-benches --bench scaling`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use circuit_benches::{Contender, drive, print_head, print_row, race};
use circuit_runtime::{Breaker, CallError, CircuitError, Config, Window, circuit_breaker};

fn main() {
    print_head(&["From", "To", "ns before", "ns after", "Ratio"]);
    let (calls, time) =
        (|n| window(Window::Calls(n)), |n| window(Window::Time(Duration::from_secs(n))));
    compare("window of 100 calls", "100,000 calls", [calls(100), calls(100_000)]);
    compare("window of 10 s", "1 h", [time(10), time(3_600)]);
    more_breakers();

    let long = "k".repeat(1 << 20);
    compare(
        "100 keys, calls on 100",
        "10,000 keys, calls on 100",
        [keys(100, 100), keys(10_000, 100)],
    );
    compare(
        "100 keys, calls on all",
        "10,000 keys, calls on all",
        [keys(100, 100), keys(10_000, 10_000)],
    );
    compare(
        "a new key each call, cap 100",
        "cap 10,000",
        [flood(100, &long), flood(10_000, &long)],
    );
    compare(
        "a new key each call, cap 10,000",
        "with 100,000 keys in use",
        [flood(10_000, ""), crowded()],
    );
    two_threads();
}

fn compare(from: &str, to: &str, [small, large]: [Contender; 2]) {
    print_change(from, to, &race(&[&small, &large], 1, || ()));
}

fn print_change(from: &str, to: &str, times: &[f64]) {
    let figures = [
        format!("{:.1}", times[0]),
        format!("{:.1}", times[1]),
        format!("**{:.2}**", times[1] / times[0]),
    ];
    print_row([from.to_owned(), to.to_owned()].into_iter().chain(figures));
}

fn call(breaker: &Breaker, fails: bool) {
    let answer = if fails { Err(()) } else { Ok(()) };
    assert!(drive(breaker.call(async { answer })) == answer.map_err(CallError::Failed));
}

/// Every tenth call fails, because a window of nothing but successes is never written to.
fn window(window: Window) -> Contender {
    let breaker =
        Breaker::new("window", Config::builder().window(window).build().expect("a valid window"));
    Box::new(move |_, calls| (0..calls).for_each(|id| call(&breaker, id % 10 == 9)))
}

fn more_breakers() {
    #[circuit_breaker(name = "annotated")]
    async fn annotated(id: u64) -> Result<u64, CircuitError> {
        Ok(id)
    }

    let contender: Contender =
        Box::new(|_, calls| (0..calls).for_each(|id| assert!(drive(annotated(id)) == Ok(id))));
    // A breaker cannot be unlisted, so these two cannot be interleaved. Each is raced against an
    // unlisted breaker instead, which shows how the machine's speed changed in between.
    let unlisted = Breaker::new("unlisted", Config::default());
    let yardstick: Contender =
        Box::new(move |_, calls| (0..calls).for_each(|_| call(&unlisted, false)));
    let before = race(&[&contender, &yardstick], 1, || ());
    for number in 1..10_000 {
        call(
            &circuit_runtime::register(format!("other-{number}"), Config::default())
                .expect("a new name"),
            false,
        );
    }
    let after = race(&[&contender, &yardstick], 1, || ());
    print_change("1 breaker", "10,000 breakers", &[before[0], after[0] * before[1] / after[1]]);
}

/// Two threads that share nothing, against two on different keys of one breaker.
fn two_threads() {
    let own = [keys(2, 1), keys(2, 1)];
    let apart: Contender = Box::new(move |thread, calls| own[thread](thread, calls));
    let times = race(&[&apart, &keys(2, 1)], 2, || ());
    print_change("2 threads on 2 breakers", "on 2 keys of one", &times);
}

/// Each thread calls `used` of the keys in turn, starting from its own.
fn keys(known: usize, used: usize) -> Contender {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let name = format!("keyed-{}", MADE.fetch_add(1, Relaxed));
    let breaker = circuit_runtime::register(name, Config::default()).expect("a new name");
    let hosts: Vec<String> = (0..known).map(|number| format!("host-{number:05}.example")).collect();
    for host in &hosts {
        (0..101).for_each(|_| call(&breaker.for_key(host), false));
    }
    Box::new(move |thread, calls| {
        let hosts = hosts[thread..][..used].iter().cycle().take(calls as usize);
        hosts.for_each(|host| call(&breaker.for_key(host), false));
    })
}

/// One key in 10,000 is `long`.
fn flood(cap: u32, long: &str) -> Contender {
    let breaker =
        Breaker::new("flood", Config::builder().max_keys(cap).build().expect("a valid cap"));
    let (long, next) = (long.to_owned(), AtomicU64::new(0));
    Box::new(move |_, calls| {
        let first = next.fetch_add(calls, Relaxed);
        for id in first..first + calls {
            let padding = if id % 10_000 == 0 { &long } else { "" };
            call(&breaker.for_key(format_args!("{padding}{id}")), false);
        }
    })
}

/// A flood, beside ten times as many calls in flight as the table has room for.
fn crowded() -> Contender {
    let (breaker, next) = (Breaker::new("crowded", Config::default()), AtomicU64::new(0));
    let in_flight: Vec<_> = (1..=100_000).map(|id| breaker.for_key(-id).try_acquire()).collect();
    Box::new(move |_, calls| {
        std::hint::black_box(&in_flight);
        let first = next.fetch_add(calls, Relaxed);
        (first..first + calls).for_each(|id| call(&breaker.for_key(id), false));
    })
}
