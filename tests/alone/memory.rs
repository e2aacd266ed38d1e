//! Allocation and memory, under a counting allocator.

use std::alloc::System;

use circuit_runtime::{Breaker, CallError, Config, State, circuit_breaker};
use circuit_tests::{Answer, Fault, finish, kind, named, pending_once, secs, succeed, trip};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() {
    let tests: [(&str, fn()); 5] = [
        ("calls_allocate_nothing", calls_allocate_nothing),
        ("calls_with_a_timeout_allocate_nothing", calls_with_a_timeout_allocate_nothing),
        ("a_default_breaker_takes_under_3_kb", a_default_breaker_takes_under_3_kb),
        (
            "a_key_takes_under_2_kb_however_many_calls_run",
            a_key_takes_under_2_kb_however_many_calls_run,
        ),
        ("a_flood_of_keys_leaves_memory_flat", a_flood_of_keys_leaves_memory_flat),
    ];
    for (name, test) in tests {
        if std::env::args().any(|argument| argument == "--list") {
            println!("{name}: test");
        } else {
            test();
            println!("test {name} ... ok");
        }
    }
}

fn measure(work: impl FnOnce()) -> Stats {
    let region = Region::new(ALLOCATOR);
    work();
    region.change()
}

fn growth(stats: Stats) -> isize {
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

#[circuit_breaker(name = "plain", failure_rate = 50, open_for = "1h")]
async fn plain(answer: Answer) -> Answer {
    pending_once().await;
    answer
}

#[circuit_breaker(name = "full", failure_rate = 50, window = "1h", open_for = "1h", slow_call = "1h", max_concurrent = 9, key = key, fallback = spare)]
fn full(key: u32, answer: Answer) -> Answer {
    finish(plain(answer))
}

fn spare(_key: u32, _answer: Answer, why: CallError<Fault>) -> Answer {
    Err(why.into_error())
}

fn calls_allocate_nothing() {
    let mixed = || {
        for call in 0..10_000 {
            // After two failures in a row, a breaker now and then saves an error's text.
            let answer =
                |failing: u32| if call % 10 == failing { Err(Fault::Down) } else { Ok(()) };
            assert_eq!([finish(plain(answer(9))), full(1, answer(4))], [answer(9), answer(4)]);
        }
    };
    let refused = || {
        for _ in 0..10_000 {
            assert!(kind(&finish(plain(Ok(())))).and(kind(&full(1, Ok(())))).is_some());
        }
    };
    mixed();
    assert_eq!(measure(mixed), Stats::default());
    for breaker in [named("plain"), named("full").for_key(1)] {
        breaker.reset();
        trip(&breaker);
    }
    assert_eq!(measure(refused), Stats::default());
}

fn calls_with_a_timeout_allocate_nothing() {
    #[circuit_breaker(name = "timed", key = host, timeout = "1h", retries = 2, fallback = |_| Ok(()))]
    async fn timed(host: &str) -> Answer {
        pending_once().await;
        Ok(())
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _inside = runtime.enter();
    let calls = || (0..10_000).for_each(|_| finish(timed("example.com")).unwrap());
    calls();
    assert_eq!(measure(calls), Stats::default());
}

fn a_default_breaker_takes_under_3_kb() {
    let mut breaker: Option<Breaker> = None;
    let bytes: isize = growth(measure(|| {
        succeed(breaker.insert(Breaker::new("payments", Config::default())), 1_000)
    }));
    println!("a default breaker takes {bytes} bytes");
    assert!(bytes < 3_000);
    assert_eq!(growth(measure(|| drop(breaker))), -bytes, "it is freed when dropped");

    let list =
        |number: u32| circuit_runtime::register(format!("service-{number}"), Config::default());
    let listed = growth(measure(|| (0..1_000).for_each(|it| succeed(&list(it).unwrap(), 1))));
    println!("with its place in the registry, {} bytes", listed / 1_000);
    assert!(listed / 1_000 < 3_000);
}

fn a_key_takes_under_2_kb_however_many_calls_run() {
    let (breaker, mut permits) =
        (Breaker::new("busy", Config::default()), Vec::with_capacity(100_000));
    drop(breaker.for_key("the first key makes the table"));
    let bytes = growth(measure(|| {
        let key = breaker.for_key("tenant");
        permits.extend((0..100_000).map(|_| key.try_acquire().unwrap()));
    }));
    println!("a key with 100,000 calls in flight takes {bytes} bytes");
    assert!(bytes < 2_000);
}

fn a_flood_of_keys_leaves_memory_flat() {
    let (breaker, long) = (
        Breaker::new("flood", Config::builder().open_for(secs(3_600)).build().unwrap()),
        "k".repeat(1 << 20),
    );
    let flood = |keys: std::ops::Range<u32>| {
        for key in keys {
            let padding = if key % 50_000 == 0 { &long } else { "" };
            succeed(&breaker.for_key(format_args!("{padding}{key}")), 1);
        }
    };
    (0..100).for_each(|key| _ = trip(&breaker.for_key(format_args!("open-{key}"))));
    let at_cap = growth(measure(|| flood(0..100_000)));
    let beyond = growth(measure(|| flood(100_000..1_000_000)));
    println!("10,000 keys take {at_cap} bytes, and 900,000 more add {beyond}");
    assert!(at_cap < 10_000 * 2_100 && beyond < at_cap / 50);
    let keys = breaker.keys();
    assert_eq!(keys.len(), 10_000);
    assert_eq!(keys.iter().filter(|key| key.state() != State::Closed).count(), 100);
}
