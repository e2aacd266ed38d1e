//! Which calls wait during an outage, and what their waiting does to the recovery.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use axum::http::{Response, StatusCode};
use circuit_runtime::testing::isolate;
use circuit_runtime::{State, circuit_breaker, with_deadline};
use circuit_tests::*;
use futures_util::future::join_all;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, timeout};

type Reply = Answer<Response<()>>;

/// What a server does for a request that arrives after this long: a status, and the wait that it
/// asks for. For status 0 it never answers.
type Weather = fn(Duration) -> (u16, Option<u64>);

struct Server {
    began: Instant,
    weather: Weather,
    hung: Cell<u32>,
}

impl Server {
    async fn get(&self) -> Reply {
        let (status, wait) = (self.weather)(self.began.elapsed());
        let Ok(status) = StatusCode::from_u16(status) else {
            self.hung.update(|it| it + 1);
            return std::future::pending().await;
        };
        sleep(ms(if status.is_success() { 300 } else { 2 })).await;
        let mut response = Response::builder().status(status).body(()).unwrap();
        wait.inspect(|&it| drop(response.headers_mut().insert("retry-after", it.into())));
        Ok(response)
    }
}

/// When a call began, how long it took, and whether it was served.
type Call = (Duration, Duration, bool);

/// Makes 50 calls a second. Gives those that ended, and how many reached the server while it hung.
async fn traffic(
    seconds: u64,
    weather: Weather,
    call: impl AsyncFn(&Server) -> Reply + Copy + 'static,
) -> (Vec<Call>, u32) {
    let server = Rc::new(Server { began: Instant::now(), weather, hung: Cell::new(0) });
    let calls = Rc::new(RefCell::new(Vec::new()));
    let send = async {
        for _ in 0..seconds * 50 {
            let (server, calls) = (server.clone(), calls.clone());
            spawn_local(async move {
                let began = server.began.elapsed();
                let is_served = call(&server).await.is_ok_and(|it| it.status().is_success());
                calls.borrow_mut().push((began, server.began.elapsed() - began, is_served));
            });
            sleep(ms(20)).await;
        }
        sleep(secs(300)).await;
    };
    LocalSet::new().run_until(send).await;
    (calls.take(), server.hung.get())
}

fn last_lost(calls: &[Call]) -> Duration {
    calls.iter().filter(|it| !it.2).map(|it| it.0).max().unwrap()
}

fn during(time: Duration, from: u64, to: u64) -> bool {
    (secs(from)..secs(to)).contains(&time)
}

#[tokio::test(start_paused = true)]
async fn waiters_that_are_about_to_leave_do_not_keep_a_paused_dependency_down() {
    #[circuit_breaker(name = "api", protocol = http, timeout = "2s", retries = 2, deadline = "3s")]
    async fn own_deadline(server: &Server) -> Reply {
        server.get().await
    }

    #[circuit_breaker(name = "api", protocol = http, timeout = "2s", retries = 2)]
    async fn get(server: &Server) -> Reply {
        server.get().await
    }

    let weather: Weather = |time| if during(time, 10, 11) { (429, Some(5)) } else { (200, None) };
    for way in 0..3 {
        let _guard = isolate();
        let call = async move |server: &Server| match way {
            0 => own_deadline(server).await,
            1 => with_deadline(secs(3), get(server)).await,
            _ => timeout(secs(3), get(server)).await.unwrap_or(Err(Fault::Down)),
        };
        let last = last_lost(&traffic(40, weather, call).await.0);
        assert!(last < secs(16), "{way}: {last:?}");
    }
}

#[circuit_breaker(name = "api", protocol = http, wait_while_open = "3s", deadline = "3s")]
async fn waits_briefly(server: &Server) -> Reply {
    server.get().await
}

#[tokio::test(start_paused = true)]
async fn waiting_as_long_as_the_deadline_recovers_from_an_outage() {
    let _guard = isolate();
    let weather: Weather = |time| (if during(time, 10, 20) { 500 } else { 200 }, None);
    let last = last_lost(&traffic(60, weather, waits_briefly).await.0);
    assert!(last < secs(24), "{last:?}");
}

#[tokio::test(start_paused = true)]
async fn waiting_as_long_as_the_deadline_recovers_from_a_control_with_nothing_learned() {
    let (_guard, breaker) = (isolate(), named("api"));
    breaker.force_open();
    let lift = async { (sleep(secs(10)).await, breaker.reset()) };
    let ((calls, _), _) = tokio::join!(traffic(40, |_| (200, None), waits_briefly), lift);
    assert!(last_lost(&calls) < secs(11), "{:?}", last_lost(&calls));
}

#[tokio::test(start_paused = true)]
async fn waiting_sends_a_hung_dependency_no_more_calls() {
    let _guard = isolate();
    let weather: Weather = |time| (if during(time, 10, 45) { 0 } else { 200 }, None);
    let (calls, hung) = traffic(70, weather, waits_briefly).await;
    assert!(hung < 110 && last_lost(&calls) < secs(50), "{hung} {:?}", last_lost(&calls));
}

