//! Each program of the guide, from its `main`, against servers that nothing has been set up on.

use std::process::Stdio;
use std::time::Duration;

use circuit_examples::redis::Redis;
use tokio::process::Command;

use crate::servers::postgres;
use crate::{server, until};

const HTTP: &str = "http://localhost:8080";
const REDIS: &str = "redis://localhost";

/// The job's program, with each printed address replaced by one of ours. It is killed when its child is dropped.
pub fn program(job: &str, addresses: &[(&str, &str)]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_guide-program"));
    command.arg(job).args(addresses.iter().map(|(printed, ours)| format!("{printed}={ours}")));
    command.env("NO_PROXY", "127.0.0.1").stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// What a program that ends has printed.
async fn output(program: &mut Command) -> String {
    let output = tokio::time::timeout(Duration::from_secs(60), program.output()).await;
    let output = output.expect("the program has not ended").unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Runs a program that serves HTTP until it has answered a request for `path` with a 200.
async fn serves(job: &str, store: &str, path: &str) {
    let free = free_address();
    let mut program = program(job, &[("127.0.0.1:3000", &free), (REDIS, store)]);
    let _running = program.env("ADMIN_TOKEN", "a-token-of-some-length").spawn().unwrap();
    let (client, url) = (circuit_examples::client().unwrap(), format!("http://{free}{path}"));
    until(async || client.get(&url).send().await.is_ok_and(|it| it.status() == 200)).await;
}

#[tokio::test]
async fn the_programs_that_call_or_serve_http() {
    let url = server(&[200]).await.0;
    for (job, expected) in [
        ("call_an_http_api", r#"Ok("/eur")"#),
        ("keep_your_own_error_type", r#"Ok("/users/7")"#),
        ("take_a_payment_once", r#"Ok("paid")"#),
        ("stream_from_an_llm_with_failover", "/"),
        ("serve_stale_data", r#"Ok("/1/42")"#),
        ("read_from_replicas", r#"Ok("/42")"#),
        ("send_webhooks", "Ok(())"),
        ("keep_to_two_quotas_and_stop_at_shutdown", "/answer"),
    ] {
        let addresses = [(HTTP, &*url), ("http://localhost:8081", &*url)];
        assert_eq!(output(&mut program(job, &addresses)).await, expected, "{job}");
    }
    let online = axum::Router::new().fallback(async || r#"{"online":true}"#);
    let url = format!("http://{}", circuit_examples::serve(online, 0).await.unwrap());
    assert_eq!(
        output(&mut program("guard_a_whole_client", &[(HTTP, &url)])).await,
        r#"{"online":true}"#
    );
    serves("shed_free_traffic_first", "", "/").await;

    let (url, requests) = server(&[200]).await;
    let _subscriber = program("subscribe_to_events", &[(HTTP, &*url)]).spawn().unwrap();
    until(async || requests.load(std::sync::atomic::Ordering::Relaxed) >= 2).await;
}

#[tokio::test]
async fn the_program_that_serves_grpc() {
    let (backend, free) = (crate::grpc::Backend::start(), free_address());
    let addresses = [("127.0.0.1:3000", &*free), (HTTP, &*backend.url)];
    let _running = program("pass_on_a_grpc_deadline", &addresses).spawn().unwrap();
    let front = crate::grpc::client(&free);
    until(async || crate::grpc::check(front.clone(), 5_000).await == tonic::Code::Ok).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_programs_that_use_redis() {
    let (store, (url, requests)) = (Redis::start().unwrap(), server(&[200]).await);
    let addresses = [(REDIS, &*store.url()), (HTTP, &*url)];
    assert_eq!(output(&mut program("wrap_an_sdk", &addresses)).await, "Ok(None)");
    serves("operate_a_fleet", &store.url(), "/circuit/breakers").await;

    // The second run finds the group that the first has made.
    for run in 1..=2 {
        let mut running = program("consume_a_queue", &addresses).spawn().unwrap();
        until(async || store.command("EXISTS letters").unwrap() == ":1\r\n").await;
        store.command("XADD letters * letter hello").unwrap();
        until(async || requests.load(std::sync::atomic::Ordering::Relaxed) == run).await;
        until(async || store.command("XPENDING letters mailers").unwrap().contains(":0")).await;
        running.kill().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_programs_that_use_postgres() {
    let database = postgres("as_printed").await;
    let jobs = [("guard_a_database", "Ok(10)"), ("run_a_batch_beside_people", "Ok(()) Ok(100)")];
    for (job, expected) in jobs.repeat(2) {
        assert_eq!(output(program(job, &[]).env("PGDATABASE", "as_printed")).await, expected);
    }
    let pool = sqlx::PgPool::connect_with(database.options.clone()).await.unwrap();
    let audits = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM audits").fetch_one(&pool).await;
    assert_eq!(audits.unwrap(), 1_000);
}
