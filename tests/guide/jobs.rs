//! The programs of the guide, as they stand there, against servers on loopback.
//!
//! The ignored tests need nginx, Varnish, Redis or PostgreSQL:
//! `pg_virtualenv cargo test -p circuit-guide -- --include-ignored`.

mod as_printed;
mod grpc;
mod queue;
mod servers;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::{StatusCode, Uri};
use circuit_runtime::testing::isolate;
use servers::*;

/// Declares a module with the job's program and the given tests.
macro_rules! job {
    ($job:ident $($test:item)*) => {
        #[allow(dead_code, unused_imports)]
        mod $job {
            use super::*;
            include!(concat!(env!("OUT_DIR"), "/", stringify!($job)));
            $($test)*
        }
    };
}

/// Answers the nth request with its path and the nth status, or the last. For 0 it never answers.
async fn server(statuses: &'static [u16]) -> (String, std::sync::Arc<AtomicU32>) {
    let requests = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&requests);
    let answer = async move |uri: Uri| {
        let nth = (counter.fetch_add(1, Relaxed) as usize).min(statuses.len() - 1);
        let Ok(status) = StatusCode::from_u16(statuses[nth]) else {
            return std::future::pending().await;
        };
        (status, uri.path().to_owned())
    };
    let address = circuit_examples::serve(axum::Router::new().fallback(answer), 0).await.unwrap();
    (format!("http://{address}"), requests)
}

