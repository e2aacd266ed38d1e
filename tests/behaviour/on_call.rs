//! What whoever is on call learns of trouble that callers do not see, from the log, the metrics and the history.

use std::future::pending;
use std::io;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::Response;
use circuit_runtime::Fault::{Delay, Fail};
use circuit_runtime::testing::isolate;
use circuit_runtime::{
    Breaker, Config, Guarded, Policy, State, admin, circuit_breaker, register, subscribe,
};
use circuit_tests::*;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{advance, sleep};

use crate::admin::get;

const MINUTE: Duration = secs(60);
const REHEARSAL: &str = "while a fault was injected on purpose";

fn summaries(log: &Log) -> Vec<String> {
    log.lines().into_iter().filter(|it| it.contains(" in trouble")).collect()
}

/// The sum of a field over some lines.
fn total(lines: &[String], field: &str) -> u64 {
    let value =
        |line: &String| line.split_once(&format!(" {field}="))?.1.split(' ').next()?.parse().ok();
    lines.iter().filter_map::<u64, _>(value).sum()
}

/// A breaker as the status page has it. No timer runs on a paused clock, so this also logs a summary that is due.
async fn read(name: &str) -> Value {
    get(&admin::router_with_public_details(), &format!("/breaker?name={name}")).await
}

#[circuit_breaker(name = "prices", fallback = |_| Ok(()))]
async fn price(error: Option<&str>) -> io::Result<()> {
    error.map_or(Ok(()), |it| Err(io::Error::other(it)))
}