#[tokio::test(start_paused = true)]
async fn once_it_is_open_a_503_that_names_a_wait_holds_no_call_and_nor_does_a_429_with_a_fallback()
{
    #[circuit_breaker(name = "api", protocol = http, timeout = "2s", retries = 2)]
    async fn get(server: &Server) -> Reply {
        server.get().await
    }

    #[circuit_breaker(name = "api", protocol = http, retries = 2, fallback = |_| Err(Fault::Declined))]
    async fn get_or_else(server: &Server) -> Reply {
        server.get().await
    }

    let slowest = |(calls, _): (Vec<Call>, u32)| {
        calls.iter().filter(|it| it.0 > secs(1)).map(|it| it.1).max()
    };
    let guard = isolate();
    assert_eq!(slowest(traffic(12, |_| (503, Some(5)), get).await), Some(ms(2)));
    drop(guard);
    let _guard = isolate();
    assert_eq!(slowest(traffic(200, |_| (429, Some(60)), get_or_else).await), Some(ms(2)));
}

#[tokio::test(start_paused = true)]
async fn a_hang_that_follows_a_pause_is_refused_like_any_hang() {
    #[circuit_breaker(name = "api", protocol = http, retries = 2)]
    async fn get(server: &Server) -> Reply {
        server.get().await
    }

    let weather: Weather = |time| match time.as_secs() {
        ..10 => (200, None),
        10..12 => (429, Some(30)),
        _ => (0, None),
    };
    for usual in [None, Some(10)] {
        let _guard = isolate();
        let weather = match usual {
            None => weather,
            // With answers as quick as failures, no trial passes by outliving those.
            Some(millis) => {
                accustom(&named("api"), millis).await;
                |time| if time < secs(2) { (429, Some(30)) } else { (0, None) }
            }
        };
        let (calls, hung) = traffic(200, weather, get).await;
        let late: Vec<_> = calls.iter().filter(|it| it.0 > secs(50)).collect();
        assert!(late.len() > 7_350 && late.iter().all(|it| it.1.is_zero()), "{}", late.len());
        assert!(hung < 1_800, "{hung}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_sits_out_more_pauses_than_its_retries_would_have() {
    #[circuit_breaker(name = "api", protocol = http, retries = 2)]
    async fn get(server: &Server) -> Reply {
        server.get().await
    }

    let _guard = isolate();
    let (calls, _) = traffic(100, |_| (429, Some(20)), get).await;
    let longest = calls.iter().map(|it| it.1).max().unwrap();
    assert!((secs(40)..ms(42_100)).contains(&longest), "{longest:?}");
}

#[tokio::test(start_paused = true)]
async fn an_outage_uses_up_no_retries_and_a_poison_message_does() {
    #[circuit_breaker(name = "mailer", retries = 3, wait_while_open = "1h")]
    async fn deliver(letter: u32, began: Instant, (outage, millis): (u64, u64)) -> Answer {
        let is_sound = (letter > 2_000 || !letter.is_multiple_of(100))
            && !during(began.elapsed(), 60, 60 + outage);
        sleep(ms(if is_sound { millis } else { 2 })).await;
        if is_sound { Ok(()) } else { Err(Fault::Down) }
    }

    for case @ (outage, millis) in [(1_200, 100), (3, 100), (1_200, 5_000), (0, 100)] {
        let (_guard, began, next) = (isolate(), Instant::now(), Cell::new(1));
        let letters = if millis == 100 { 19_200 } else { 2_200 };
        let worker = async |_| {
            let mut dead = Vec::new();
            while let Some(letter) = Some(next.replace(next.get() + 1)).filter(|it| *it <= letters)
            {
                dead.extend(deliver(letter, began, case).await.err().map(|_| letter));
            }
            dead
        };
        let mut dead = join_all((0..16).map(worker)).await.concat();
        dead.sort_unstable();
        assert_eq!(dead, (100..=2_000).step_by(100).collect::<Vec<_>>(), "{case:?}");
        let work = ms(u64::from(letters) * millis / 16);
        assert!(
            began.elapsed() < secs(outage + 20) + work * 11 / 10,
            "{case:?}: {:?}",
            began.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_cannot_tell_its_own_fault_from_an_outage_and_stops_with_its_patience() {
    #[circuit_breaker(name = "mailer", retries = 1, backoff = "0s", wait_while_open = "1m")]
    async fn deliver() -> Answer {
        Err(Fault::Down)
    }

    for state in [State::Closed, State::Bypassed] {
        let (_guard, began) = (isolate(), Instant::now());
        (state == State::Bypassed).then(|| named("mailer").bypass());
        assert_eq!(deliver().await, Err(Fault::Down));
        assert!((secs(59)..=secs(60)).contains(&began.elapsed()), "{:?}", began.elapsed());
    }
}