/// Waits for a real server to bring something about.
async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let began = std::time::Instant::now();
    while !is_so().await {
        assert!(began.elapsed().as_secs() < 120, "it did not come about in two minutes");
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

/// Makes 25 calls at once, and checks that each gives one of the `expected` answers within `seconds`.
async fn all_give(expected: &[&str], seconds: f64, call: impl AsyncFn() -> String) {
    let calls = futures_util::future::join_all((0..25).map(|_| call()));
    let answers = tokio::time::timeout(std::time::Duration::from_secs_f64(seconds), calls).await;
    let answers = answers.expect("a call took too long");
    assert!(answers.iter().all(|it| expected.contains(&it.as_str())), "{answers:?}");
}

/// Puts a site through each trouble. Calls must give one of the answers `in_trouble` within `seconds`,
/// and `when_well` again by themselves afterwards.
async fn survives(
    site: &Site,
    (in_trouble, seconds): (&[&str], f64),
    when_well: &str,
    call: impl AsyncFn() -> String,
) {
    for trouble in TROUBLES {
        until(async || call().await == when_well).await;
        site.set(Some(trouble));
        all_give(in_trouble, seconds, &call).await;
        site.set(None);
    }
    until(async || call().await == when_well).await;
}

fn or_error<E>(result: Result<String, E>) -> String {
    result.unwrap_or_else(|_| "error".into())
}

job! { call_an_http_api
    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn it_survives_each_trouble_behind_nginx() {
        let (_guard, site, client) = (isolate(), Site::behind("nginx").await, reqwest::Client::new());
        survives(&site, (&["error"], 5.0), "real", async || or_error(rate(&client, &site.url).await)).await;
    }

    #[tokio::test]
    #[ignore = "needs Varnish"]
    async fn it_fails_fast_once_open_behind_a_varnish_that_asks_for_a_wait() {
        let (_guard, site, client) = (isolate(), Site::behind("varnishd").await, reqwest::Client::new());
        let call = async || or_error(rate(&client, &site.url).await);
        all_give(&["real"], 5.0, call).await;
        site.set(Some(Trouble::Down));
        let busy = client.get(&site.url).send().await.unwrap();
        assert_eq!((busy.status().as_u16(), busy.headers()["retry-after"].as_bytes()), (503, &b"5"[..]));
        let mut handlers = tokio::task::JoinSet::new();
        until(async || {
            let (client, url) = (client.clone(), site.url.clone());
            handlers.spawn(async move { rate(&client, &url).await });
            circuit_runtime::breaker("rates").unwrap().state() == circuit_runtime::State::Open
        })
        .await;
        all_give(&["error"], 1.0, call).await;
        assert!(handlers.len() <= 20);
        site.set(None);
        until(async || call().await == "real").await;
    }

    #[tokio::test]
    async fn a_503_is_retried_and_a_404_is_not() {
        let ((url, requests), client) = (server(&[503, 200, 404]).await, reqwest::Client::new());
        assert_eq!(rate(&client, &url).await.unwrap(), "/");
        assert_eq!((rate(&client, &url).await.is_err(), requests.load(Relaxed)), (true, 3));
    }
}

job! { keep_your_own_error_type
    #[tokio::test]
    async fn a_404_is_an_answer_and_a_503_is_retried() {
        let (_guard, (url, requests), client) = (isolate(), server(&[503, 200, 404]).await, reqwest::Client::new());
        assert_eq!(user(&client, &url).await.unwrap(), "/");
        for _ in 0..40 {
            assert!(matches!(user(&client, &url).await, Err(Error::Api { status: 404, body, .. }) if body == "/"));
        }
        assert_eq!((requests.load(Relaxed), circuit_runtime::breaker("users").unwrap().snapshot().failed), (42, 1));
    }
}

job! { guard_a_whole_client
    /// A client of a server that answers the nth request with the nth status and body, or the last.
    async fn chat(answers: &'static [(u16, &str)]) -> (Chat, Arc<AtomicU32>) {
        let requests = Arc::new(AtomicU32::new(0));
        let counter = Arc::clone(&requests);
        let answer = async move || {
            let (status, body) = answers[(counter.fetch_add(1, Relaxed) as usize).min(answers.len() - 1)];
            let Ok(status) = StatusCode::from_u16(status) else { return std::future::pending().await };
            (status, body)
        };
        let address = circuit_examples::serve(axum::Router::new().fallback(answer), 0).await.unwrap();
        (Chat { client: reqwest::Client::new(), url: format!("http://{address}"), timeout: Duration::from_secs(5) }, requests)
    }

    const OVERLOADED: (u16, &str) = (200, r#"{"error":"overloaded"}"#);

    #[tokio::test]
    async fn the_servers_errors_inside_a_200_are_retried_but_never_for_a_write() {
        let (_guard, (chat, requests)) = (isolate(), chat(&[OVERLOADED, (200, "<html>"), (200, "7"), OVERLOADED]).await);
        assert_eq!(chat.user(7).await.unwrap(), 7);
        assert!(matches!(chat.post("news", "hello".into()).await, Err(Error::Api(code)) if code == "overloaded"));
        assert_eq!(requests.load(Relaxed), 4);
    }

    #[tokio::test]
    async fn the_callers_errors_are_not_retried_and_open_nothing() {
        let _guard = isolate();
        for answer in [&[(200, r#"{"error":"user_not_found"}"#)], &[(404, "")]] {
            let (chat, requests) = chat(answer).await;
            for _ in 0..40 {
                assert!(matches!(chat.history("news").await, Err(Error::Api(_) | Error::Send(_))));
            }
            let failed = circuit_runtime::breaker("chat").unwrap().for_key(&chat.url).snapshot().failed;
            assert_eq!((requests.load(Relaxed), failed), (40, 0));
        }
    }

    #[tokio::test]
    async fn each_client_has_its_own_breaker_and_its_own_timeout() {
        let (_guard, down, up) = (isolate(), chat(&[OVERLOADED]).await.0, chat(&[(200, r#"{"online":true}"#)]).await.0);
        until(async || matches!(down.post("news", String::new()).await, Err(Error::Circuit(it)) if it.is_refusal())).await;
        assert_eq!((down.is_online(7).await.unwrap(), up.is_online(7).await.unwrap()), (false, true));

        let hasty = Chat { timeout: Duration::from_millis(50), ..chat(&[(0, "")]).await.0 };
        let answer = tokio::time::timeout(up.timeout / 2, hasty.user(7)).await.unwrap();
        assert!(matches!(answer, Err(Error::Circuit(it)) if it.kind() == circuit_runtime::CircuitErrorKind::TimedOut));
    }
}

job! { pass_on_a_grpc_deadline
    use std::time::Duration;

    use tonic::Code;

    /// Makes a call every 10 ms, which allow 100 ms and `patience` in turn. Gives the codes of the second kind.
    async fn patient_codes(front: &HealthClient<Channel>, patience: u64, pairs: usize) -> Vec<Code> {
        let mut calls = Vec::new();
        for millis in [100, patience].repeat(pairs) {
            calls.push(tokio::spawn(grpc::check(front.clone(), millis)));
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        futures_util::future::try_join_all(calls).await.unwrap().into_iter().skip(1).step_by(2).collect()
    }

    #[tokio::test]
    async fn the_backend_gets_the_deadline_and_only_a_hang_costs_the_patient_callers() {
        let (_guard, backend, incoming) = (isolate(), grpc::Backend::start(), grpc::bind());
        let (front, url) = (grpc::client(&incoming.local_addr().unwrap().to_string()), backend.url.clone());
        tokio::spawn(async move { serve(incoming, &url).await });

        assert_eq!(grpc::check(front.clone(), 9_000).await, Code::Ok);
        let micros: u64 = backend.allowed.borrow().as_ref().unwrap().strip_suffix('u').unwrap().parse().unwrap();
        assert!((5_000_000..9_000_000).contains(&micros), "{micros}");
        front.clone().check(Ask::default()).await.unwrap();
        assert_eq!(*backend.allowed.borrow(), None);

        for (millis, pairs) in [(20, 50), (150, 150)] {
            backend.millis.send_replace(millis);
            assert_eq!(patient_codes(&front, 1_000, pairs).await, vec![Code::Ok; pairs]);
        }
        backend.millis.send_replace(60_000);
        until(async || patient_codes(&front, 1_000, 50).await.contains(&Code::Unavailable)).await;
        backend.millis.send_replace(20);
        until(async || patient_codes(&front, 1_000, 25).await == [Code::Ok; 25]).await;
    }
}

job! { take_a_payment_once
    #[tokio::test]
    async fn a_declined_card_is_declined_with_its_reason_and_opens_nothing() {
        let (_guard, (url, _)) = (isolate(), server(&[402]).await);
        for order in 0..25 {
            assert_eq!(pay(&format!("{url}/no-funds"), order).await.unwrap(), "declined: /no-funds");
        }
    }

    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn it_says_paid_only_for_what_the_provider_has_had() {
        let (_guard, site, paid) = (isolate(), Site::behind("nginx").await, AtomicU32::new(0));
        let call = async || {
            let answer = pay(&site.url, 7).await.unwrap();
            paid.fetch_add((answer == "paid").into(), Relaxed);
            answer
        };
        survives(&site, (&["not confirmed: ask the provider", "not sent: try later"], 13.0), "paid", call).await;
        assert_eq!(site.bodies.lock().unwrap().len(), paid.load(Relaxed) as usize);
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_is_not_taken_for_a_payment_that_was_not_sent() {
        let (_guard, (url, _)) = (isolate(), server(&[0]).await);
        assert_eq!(pay(&url, 0).await.unwrap(), "not confirmed: ask the provider");
    }

    #[tokio::test]
    async fn it_is_sent_once_or_known_not_to_be() {
        let (_guard, (url, requests)) = (isolate(), server(&[200, 503]).await);
        assert_eq!(pay(&url, 0).await.unwrap(), "paid");
        for order in 1..20 {
            assert!(pay(&url, order).await.unwrap().starts_with("not confirmed"));
        }
        circuit_runtime::breaker("payments").unwrap().force_open();
        assert_eq!((pay(&url, 20).await.unwrap(), requests.load(Relaxed)), ("not sent: try later".into(), 20));
    }
}

job! { stream_from_an_llm_with_failover
    async fn models(primary: &'static [u16], spare: &'static [u16]) -> Models {
        let urls = [server(primary).await.0 + "/primary", server(spare).await.0 + "/spare"];
        Models { client: Client::new(), urls }
    }

    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn the_spare_answers_through_each_trouble_of_the_primary() {
        let (_guard, site) = (isolate(), Site::behind("nginx").await);
        let models = Models { client: Client::new(), urls: [site.url.clone(), server(&[200]).await.0 + "/spare"] };
        let call = async || models.ask("Hello").await.unwrap().text().await.unwrap();
        survives(&site, (&["/spare"], 6.0), "real", call).await;
    }

    #[tokio::test]
    async fn an_error_event_in_a_200_goes_to_the_spare() {
        let events = "event: message_start\ndata: {}\n\nevent: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n";
        let app = axum::Router::new().fallback(async move || ([("content-type", "text/event-stream")], events));
        let (_guard, mut models) = (isolate(), models(&[200], &[200]).await);
        models.urls[0] = format!("http://{}", circuit_examples::serve(app, 0).await.unwrap());
        assert_eq!(models.ask("Hello").await.unwrap().text().await.unwrap(), "/spare");
    }

    #[tokio::test]
    async fn a_failure_or_a_costly_prompt_goes_to_the_spare() {
        let (_guard, models) = (isolate(), models(&[200, 503, 200], &[200]).await);
        for (bytes, expected) in [(9, "/primary"), (9, "/spare"), (400_000, "/spare")] {
            assert_eq!(models.ask(&"?".repeat(bytes)).await.unwrap().text().await.unwrap(), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn both_providers_share_one_deadline() {
        let (_guard, models, began) = (isolate(), models(&[0], &[0]).await, tokio::time::Instant::now());
        let error = models.ask("Hello").await.unwrap_err().to_string();
        assert_eq!(error, "circuit breaker \"spare\" gave up on a call at its deadline");
        assert_eq!(began.elapsed(), Duration::from_secs(10));
    }
}

job! { consume_a_queue
    #[tokio::test]
    #[ignore = "needs nginx and Redis"]
    async fn no_letter_is_lost_to_a_trouble_of_the_mailer_or_of_the_queue() {
        let (_guard, site, (mut store, _folder)) = (isolate(), Site::behind("nginx").await, durable_redis());
        let client = redis::Client::open(store.url()).unwrap();
        let _workers: tokio::task::JoinSet<_> = (0..4).map(|it| work(client.clone(), site.url.clone(), it)).collect();
        let delivered = || site.bodies.lock().unwrap().iter().collect::<std::collections::BTreeSet<_>>().len();
        for (round, trouble) in (0..).zip(TROUBLES) {
            site.set(Some(trouble));
            for letter in round * 50..round * 50 + 50 {
                store.command(&format!("XADD letters * letter {letter}")).unwrap();
            }
            // Each worker is holding a letter when the queue is killed or frozen.
            until(async || store.command("XPENDING letters mailers").unwrap().contains(":4")).await;
            let is_killed = trouble == Trouble::Down;
            store.signal(if is_killed { "KILL" } else { "STOP" }).unwrap();
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            site.set(None);
            until(async || delivered() == round * 50 + 4).await;
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            if is_killed { store.restart() } else { store.signal("CONT") }.unwrap();
            until(async || delivered() == round * 50 + 50).await;
            until(async || store.command("XPENDING letters mailers").unwrap().contains(":0")).await;
        }
        assert_eq!(store.command("XLEN dead").unwrap(), ":0\r\n");
    }

    #[tokio::test]
    #[ignore = "needs Redis"]
    async fn it_gives_up_on_poison_and_on_nothing_else_through_a_long_outage() {
        use std::{collections::BTreeSet, sync::Mutex, time::Duration};
        use tokio::time::sleep;

        let (_guard, store) = (isolate(), circuit_examples::redis::Redis::start().unwrap());
        let (delivered, is_up) = (Arc::new(Mutex::new(BTreeSet::new())), Arc::new(AtomicU32::new(1)));
        let (sent, up) = (delivered.clone(), is_up.clone());
        let post = async move |letter: String| {
            sleep(Duration::from_millis(20)).await;
            let is_sent = up.load(Relaxed) == 1 && !letter.ends_with("50");
            sent.lock().unwrap().extend(is_sent.then_some(letter));
            if is_sent { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }
        };
        let address = circuit_examples::serve(axum::Router::new().fallback(post), 0).await.unwrap();
        let client = redis::Client::open(store.url()).unwrap();
        let mut queue = client.get_multiplexed_async_connection().await.unwrap();
        for letter in 0..1_000 {
            let () = queue.xadd("letters", "*", &[("letter", letter)]).await.unwrap();
        }
        let url = format!("http://{address}");
        let _workers: tokio::task::JoinSet<_> = (0..16).map(|it| work(client.clone(), url.clone(), it)).collect();

        until(async || delivered.lock().unwrap().len() >= 300).await;
        is_up.store(0, Relaxed);
        sleep(Duration::from_secs(2)).await;
        // No worker is talking to Redis by now, so the rest of the outage can pass on virtual time.
        tokio::time::pause();
        sleep(Duration::from_secs(1_200)).await;
        tokio::time::resume();
        let pending: redis::streams::StreamPendingReply = queue.xpending("letters", "mailers").await.unwrap();
        assert!(pending.count() <= 16);
        is_up.store(1, Relaxed);

        // A poison letter that is left when the queue runs dry is told apart by the next good ones.
        until(async || {
            let () = queue.xadd("letters", "*", &[("letter", 0)]).await.unwrap();
            delivered.lock().unwrap().len() == 990 && queue.xlen("dead").await == Ok(10)
        })
        .await;
        let dead: redis::streams::StreamRangeReply = queue.xrange_all("dead").await.unwrap();
        let dead: BTreeSet<u32> = dead.ids.iter().map(|it| it.get("letter").unwrap()).collect();
        assert_eq!(dead, (50..1_000).step_by(100).collect());
    }
}

job! { serve_stale_data
    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn no_trouble_spoils_the_last_good_value() {
        let (_guard, site) = (isolate(), Site::behind("nginx").await);
        let (prices, next) = (Prices::new(&site.url), AtomicU32::new(1));
        assert_eq!(prices.get((1, 0)).await.unwrap(), "real");
        let known_and_new = async || {
            prices.fresh.invalidate_all();
            let (known, new) = tokio::join!(prices.get((1, 0)), prices.get((1, next.fetch_add(1, Relaxed))));
            format!("{} {}", or_error(known), or_error(new))
        };
        survives(&site, (&["real error"], 4.0), "real real", known_and_new).await;
    }

    #[tokio::test]
    async fn identical_calls_share_a_request_and_an_outage_gets_the_tenants_own_last_value() {
        let (_guard, (url, requests)) = (isolate(), server(&[200, 503]).await);
        let prices = Prices::new(&url);
        let answers = futures_util::future::try_join_all((0..50).map(|_| prices.get((1, 42)))).await;
        assert_eq!((answers.unwrap(), requests.load(Relaxed)), (vec!["/1/42".to_owned(); 50], 1));
        prices.fresh.invalidate(&(1, 42)).await;
        assert_eq!((prices.get((1, 42)).await.unwrap(), requests.load(Relaxed)), ("/1/42".to_owned(), 2));
        assert!(prices.get((2, 42)).await.is_err());
    }

    #[tokio::test]
    async fn on_one_function_cached_is_wrong_in_either_order() {
        #[cached::cached]
        #[circuit_breaker(name = "cached", fallback = |_| Ok("fallback"))]
        async fn first() -> Result<&'static str, ()> {
            Ok("real")
        }

        #[circuit_breaker(name = "cached", fallback = |_| Ok("fallback"))]
        #[cached::cached]
        async fn second() -> Result<&'static str, ()> {
            Ok("real")
        }

        let (_guard, breaker) = (isolate(), circuit_runtime::breaker("cached").unwrap());
        assert_eq!(first().await, Ok("real"));
        breaker.force_open();
        assert_eq!([first().await, second().await], [Ok("fallback"); 2]);
        breaker.reset();
        assert_eq!([first().await, second().await], [Ok("real"), Ok("fallback")]);
    }
}

job! { guard_a_database
    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_locked_table_leaves_no_more_server_processes_than_the_pool_has() {
        let (_guard, database) = (isolate(), postgres("locked").await);
        let pool = pool(database.options.clone().application_name("guide"));
        sqlx::raw_sql(SCHEMA).execute(&pool).await.unwrap();
        let operator = PgPool::connect_with(database.options.clone()).await.unwrap();
        let mut lock = operator.begin().await.unwrap();
        sqlx::query("LOCK orders").execute(&mut *lock).await.unwrap();
        let processes = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'guide'";
        let (began, mut most) = (std::time::Instant::now(), 0_i64);
        while began.elapsed() < Duration::from_secs(10) {
            all_give(&["error"], 4.0, async || or_error(total(&pool, 7).await.map(|it| it.to_string()))).await;
            most = most.max(sqlx::query_scalar(processes).fetch_one(&operator).await.unwrap());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(most, 10);
        lock.rollback().await.unwrap();
        until(async || total(&pool, 7).await.is_ok()).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn missing_rows_are_answers_and_it_recovers_from_a_failover_and_a_restart() {
        let (_guard, breaker, database) = (isolate(), circuit_runtime::breaker("db").unwrap(), postgres("failover").await);
        let relay = Relay::to(database.address).await;
        let pool = pool(database.options.clone().host("127.0.0.1").port(relay.address.port()));
        sqlx::raw_sql(SCHEMA).execute(&pool).await.unwrap();
        for _ in 0..40 {
            assert!(is_an_answer(&total(&pool, 99).await.unwrap_err()));
        }
        for bad in ["SELECT 1 / 0", "INSERT INTO orders VALUES (7, 0)"] {
            assert!(is_an_answer(&sqlx::query(bad).execute(&pool).await.unwrap_err()));
        }
        assert_eq!(breaker.snapshot().failed, 0);
        breaker.force_open();
        assert!(circuit_runtime::CircuitError::find(&total(&pool, 7).await.unwrap_err()).is_some());
        breaker.reset();

        let call = async || or_error(total(&pool, 7).await.map(|it| it.to_string()));
        let ten_at_once = async || futures_util::future::join_all((0..10).map(|_| call())).await;
        until(async || ten_at_once().await == ["10"; 10]).await;
        // The whole pool goes silent in the middle of its queries.
        let lock = PgPool::connect_with(database.options.clone()).await.unwrap();
        let mut lock = lock.begin().await.unwrap();
        sqlx::query("LOCK orders").execute(&mut *lock).await.unwrap();
        tokio::join!(all_give(&["error"], 4.0, call), async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            relay.link.send_replace(Link::Silent);
        });
        lock.rollback().await.unwrap();
        relay.link.send_replace(Link::Up);
        until(async || ten_at_once().await == ["10"; 10]).await;

        control_postgres("stop");
        all_give(&["error"], 4.0, call).await;
        until(async || call().await == "error" && breaker.state() != circuit_runtime::State::Closed).await;
        control_postgres("start");
        until(async || ten_at_once().await == ["10"; 10]).await;
    }
}

job! { run_a_batch_beside_people
    /// The program's own database, where a read takes 50 ms and an audit takes `seconds` in all.
    async fn slowed(database: &Database, seconds: &str) -> PgPool {
        let pool = open(database.options.clone()).await.unwrap();
        let delays = format!("ALTER TABLE accounts RENAME TO quick;
            CREATE VIEW accounts AS SELECT quick.* FROM quick, pg_sleep(0.05);
            CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep({seconds} - 0.05); RETURN NEW; END';
            CREATE TRIGGER slow BEFORE INSERT ON audits FOR EACH ROW EXECUTE FUNCTION slow()");
        sqlx::raw_sql(sqlx::AssertSqlSafe(delays)).execute(&pool).await.unwrap();
        pool
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn alone_it_runs_eight_slow_audits_at_once_and_the_first_person_is_served() {
        let (_guard, database) = (isolate(), postgres("by_night").await);
        let pool = slowed(&database, "4").await;
        let asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = 'by_night'";
        let person = async {
            until(async || sqlx::query_scalar::<_, i64>(asleep).fetch_one(&pool).await.unwrap() == 8).await;
            balance(&pool, 7).await.unwrap()
        };
        assert_eq!(tokio::select! { _ = audit_all(&pool, 1_000) => panic!("the batch ended"), it = person => it }, 100);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn the_people_keep_their_times_and_the_batch_goes_on() {
        use std::time::{Duration, Instant};

        let (_guard, database) = (isolate(), postgres("by_day").await);
        let pool = slowed(&database, "0.25").await;
        // They take about 4 of the pool's 10 connections. Returns their 95th percentile.
        let people = async |seconds: u64| {
            let query = async |nth| {
                tokio::time::sleep(Duration::from_millis(nth * 1_000 / 75)).await;
                let began = Instant::now();
                balance(&pool, 7).await.map(|_| began.elapsed())
            };
            let mut times = futures_util::future::try_join_all((0..seconds * 75).map(query)).await.unwrap();
            times.sort();
            times[times.len() * 95 / 100]
        };
        let alone = people(3).await;
        let beside = tokio::select! { _ = audit_all(&pool, 1_000) => panic!("the batch ended"), it = people(20) => it };
        let audits: i64 = sqlx::query_scalar("SELECT count(*) FROM audits").fetch_one(&pool).await.unwrap();
        println!("{alone:?} alone, {beside:?} beside {audits} audits");
        // Six connections could make 480 audits. Real time is too noisy to ask for more than a third.
        assert!(beside <= 5 * alone && audits >= 160);
    }
}

job! { shed_free_traffic_first
    #[tokio::test]
    async fn paying_customers_are_served_under_three_times_the_capacity() {
        use std::time::Duration;

        let (_guard, workers) = (isolate(), Arc::new(tokio::sync::Semaphore::new(8)));
        let work = async move || {
            let _worker = workers.acquire().await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        let address = circuit_examples::serve(guarded(Router::new().route("/", get(work))).unwrap(), 0).await.unwrap();
        let client = circuit_examples::client().unwrap();
        // Returns the share of the paid requests that are served, and of the free ones. A fifth are paid.
        let traffic = async |rate: u64, seconds: u64| {
            let request = async |nth: u64| {
                tokio::time::sleep(Duration::from_millis(nth * 1_000 / rate)).await;
                let request = client.get(format!("http://{address}")).timeout(Duration::from_secs(2));
                let response = request.header("x-plan", if nth.is_multiple_of(5) { "paid" } else { "free" }).send().await;
                (nth.is_multiple_of(5), response.is_ok_and(|it| it.status() == 200))
            };
            let all = futures_util::future::join_all((0..rate * seconds).map(request)).await;
            let count = |wanted| all.iter().filter(|it| **it == wanted).count() as f64;
            [true, false].map(|is_paid| count((is_paid, true)) / (count((is_paid, true)) + count((is_paid, false))))
        };
        assert_eq!(traffic(50, 5).await[0], 1.0);
        let [paid, free] = traffic(240, 8).await;
        assert!(paid >= 0.99 && (0.05..0.3).contains(&free), "{paid} {free}");
    }
}

job! { wrap_an_sdk
    #[tokio::test]
    #[ignore = "needs Redis"]
    async fn it_fails_fast_while_redis_is_killed_or_frozen_and_recovers() {
        let (_guard, (mut server, _folder)) = (isolate(), durable_redis());
        let (breaker, store) = (circuit_runtime::breaker("sessions").unwrap(), connect(&server.url()).await.unwrap());
        server.command("SET session ada\r\nLPUSH list 1").unwrap();
        for _ in 0..30 {
            assert!(is_an_answer(&user_of(&store, "list").await.unwrap_err()));
        }
        breaker.force_open();
        assert!(circuit_runtime::CircuitError::find(&user_of(&store, "session").await.unwrap_err()).is_some());
        breaker.reset();
        let call = async || or_error(user_of(&store, "session").await.map(Option::unwrap));
        for signal in ["KILL", "STOP"] {
            all_give(&["ada"], 2.0, call).await;
            server.signal(signal).unwrap();
            until(async || {
                all_give(&["error"], 2.0, call).await;
                breaker.state() != circuit_runtime::State::Closed
            })
            .await;
            if signal == "KILL" { server.restart() } else { server.signal("CONT") }.unwrap();
            until(async || futures_util::future::join_all((0..25).map(|_| call())).await == ["ada"; 25]).await;
        }
    }
}

job! { read_from_replicas
    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn every_read_is_served_through_each_trouble_of_one_replica() {
        let (_guard, client, site) = (isolate(), Client::new(), Site::behind("nginx").await);
        // The other replica is the slower one. Otherwise it would win every hedge, and hide that the site is back.
        let slowly = async || {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            "/7"
        };
        let other = circuit_examples::serve(axum::Router::new().fallback(slowly), 0).await.unwrap();
        let replicas = [site.url.clone(), format!("http://{other}")];
        // Three at a time stay within the retry budget before the sick replica is known.
        let few = tokio::sync::Semaphore::new(3);
        let call = async || {
            let _turn = few.acquire().await;
            or_error(product(&client, &replicas, 7).await)
        };
        survives(&site, (&["/7"], 8.0), "real", call).await;
    }

    #[tokio::test]
    async fn every_read_is_served_while_one_replica_hangs_and_another_fails() {
        let (_guard, client) = (isolate(), Client::new());
        let [hangs, fails, is_well] = [server(&[0]).await, server(&[503]).await, server(&[200]).await];
        let replicas = [hangs.0, fails.0, is_well.0];
        for id in 0..300 {
            assert_eq!(product(&client, &replicas, id).await.unwrap(), format!("/{id}"));
        }
        // A random pick would send them 200 first attempts. On a busy machine, hedges add to the few probes.
        let to_the_sick = hangs.1.load(Relaxed) + fails.1.load(Relaxed);
        assert!(to_the_sick < 75, "{to_the_sick}");
    }
}

job! { operate_a_fleet
    #[tokio::test]
    #[ignore = "needs Redis"]
    async fn a_control_on_the_page_goes_through_the_fleet() {
        let (store, token) = (circuit_examples::redis::Redis::start().unwrap(), "a-token-of-some-length");
        let (_fleet, app) = join(&store.url(), token).await.unwrap();
        let address = circuit_examples::serve(app, 0).await.unwrap();
        let url = format!("http://{address}/circuit/controls/force_open?name=search");
        let answer = circuit_examples::client().unwrap().post(url).bearer_auth(token).send().await;
        assert!(answer.unwrap().text().await.unwrap().contains(r#""scope":"fleet""#));
        assert!(search().await.is_err());
    }
}

job! { keep_to_two_quotas_and_stop_at_shutdown
    #[tokio::test]
    async fn it_paces_its_requests_stops_at_the_tokens_and_ends_its_waits_at_shutdown() {
        let (_guard, (url, requests)) = (isolate(), server(&[200]).await);
        // Nine of these use up a minute's tokens.
        let (prompt, began) = ("x".repeat(38_000), std::time::Instant::now());
        let shutdown = async {
            until(async || requests.load(Relaxed) == 9).await;
            assert!(began.elapsed().as_millis() >= 8 * 120);
            until(async || circuit_runtime::breaker("model").unwrap().snapshot().waiting > 20).await;
        };
        let answers = complete_all(&url, &[&*prompt; 100], shutdown).await.unwrap();
        assert_eq!((answers.len(), requests.load(Relaxed)), (9, 9));
        for breaker in ["model", "model-requests"].map(|it| circuit_runtime::breaker(it).unwrap().snapshot()) {
            assert_eq!((breaker.state, breaker.waiting, breaker.failed), (circuit_runtime::State::Closed, 0, 0));
        }
    }
}

job! { send_webhooks
    #[tokio::test]
    async fn a_host_is_disabled_once_it_has_failed_for_five_days_with_no_answer() {
        let (_guard, client) = (isolate(), Client::new());
        let [(dead, requests), (flaky, _)] = [server(&[500]).await, server(&[500, 200, 500, 200]).await];
        let (dead, flaky): (Url, Url) = (dead.parse().unwrap(), flaky.parse().unwrap());
        for (hook, days) in [(&flaky, 0), (&dead, 4), (&dead, 1)] {
            post(&client, hook, 1, "event").await.unwrap_err();
            assert!(!DISABLED.lock().unwrap().contains(&hook.origin().ascii_serialization()));
            tokio::time::pause();
            tokio::time::advance(days * DAY).await;
            tokio::time::resume();
        }
        for id in [2, 3] {
            deliver(&client, &flaky, id, "event").await.unwrap();
            let error = deliver(&client, &dead, id, "event").await.unwrap_err();
            assert!(error.to_string().ends_with("is disabled"), "{error}");
        }
        assert_eq!(requests.load(Relaxed), 3);
    }

    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn a_host_that_hangs_holds_up_no_other_and_gets_its_events_when_it_is_back() {
        let (_guard, client) = (isolate(), Client::new());
        let (dead, well) = (Site::behind("nginx").await, Site::behind("nginx").await);
        let (to_dead, to_well): (Url, Url) = (dead.url.parse().unwrap(), well.url.parse().unwrap());
        dead.set(Some(Trouble::Hang));
        let events: Vec<String> = (0..200).map(|id| id.to_string()).collect();
        let backlog = (0..).zip(&events).map(|(id, event)| deliver(&client, &to_dead, id, event));
        let others = async {
            // Without a breaker, the 200 deliveries ahead would hold all 25 workers for 80 s.
            let began = Instant::now();
            deliver(&client, &to_well, 0, "first").await.unwrap();
            assert!(began.elapsed() < Duration::from_secs(25), "{:?}", began.elapsed());
            dead.set(None);
        };
        let (sent, ()) = futures_util::future::join(futures_util::future::join_all(backlog), others).await;
        assert!(sent.iter().all(Result::is_ok));
        let mut received = dead.bodies.lock().unwrap().clone();
        received.sort_by_key(|it| it.parse::<u32>().unwrap());
        assert_eq!(received, events);
    }
}

job! { subscribe_to_events
    /// Sends an event five times a second, for ever.
    async fn feed() -> impl axum::response::IntoResponse {
        let events = futures_util::stream::unfold((), async |()| {
            tokio::time::sleep(Duration::from_millis(200)).await;
            Some((std::io::Result::Ok("data: 1\n\n"), ()))
        });
        let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
        (headers, axum::body::Body::from_stream(events))
    }

    #[tokio::test]
    #[ignore = "needs nginx"]
    async fn all_are_back_within_seconds_of_each_reload_of_nginx() {
        let (_guard, connections) = (isolate(), Arc::new(AtomicU32::new(0)));
        let counter = Arc::clone(&connections);
        let app = axum::Router::new().fallback(async move || {
            counter.fetch_add(1, Relaxed);
            feed().await
        });
        let nginx = Proxy::start("nginx", circuit_examples::serve(app, 0).await.unwrap());
        until(async || tokio::net::TcpStream::connect(&nginx.url["http://".len()..]).await.is_ok()).await;
        let heard = [(); 50].map(|()| Arc::new(AtomicU32::new(0)));
        for events in heard.clone() {
            let url = nginx.url.clone();
            tokio::spawn(async move { subscribe(&Client::new(), &url, |_| _ = events.fetch_add(1, Relaxed)).await });
        }
        until(async || connections.load(Relaxed) == 50).await;
        // The first reload cuts streams that have served, and the others cut young ones.
        for (nth, seconds) in [(2, 11), (3, 1), (4, 3)] {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let began = std::time::Instant::now();
            nginx.reload();
            until(async || connections.load(Relaxed) >= 50 * nth).await;
            heard.iter().for_each(|it| it.store(0, Relaxed));
            until(async || heard.iter().all(|it| it.load(Relaxed) > 0)).await;
            assert!(began.elapsed() < Duration::from_secs(8), "{:?}", began.elapsed());
        }
        let snapshot = circuit_runtime::breaker("feed").unwrap().snapshot();
        assert_eq!(snapshot.reason(), "no change since it was created");
    }
}