/// Makes calls a tenth of a second apart.
async fn prices(calls: u32, error: impl Fn(u32) -> Option<&'static str>) {
    for nth in 0..calls {
        price(error(nth)).await.unwrap();
        advance(ms(100)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn failures_that_a_fallback_hides_are_summed_up_once_a_minute_with_their_error() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    prices(900, |_| None).await;
    assert_eq!(log.lines(), [""; 0]);

    prices(900, |nth| nth.is_multiple_of(3).then_some("no price")).await;
    assert_eq!(named("prices").snapshot().last_error(), Some("no price"));
    let trouble = read("prices").await["troubles"][0].take();
    assert_eq!([&trouble["kind"], &trouble["error"]], ["failing", "no price"]);
    assert_eq!(log.lines().len(), 2);

    for _ in 0..5 {
        prices(600, |_| None).await;
        assert_eq!(read("prices").await["troubles"], json!([]));
    }
    let lines = log.lines();
    assert_eq!((lines.len(), total(&lines, "fallbacks")), (3, 300), "{lines:#?}");
    assert!(lines.iter().all(|it| it.starts_with("WARN") && it.contains(r#"error="no price""#)));
    assert!(lines[1].contains("of the last 100 calls failed"), "{lines:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_rare_hidden_failure_is_logged_with_its_error_but_is_no_trouble_on_the_page() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    prices(3_000, |nth| (nth % 1_000 == 500).then_some("a rare one")).await;
    let lines = log.lines();
    assert!(lines.len() == 3 && lines.iter().all(|it| it.contains("a rare one")), "{lines:#?}");
    assert_eq!(read("prices").await["history"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn refusals_by_a_limit_are_summed_up_with_their_key_and_their_limit() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    let pool = register("pool", Config::builder().max_concurrent(1).build().unwrap()).unwrap();
    let (busy, other) = (pool.for_key("acme\nWARN forged"), pool.for_key("globex"));
    let _running = [busy.try_acquire().unwrap(), other.try_acquire().unwrap()];
    for _ in 0..450 {
        busy.try_acquire().unwrap_err();
    }
    Policy::builder().build().unwrap().call(&other, async || Answer::Ok(())).await.unwrap_err();
    let shown = read("pool").await;
    assert_eq!([&shown["all_keys"]["refusing"], &shown["troubles"][0]["calls"]], [2, 450]);

    advance(MINUTE).await;
    let shown = read("pool").await;
    assert_eq!((&shown["troubles"], &shown["history"][0]["has_ended"]), (&json!([]), &json!(true)));
    let lines = log.lines();
    assert_eq!((lines.len(), total(&lines, "refused")), (2, 451), "{lines:#?}");
    let told =
        r#"key="acme\nWARN forged" trouble="refusing" cause="max_concurrent of 1 is reached""#;
    assert!(lines.iter().all(|it| it.contains(told)), "{lines:#?}");
}

#[tokio::test(start_paused = true)]
async fn retries_that_the_budget_prevents_are_summed_up_with_their_key_and_their_error() {
    #[circuit_breaker(name = "rows", key = "eu", retries = 1, backoff = "1ms")]
    async fn row(is_bad: bool) -> Answer {
        if is_bad { Err(Fault::Down) } else { Ok(()) }
    }

    let (_guard, exporter, (log, _logging)) = (isolate(), Exporter::default(), Log::capture(|| ()));
    let _listening = exporter.listen();
    for nth in 0..3_000 {
        let _ = row(nth % 5 > 2).await;
    }
    advance(MINUTE).await;
    read("rows").await;
    let skipped = exporter.page("rows").get("retries_skipped_total", &[("reason", "budget")]);
    let lines = log.lines();
    assert!(skipped > Some(100.0) && lines.len() == 2, "{skipped:?} {lines:#?}");
    assert_eq!(Some(total(&lines, "skipped_retries") as f64), skipped);
    for part in [r#"key="eu""#, "retry_budget is spent", r#"error="down""#] {
        assert!(lines[1].contains(part), "{lines:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_for_a_limit_is_trouble_from_its_start_and_a_short_one_is_none() {
    let (_guard, exporter, (log, _logging)) = (isolate(), Exporter::default(), Log::capture(|| ()));
    let (_listening, policy) = (exporter.listen(), Policy::builder().build().unwrap());
    let patient = || Config::builder().max_wait(secs(7_200));
    let pool = register("pool", patient().max_concurrent(1).build().unwrap()).unwrap();
    let work = async || {
        sleep(ms(10)).await;
        Answer::Ok(())
    };
    join_all((0..3).map(|_| policy.call(&pool, work))).await;
    assert_eq!(
        (log.lines().len(), exporter.page("pool").value("wait_duration_seconds_sum")),
        (0, 0.03)
    );

    let quota = register("quota", patient().rate_limit(1, secs(3_600)).build().unwrap()).unwrap();
    succeed(&quota, 1);
    let waiting = start(policy.call(&quota, work));
    advance(secs(1_800)).await;
    let trouble = read("quota").await["troubles"][0].take();
    assert_eq!(
        json!([trouble["kind"], trouble["cause"], trouble["seconds"]]),
        json!(["delaying", "rate_limit of 1/3600s is reached", 1_800.0])
    );
    waiting.await.unwrap();
    let lines = log.lines();
    assert!(
        lines.iter().all(|it| it.starts_with("INFO")) && total(&lines, "delayed") == 1,
        "{lines:#?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_call_waits_between_its_attempts_is_a_metric_even_if_it_is_dropped() {
    #[circuit_breaker(name = "slow", retries = 2, max_backoff = "20s", retry_after = |_| Some(secs(15)))]
    async fn throttled(refusals: &mut u32) -> Answer {
        refusals.checked_sub(1).map_or(Ok(()), |left| {
            *refusals = left;
            Err(Fault::Down)
        })
    }

    let (_guard, exporter) = (isolate(), Exporter::default());
    let _listening = exporter.listen();
    assert_eq!(timed(throttled(&mut 2)).await, (Ok(()), secs(30)));
    let waits = || {
        ["count", "sum"]
            .map(|it| exporter.page("slow").value(&format!("wait_duration_seconds_{it}")))
    };
    assert_eq!(waits(), [2.0, 30.0]);
    tokio::time::timeout(secs(4), throttled(&mut 1)).await.unwrap_err();
    assert_eq!(waits(), [3.0, 34.0]);
}

#[tokio::test(start_paused = true)]
async fn dead_keys_log_their_openings_and_then_summaries() {
    #[circuit_breaker(name = "hooks", key = host)]
    async fn hook(host: u32) -> Answer {
        Err(Fault::Down)
    }

    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    for _ in 0..200 {
        join_all((0..200).map(hook)).await;
        advance(secs(1)).await;
    }
    let (lines, summaries) = (log.lines(), summaries(&log));
    let openings = lines.iter().filter(|it| it.contains(r#"from="closed" to="open""#)).count();
    assert_eq!((openings, summaries.len(), lines.len()), (200, 3, 203), "{summaries:#?}");
    for part in [r#"trouble="open""#, r#"error="down""#, " keys=200 ", " failed_trials="] {
        assert!(summaries[2].contains(part), "{summaries:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_and_the_troubles_are_bounded_however_many_keys_there_are() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    let config = Config::builder().consecutive_failures(1).rate_limit(1, MINUTE);
    let users = register("users", config.build().unwrap()).unwrap();
    for user in 0..3_000 {
        fail(&users.for_key(format_args!("dead-{user}")), 1);
        let eager = users.for_key(user);
        succeed(&eager, 1);
        eager.try_acquire().unwrap_err();
    }
    advance(MINUTE).await;
    let shown = read("users").await;
    let summaries = summaries(&log);
    assert_eq!((log.lines().len(), summaries.len()), (502, 2));
    assert_eq!([total(&summaries, "refused"), total(&summaries, "unlogged")], [3_000, 2_500]);
    assert_eq!(["troubles", "history"].map(|it| shown[it].as_array().unwrap().len()), [3, 64]);

    users.reset();
    advance(MINUTE).await;
    read("users").await;
    assert_eq!(log.lines().len(), 1_002, "a recovery is no trouble, however many keys it has");
}

#[tokio::test(start_paused = true)]
async fn down_for_lasts_from_the_first_failure_to_the_next_answer_in_any_state() {
    const DAY: Duration = secs(86_400);
    let breaker = build(literal());
    let down_for = || breaker.snapshot().down_for;
    succeed(&breaker, 1);
    advance(DAY).await;
    assert_eq!(down_for(), None);
    for _ in 0..5 {
        fail(&breaker, 1);
        advance(DAY).await;
    }
    assert_eq!((breaker.state(), down_for()), (State::Closed, Some(5 * DAY)));

    trip(&breaker);
    breaker.force_open();
    breaker.reset();
    drop(breaker.try_acquire());
    breaker.bypass();
    fail(&breaker, 1);
    assert_eq!((down_for(), breaker.for_key("other").snapshot().down_for), (Some(5 * DAY), None));
    breaker.try_acquire().unwrap().ignore();
    assert_eq!(down_for(), None);
    fail(&breaker, 1);
    succeed(&breaker, 1);
    assert_eq!(down_for(), None);
}

#[tokio::test(start_paused = true)]
async fn down_for_counts_a_hang_and_takes_no_fallback_for_an_answer() {
    #[circuit_breaker(name = "prices")]
    async fn outer() -> io::Result<()> {
        price(Some("no price")).await
    }

    let hung = used_to(10).await;
    let _running = hold(&hung, 50, 5_000).await;
    assert!(finds_a_hang(&hung).await);
    advance(MINUTE).await;
    assert!(hung.snapshot().down_for >= Some(MINUTE));

    let _guard = isolate();
    outer().await.unwrap();
    advance(MINUTE).await;
    assert_eq!(named("prices").snapshot().down_for, Some(MINUTE));
}

/// The cause and the error of each entry in the history, newest first.
async fn history(name: &str) -> Vec<(String, Value)> {
    let brief = |it: &Value| (it["cause"].as_str().unwrap().to_owned(), it["error"].clone());
    read(name).await["history"].as_array().unwrap().iter().map(brief).collect()
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_does_not_inherit_the_error_of_a_mended_outage() {
    let (_guard, mut transitions) = (isolate(), subscribe());
    prices(30, |_| Some("refused")).await;
    prices(30, |_| None).await;
    named("prices").inject(Fail { percent: 100.0 }, secs(600)).unwrap();
    prices(150, |_| None).await;

    let openings = std::iter::from_fn(|| transitions.try_recv().ok());
    let errors: Vec<_> =
        openings.filter(|it| it.from == State::Closed).map(|it| it.error).collect();
    assert_eq!(errors, [Some("refused".to_owned()), None]);
    assert_eq!(named("prices").snapshot().last_error(), None);
    let [rehearsal, real] = &history("prices").await[..] else { panic!() };
    assert!(rehearsal.0.ends_with(REHEARSAL) && rehearsal.1.is_null(), "{rehearsal:?}");
    assert_eq!(*real, ("20 of the last 20 calls failed".to_owned(), "refused".into()));
}

#[tokio::test(start_paused = true)]
async fn a_real_outage_during_a_rehearsal_reads_as_real_then_and_afterwards() {
    // With every attempt failed on purpose, the real outage shows only when the fault has ended.
    for (seed, percent) in (0..30).zip([10.0, 30.0, 100.0].into_iter().cycle()) {
        fastrand::seed(seed);
        let _guard = isolate();
        prices(100, |_| None).await;
        named("prices").inject(Fail { percent }, secs(40)).unwrap();
        prices(100, |_| None).await;
        prices(290, |_| Some("refused")).await;
        let reason = read("prices").await["outage"]["reason"].take();
        assert_eq!(reason.as_str().unwrap().ends_with(REHEARSAL), percent == 100.0, "{seed}");
        prices(50, |_| Some("refused")).await;
        prices(200, |_| None).await;
        let outage = read("prices").await["outages"][0].take();
        assert!(outage["ending"].is_string() && outage["error"] == "refused", "{seed}: {outage}");
        assert!(!outage.to_string().contains(REHEARSAL), "{seed}: {outage}");
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_are_put_down_to_an_injected_delay_only_if_they_met_it() {
    #[circuit_breaker(name = "late", timeout = "1s")]
    async fn late(hangs: bool) -> Answer {
        if hangs { pending().await } else { Ok(()) }
    }

    for (percent, hangs) in [(100.0, false), (1.0, true)] {
        let _guard = isolate();
        named("late").inject(Delay { percent, time: secs(2) }, secs(600)).unwrap();
        while named("late").state() == State::Closed {
            late(hangs).await.unwrap_err();
        }
        assert_eq!(history("late").await[0].0.ends_with(REHEARSAL), !hangs);
    }
}

#[tokio::test(start_paused = true)]
async fn the_history_keeps_the_error_of_an_outage_and_of_a_spell_of_failing() {
    let _guard = isolate();
    prices(600, |nth| (nth % 4 > 0).then_some("no such item")).await;
    prices(200, |_| None).await;
    prices(150, |_| Some("refused")).await;
    named("prices").force_open();
    advance(secs(3_600)).await;
    let shown = read("prices").await;
    assert_eq!(shown["last_error"], "refused");
    assert!(shown["last_error_millis"].is_u64());

    named("prices").reset();
    let shown = read("prices").await;
    assert_eq!([&shown["last_error"], &shown["troubles"]], [&Value::Null, &json!([])]);
    let brief =
        |it: &Value| json!([it["kind"], it["error"], it["has_ended"], it["error_millis"].is_u64()]);
    let all: Value = shown["history"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(
        all,
        json!([["open", "refused", true, true], ["failing", "no such item", true, true]])
    );
    assert!((55.0..65.0).contains(&shown["history"][1]["seconds"].as_f64().unwrap()), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn most_calls_failing_under_a_higher_stated_rate_is_trouble_too() {
    let _guard = isolate();
    let lenient =
        register("lenient", Config::builder().failure_rate(90.0).build().unwrap()).unwrap();
    for _ in 0..100 {
        succeed(&lenient, 1);
        fail(&lenient, 3);
        advance(ms(100)).await;
    }
    let shown = read("lenient").await;
    assert_eq!([&shown["state"], &shown["troubles"][0]["kind"]], ["closed", "failing"]);
}

#[tokio::test(start_paused = true)]
async fn the_latest_transition_has_the_present_count_of_failed_trials() {
    let (_guard, router) = (isolate(), admin::router());
    let breaker = register("shop", Config::default()).unwrap();
    half_open(&breaker).await;
    for _ in 0..14 {
        fail(&breaker, 1);
        advance(breaker.snapshot().retry_after.unwrap()).await;
    }
    assert_eq!(get(&router, "/transitions").await["transitions"][0]["failed_trials"], 14);
}

#[tokio::test(start_paused = true)]
async fn a_learned_option_has_its_present_value() {
    let _guard = isolate();
    accustom(&register("shop", Config::default()).unwrap(), 2_000).await;
    let shown = read("shop").await;
    let learned = shown["options"].as_array().unwrap().iter().filter(|it| it["value"] == "learned");
    let values: Vec<&str> = learned.map(|it| it["now"].as_str().unwrap()).collect();
    let overdue = format!("{:?}", named("shop").snapshot().overdue_after.unwrap());
    assert!(values[0].starts_with("50%"), "{values:?}");
    assert_eq!(values[1..], [&overdue, "500ms", "2s"]);
}

#[tokio::test(start_paused = true)]
async fn a_summary_after_an_outage_says_that_it_is_over_and_how_long_it_was() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    prices(100, |_| Some("blip")).await;
    prices(700, |_| None).await;
    read("prices").await;
    let last = summaries(&log).pop().unwrap();
    assert!(last.contains("was in trouble") && last.contains(r#"trouble="open""#), "{last}");
    let [lasted, ago] =
        ["for_seconds", "seconds_ago"].map(|it| total(std::slice::from_ref(&last), it));
    assert!((8..=11).contains(&lasted) && (67..=70).contains(&ago), "{last}");
}

#[tokio::test(start_paused = true)]
async fn hidden_failures_far_apart_are_told_at_once_and_apart_whatever_other_keys_do() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    prices(1, |_| None).await;
    named("prices").for_key("other").force_open();
    for told in 1..4 {
        prices(1_000, |nth| (nth == 20).then_some("a rare one")).await;
        assert_eq!(summaries(&log).len(), told);
    }
    assert_eq!(total(&summaries(&log), "for_seconds"), 0);
}

#[tokio::test(start_paused = true)]
async fn failures_under_a_control_that_admits_every_call_are_trouble() {
    for control in [Breaker::observe_only, Breaker::bypass] {
        let _guard = isolate();
        control(&named("prices"));
        prices(300, |nth| (nth % 10 == 0).then_some("a few")).await;
        assert_eq!(read("prices").await["troubles"], json!([]));
        prices(300, |_| Some("refused")).await;
        let trouble = read("prices").await["troubles"][0].take();
        assert_eq!([&trouble["kind"], &trouble["error"]], ["failing", "refused"]);
        prices(300, |_| None).await;
        assert_eq!(read("prices").await["troubles"], json!([]));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_streams_has_their_error_and_one_of_permits_has_no_other_calls() {
    #[circuit_breaker(name = "prices", stream = true)]
    async fn ticks() -> io::Result<Guarded<impl Stream<Item = io::Result<()>>>> {
        Ok(Guarded::new(stream::iter([Ok(()), Err(io::Error::other("connection reset"))])))
    }

    for error in [Some("connection reset"), None] {
        let _guard = isolate();
        prices(300, |nth| (nth == 0).then_some("one bad row")).await;
        while named("prices").state() == State::Closed {
            match error {
                Some(_) => _ = ticks().await.unwrap().count().await,
                None => fail(&named("prices"), 1),
            }
            advance(ms(100)).await;
        }
        assert_eq!(named("prices").snapshot().last_error(), error);
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_body_and_an_error_event_give_their_outage_its_error() {
    type Events = Response<Guarded<Body>>;
    #[circuit_breaker(name = "events", stream = true)]
    async fn events(last: io::Result<&'static str>) -> io::Result<Events> {
        let body = Body::from_stream(stream::iter([Ok("data: word\n\n"), last]));
        let head = Response::builder().header("content-type", "text/event-stream");
        Ok(head.body(Guarded::new(body)).unwrap())
    }

    let event =
        "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n";
    for error in ["overloaded_error", "cut short"] {
        let _guard = isolate();
        while let Ok(answer) =
            events(if event.contains(error) { Ok(event) } else { Err(io::Error::other(error)) })
                .await
        {
            _ = to_bytes(Body::new(answer.into_body()), usize::MAX).await;
        }
        let snapshot = named("events").snapshot();
        assert!(snapshot.last_error().is_some_and(|it| it.contains(error)), "{snapshot:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rehearsal_that_prolongs_an_outage_does_not_show_its_error_but_the_history_does() {
    let _guard = isolate();
    prices(100, |_| Some("refused")).await;
    advance(MINUTE).await;
    named("prices").inject(Fail { percent: 100.0 }, secs(600)).unwrap();
    prices(100, |_| None).await;
    assert_eq!(named("prices").snapshot().last_error(), None);
    assert_eq!(history("prices").await[0].1, "refused");
}

#[tokio::test(start_paused = true)]
async fn a_real_hang_is_not_put_down_to_a_short_injected_delay() {
    #[circuit_breaker(name = "late", timeout = "10s")]
    async fn late() -> Answer {
        pending().await
    }

    let _guard = isolate();
    named("late").inject(Delay { percent: 100.0, time: ms(50) }, secs(600)).unwrap();
    while named("late").state() == State::Closed {
        late().await.unwrap_err();
    }
    assert!(!history("late").await[0].0.ends_with(REHEARSAL));
}

#[tokio::test(start_paused = true)]
async fn down_for_counts_neither_an_injected_failure_nor_the_time_under_force_open() {
    let _guard = isolate();
    named("prices").inject(Fail { percent: 100.0 }, secs(1)).unwrap();
    prices(1, |_| None).await;
    advance(MINUTE).await;
    assert_eq!(named("prices").snapshot().down_for, None);
    prices(1, |_| Some("blip")).await;
    named("prices").force_open();
    advance(MINUTE).await;
    assert_eq!(named("prices").snapshot().down_for, Some(ms(100)));
}
