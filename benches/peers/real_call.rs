//! The call that services make: it waits once, with a timeout, retries, a fallback and the
//! Prometheus recorder. The peers have only a breaker, so the rest is wired around them by hand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use circuit_benches::{Contender, print_head, print_row, race};
use circuit_runtime::{CallError, circuit_breaker};
use metrics::{counter, gauge, histogram, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::contenders::{WAIT, WINDOW};
use crate::workload::{Answer, Case, Fault, Request, dependency, run};

pub const TITLE: &str = "real call";

const TIMEOUT: Duration = Duration::from_secs(2);
const RETRIES: u32 = 2;
const BACKOFF: Duration = Duration::from_millis(100);
const KEYS: usize = 100;
/// No request has this id, so a call that falls back fails the benchmark.
const SPARE: Answer = Ok(u64::MAX);

type Recorder = Arc<PrometheusRecorder>;

/// Prints the table. It has to be called inside a runtime, whose timers all threads share.
pub fn compare() {
    let builder = PrometheusBuilder::new().set_buckets(&[0.01, 0.1, 1.0]).expect("some buckets");
    let recorder = Arc::new(builder.build_recorder());
    let exporter = recorder.handle();
    // A service has nearer timers than a call's. Without one, each timeout would wake the runtime.
    let ticking = tokio::spawn(async {
        loop {
            sleep(TIMEOUT / 4).await;
        }
    });

    let entrants = [plain, keyed, failsafe, recloser, circuitbreaker_rs];
    let field = entrants.map(|entrant| entrant(&recorder));
    let peers = ["failsafe", "recloser", "circuitbreaker-rs"];
    print_head(&[&["Case", "Threads", "circuit"], &peers[..], &["Ratio"]].concat());
    for threads in 1..=2 {
        let times = race(&field.each_ref(), threads, || exporter.run_upkeep());
        let (ours, theirs) = times.split_at(2);
        let fastest = theirs.iter().copied().fold(f64::INFINITY, f64::min);
        for (title, ours) in [TITLE.to_owned(), format!("{TITLE} with a key")].into_iter().zip(ours)
        {
            let times = [ours].into_iter().chain(theirs).map(|time| format!("{time:.0}"));
            let ratio = format!("**{:.2}**", ours / fastest);
            print_row([title, threads.to_string()].into_iter().chain(times).chain([ratio]));
        }
    }
    ticking.abort();
    let page = exporter.render();
    assert!(page.contains(r#"circuit_breaker_call_duration_seconds_count{name="real"}"#));
    assert!(page.contains(r#"call_seconds_count{name="recloser"}"#));
}

/// The recorder is local, because a global one could not be removed for the other cases.
fn contender(
    recorder: &Recorder,
    call: impl AsyncFn(Request) -> Answer + Sync + 'static,
) -> Contender {
    let (recorder, runtime) = (Arc::clone(recorder), Handle::current());
    Box::new(move |_, calls| {
        let _timers = runtime.enter();
        with_local_recorder(&*recorder, || run(Case::PendingOnce, calls, &call));
    })
}

fn plain(recorder: &Recorder) -> Contender {
    #[circuit_breaker(name = "real", timeout = TIMEOUT, retries = RETRIES, fallback = spare)]
    async fn call(request: Request) -> Answer {
        dependency(request).await
    }

    async fn spare(_: Request, _: CallError<Fault>) -> Answer {
        SPARE
    }

    contender(recorder, call)
}

/// Each thread calls the same hosts in turn.
fn keyed(recorder: &Recorder) -> Contender {
    #[circuit_breaker(name = "keyed", key = host, timeout = TIMEOUT, retries = RETRIES, fallback = spare)]
    async fn call(host: &str, request: Request) -> Answer {
        dependency(request).await
    }

    async fn spare(_: &str, _: Request, _: CallError<Fault>) -> Answer {
        SPARE
    }

    let hosts: [String; KEYS] = std::array::from_fn(|number| format!("host-{number:03}.example"));
    contender(recorder, async move |request: Request| {
        call(&hosts[request.id() as usize % KEYS], request).await
    })
}

/// Puts retries, a fallback and three metrics around `attempt`. The handles are looked up once.
fn wired(
    recorder: &Recorder,
    name: &'static str,
    attempt: impl AsyncFn(Request) -> Option<u64> + Sync + 'static,
) -> Contender {
    let (successes, failures, in_flight, seconds) = with_local_recorder(&**recorder, || {
        (
            counter!("calls", "name" => name, "outcome" => "success"),
            counter!("calls", "name" => name, "outcome" => "failure"),
            gauge!("in_flight", "name" => name),
            histogram!("call_seconds", "name" => name),
        )
    });
    contender(recorder, async move |request| {
        for retry in 0..=RETRIES {
            if retry > 0 {
                sleep(BACKOFF * retry).await;
            }
            in_flight.increment(1);
            let began = Instant::now();
            let answer = attempt(request).await;
            seconds.record(began.elapsed());
            in_flight.decrement(1);
            if let Some(value) = answer {
                successes.increment(1);
                return Ok(value);
            }
            failures.increment(1);
        }
        SPARE
    })
}

async fn in_time(request: Request) -> Answer {
    timeout(TIMEOUT, dependency(request)).await.unwrap_or(Err(Fault::Down))
}

fn failsafe(recorder: &Recorder) -> Contender {
    use failsafe::futures::CircuitBreaker;
    use failsafe::{Config, backoff, failure_policy};

    let policy =
        failure_policy::success_rate_over_time_window(0.5, 20, WINDOW, backoff::constant(WAIT));
    let breaker = Config::new().failure_policy(policy).build();
    wired(recorder, "failsafe", async move |request| breaker.call(in_time(request)).await.ok())
}

fn recloser(recorder: &Recorder) -> Contender {
    use recloser::{AsyncRecloser, Recloser};

    let breaker = AsyncRecloser::from(Recloser::custom().error_rate(0.5).closed_len(100).build());
    wired(recorder, "recloser", async move |request| breaker.call(in_time(request)).await.ok())
}

fn circuitbreaker_rs(recorder: &Recorder) -> Contender {
    use circuitbreaker_rs::{CircuitBreaker, DefaultPolicy};

    let breaker = CircuitBreaker::<DefaultPolicy, Fault>::builder().failure_threshold(0.5).build();
    wired(recorder, "circuitbreaker-rs", async move |request| {
        breaker.call_async(|| in_time(request)).await.ok()
    })
}
