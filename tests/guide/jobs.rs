//! The programs of the guide, as they stand there, against servers on loopback.
//!
//! The ignored tests need Redis or PostgreSQL: `pg_virtualenv cargo test -p circuit-guide -- --include-ignored`.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::{StatusCode, Uri};
use circuit_runtime::testing::isolate;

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

job! { call_an_http_api
    #[tokio::test]
    async fn a_503_is_retried_and_a_404_is_not() {
        let ((url, requests), client) = (server(&[503, 200, 404]).await, reqwest::Client::new());
        assert_eq!(rate(&client, &url).await.unwrap(), "/");
        assert_eq!((rate(&client, &url).await.is_err(), requests.load(Relaxed)), (true, 3));
    }
}

job! { take_a_payment_once
    #[tokio::test]
    async fn it_is_sent_once_or_known_not_to_be() {
        let (_guard, (url, requests)) = (isolate(), server(&[200, 503]).await);
        assert_eq!(pay(&url, 0).await.unwrap(), "paid");
        for order in 1..20 {
            assert!(pay(&url, order).await.unwrap().starts_with("not confirmed"));
        }
        circuit_runtime::breaker("payments").unwrap().force_open();
        assert_eq!((pay(&url, 20).await.unwrap(), requests.load(Relaxed)), ("not sent: try later", 20));
    }
}

job! { stream_from_an_llm_with_failover
    async fn models(primary: &'static [u16], spare: &'static [u16]) -> Models {
        let urls = [server(primary).await.0 + "/primary", server(spare).await.0 + "/spare"];
        Models { client: Client::new(), urls }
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
        queue.xgroup_create_mkstream("letters", "mailers", "0").await.unwrap();
        for letter in 0..1_000 {
            queue.xadd("letters", "*", &[("letter", letter)]).await.unwrap();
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
        assert!(queue.xpending("letters", "mailers").await.unwrap().count() <= 16);
        is_up.store(1, Relaxed);

        // A poison letter that is left when the queue runs dry is told apart by the next good ones.
        until(async || {
            queue.xadd("letters", "*", &[("letter", 0)]).await.unwrap();
            delivered.lock().unwrap().len() == 990 && queue.xlen("dead").await.unwrap() == 10
        })
        .await;
        let dead = queue.xrange_all("dead").await.unwrap().ids;
        let dead: BTreeSet<u32> = dead.iter().map(|it| it.get("letter").unwrap()).collect();
        assert_eq!(dead, (50..1_000).step_by(100).collect());
    }
}

job! { serve_stale_data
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
    async fn missing_rows_and_bad_data_are_answers_and_a_lost_database_opens_it() {
        assert!(std::env::var("PGPORT").is_ok(), "run it under pg_virtualenv");
        let (_guard, breaker) = (isolate(), circuit_runtime::breaker("db").unwrap());
        let pool = PgPool::connect_with(sqlx::postgres::PgConnectOptions::new()).await.unwrap();
        let orders = "CREATE VIEW orders AS SELECT id, 70 / id AS total FROM generate_series(0::int8, 7) id";
        sqlx::query(orders).execute(&pool).await.unwrap();
        assert_eq!(total(&pool, 7).await.unwrap(), 10);
        for order in [0, 99].repeat(20) {
            assert!(is_an_answer(&total(&pool, order).await.unwrap_err()));
        }
        assert_eq!(breaker.snapshot().failed, 0);
        pool.close().await;
        until(async || total(&pool, 7).await.is_err() && breaker.state() != circuit_runtime::State::Closed).await;
    }
}

job! { read_from_replicas
    #[tokio::test]
    async fn every_read_is_served_while_one_replica_hangs_and_another_fails() {
        let (_guard, client) = (isolate(), Client::new());
        let [hangs, fails, is_well] = [server(&[0]).await, server(&[503]).await, server(&[200]).await];
        let replicas = [hangs.0, fails.0, is_well.0];
        for id in 0..300 {
            assert_eq!(product(&client, &replicas, id).await.unwrap(), format!("/{id}"));
        }
        assert!(hangs.1.load(Relaxed) + fails.1.load(Relaxed) < 15);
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
