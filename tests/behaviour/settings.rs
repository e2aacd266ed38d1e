//! Settings in force: which layer wins, and what a change does to a running breaker.

use std::future::pending;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, Origin, Policy, Settings, State, Window};
use circuit_runtime::{circuit_breaker, configure, register, subscribe};
use circuit_tests::*;
use serde_json::{Value, json};
use tokio::time::{Instant, advance, sleep};

#[circuit_breaker(name = "tuned", failure_rate = 40, timeout = "1s", retries = 1, retry_if = |_| true)]
async fn declares(attempts: &mut u32) -> Answer {
    *attempts += 1;
    pending().await
}

#[circuit_breaker(name = "tuned")]
async fn declares_nothing(attempts: &mut u32) -> Answer {
    *attempts += 1;
    sleep(secs(60)).await;
    Err(Fault::Down)
}

fn tune(options: Value) {
    configure(settings(json!({ "breakers": { "tuned": options } }))).unwrap();
}

#[test]
fn later_layers_win_and_each_value_names_its_origin() {
    let _guard = isolate();
    let defaults = json!({ "failure_rate": 30, "open_for": "30s", "min_calls": 5 });
    let own = json!({ "min_calls": 6, "timeout": "2s" });
    configure(settings(json!({ "default": defaults, "breakers": { "tuned": own } }))).unwrap();

    let options = named("tuned").options();
    let find = |name: &str| options.iter().find(|option| option.name == name).unwrap();
    let read = |name: &str| (find(name).value.as_str(), find(name).origin.clone());
    assert_eq!(read("window"), ("100", Origin::BuiltIn));
    assert_eq!(read("open_for"), ("30s", Origin::Default("settings: default.open_for".into())));
    assert_eq!(read("failure_rate"), ("40", Origin::Code(find("timeout").function.unwrap())));
    assert_eq!(
        read("min_calls"),
        ("6", Origin::Settings("settings: breakers.tuned.min_calls".into()))
    );
    assert_eq!(read("timeout").0, "2s");
    assert_eq!(register("later", Config::default()).unwrap().config().open_for(), secs(30));
}

#[test]
fn new_settings_replace_the_ones_before() {
    let (_guard, breaker) = (isolate(), named("tuned"));
    tune(json!({ "failure_rate": 10, "open_for": "1s" }));
    tune(json!({ "open_for": "2s" }));
    assert_eq!((breaker.config().failure_rate(), breaker.config().open_for()), (40.0, secs(2)));
    configure(Settings::default()).unwrap();
    assert_eq!(breaker.config().open_for(), secs(1));
}

#[test]
fn settings_apply_whole_or_not_at_all() {
    let _guard = isolate();
    tune(json!({ "min_calls": 7 }));
    let breakers =
        json!({ "tuned": { "min_calls": 1 }, "tunde": {}, "merged": { "slow_call_rate": 5 } });
    let error = configure(settings(json!({ "default": { "window": 1 }, "breakers": breakers })));
    assert_eq!(
        error.unwrap_err().problems(),
        [
            "settings: breakers.tunde: unknown breaker: did you mean \"tuned\"?",
            "breaker \"merged\" (settings: breakers.merged.slow_call_rate; built-in): slow_call_rate \
             does nothing without slow_call: add one, such as slow_call = \"2s\"",
        ]
    );
    assert_eq!(named("tuned").config().min_calls(), 7);
    assert_eq!(register("later", Config::default()).unwrap().config().window(), Window::Calls(100));
}

#[test]
fn slow_calls_can_be_switched_off_and_a_default_rate_needs_no_slow_call() {
    let _guard = isolate();
    let config = Config::builder().slow_call(secs(1)).slow_call_rate(70.0).build().unwrap();
    let breaker = register("slow", config).unwrap();
    let json = json!({ "default": { "slow_call_rate": 60 }, "breakers": { "slow": { "slow_call": "off" } } });
    configure(settings(json)).unwrap();
    assert_eq!(breaker.config().slow_call(), None);
}

#[test]
fn two_breakers_that_settings_would_confuse_are_an_error() {
    let _guard = isolate();
    for name in ["price-list", "Price_List"] {
        register(name, Config::default()).unwrap();
    }
    let error = configure(settings(json!({ "breakers": { "price-list": {} } }))).unwrap_err();
    assert!(error.to_string().contains(r#""Price_List" and "price-list" apart"#), "{error}");
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_stays_open_and_its_series_and_subscribers_live_on() {
    let (_guard, breaker, mut events) = (isolate(), named("tuned"), subscribe());
    let exporter = Exporter::default();
    let _listening = exporter.listen();
    tune(json!({ "open_for": "1m" }));
    let in_flight = breaker.try_acquire().unwrap();
    trip(&breaker);
    advance(secs(10)).await;
    tune(json!({ "open_for": "1m", "failure_rate": 99, "window": "10s", "half_open_calls": 1 }));
    in_flight.success();
    assert_eq!(breaker.snapshot().retry_after, Some(secs(50)));
    assert_eq!(exporter.page("tuned").non_zero("state"), ["open=1"]);

    advance(secs(50)).await;
    succeed(&breaker, 1);
    let states: Vec<State> = std::iter::from_fn(|| Some(events.try_recv().ok()?.to)).collect();
    assert_eq!(states, [State::Open, State::HalfOpen, State::Closed]);
    assert_eq!(
        exporter.page("tuned").non_zero("calls_total"),
        ["failure=20", "rejected_open=1", "success=2"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_wait_counts_from_when_the_breaker_opened() {
    let (_guard, breaker) = (isolate(), named("tuned"));
    tune(json!({ "open_for": "1m" }));
    trip(&breaker);
    advance(secs(10)).await;
    tune(json!({ "open_for": "15s" }));
    assert_eq!(breaker.snapshot().retry_after, Some(secs(5)));
    tune(json!({ "open_for": "5s" }));
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_lengthened_wait_is_kept_when_other_options_change() {
    let (_guard, breaker) = (isolate(), named("tuned"));
    tune(json!({ "max_open_for": "1h" }));
    half_open(&breaker).await;
    trip(&breaker);
    let wait = breaker.snapshot().retry_after;
    tune(json!({ "max_open_for": "1h", "min_calls": 5 }));
    assert_eq!(breaker.snapshot().retry_after, wait);
}

#[tokio::test(start_paused = true)]
async fn fewer_trials_than_have_answered_bring_the_verdict_at_once() {
    let (_guard, breaker) = (isolate(), named("tuned"));
    half_open(&breaker).await;
    succeed(&breaker, 2);
    tune(json!({ "half_open_calls": 2 }));
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn the_window_is_kept_unless_its_kind_or_size_changes() {
    let (_guard, breaker) = (isolate(), named("tuned"));
    let key = breaker.for_key("key");
    for each in [&breaker, &key] {
        fail(each, 5);
        succeed(each, 20);
    }
    tune(json!({ "failure_rate": 10 }));
    assert_eq!([counts(&breaker), counts(&key)], [(25, 5, 0); 2]);
    succeed(&key, 1);
    assert_eq!(key.state(), State::Open, "the next outcome meets the new threshold");
    tune(json!({ "window": 99 }));
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn limits_change_under_calls_in_flight() {
    let (_guard, breaker) = (isolate(), named("tuned"));
    (0..5).for_each(|key| drop(breaker.for_key(key)));
    let before = breaker.try_acquire().unwrap();
    tune(json!({ "max_concurrent": 1, "max_keys": 2, "slow_call": "1s" }));
    let counted = breaker.try_acquire().unwrap();
    advance(secs(2)).await;
    before.success();
    assert!(breaker.try_acquire().is_err());
    assert_eq!((counts(&breaker), breaker.keys().len()), ((1, 0, 1), 2));
    tune(json!({}));
    counted.success();
    tune(json!({ "max_concurrent": 1 }));
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn timeouts_and_retries_reach_only_the_code_that_declares_them() {
    let (_guard, began, mut attempts) = (isolate(), Instant::now(), 0);
    let own = json!({ "timeout": "100ms", "retries": 2 });
    configure(settings(json!({ "default": { "backoff": "0s" }, "breakers": { "tuned": own } })))
        .unwrap();
    assert!(declares(&mut attempts).await.is_err());
    assert_eq!((attempts, began.elapsed()), (3, ms(300)));
    assert_eq!(declares_nothing(&mut attempts).await, Err(Fault::Down));
    assert_eq!((attempts, began.elapsed()), (4, ms(60_300)));

    let policy = Policy::<(), Fault>::builder().timeout(secs(9)).build().unwrap();
    assert!(policy.call(&named("tuned"), pending).await.is_err());
    assert_eq!(began.elapsed(), ms(60_400));
}

#[tokio::test(start_paused = true)]
async fn functions_that_differ_only_in_what_they_state_follow_each_change_of_settings() {
    let _guard = isolate();
    let policy = |number: u64| {
        let builder = Policy::<(), Fault>::builder().retries(1);
        // The built-in value, but stated, so that a default in the settings gives way to it.
        if number.is_multiple_of(3) { builder.backoff(ms(100)) } else { builder }.build().unwrap()
    };
    let policies: Vec<_> = (0..100).map(policy).collect();
    for backoff in [1, 4, 1] {
        let default = json!({ "backoff": format!("{backoff}s"), "retry_budget": "off" });
        configure(settings(json!({ "default": default }))).unwrap();
        for (number, policy) in policies.iter().enumerate() {
            let (breaker, began) = (named("tuned"), Instant::now());
            breaker.reset();
            assert!(policy.call(&breaker, || async { Err(Fault::Down) }).await.is_err());
            let longest = if number % 3 == 0 { ms(100) } else { secs(backoff) };
            assert!((longest / 2..=longest).contains(&began.elapsed()), "policy {number}");
        }
    }
}

#[test]
fn a_setting_that_reaches_no_function_is_logged() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    let breakers = json!({ "merged": { "timeout": "1s" }, "tuned": { "timeout": "1s" } });
    configure(settings(json!({ "breakers": breakers }))).unwrap();
    assert!(matches!(&warnings(&log)[..], [line] if line.contains("breakers.merged.timeout")));
}

#[test]
fn settings_can_sit_inside_an_applications_configuration() {
    #[derive(Debug, serde::Deserialize)]
    struct Application {
        circuit: Settings,
    }

    let _guard = isolate();
    let parse = |rate: f64| {
        let circuit = json!({ "breakers": { "tuned": { "failure_rate": rate } } });
        serde_json::from_value::<Application>(json!({ "port": 80, "circuit": circuit }))
    };
    configure(parse(25.0).unwrap().circuit).unwrap();
    assert_eq!(named("tuned").config().failure_rate(), 25.0);
    assert!(parse(0.25).unwrap_err().to_string().contains("breakers.tuned.failure_rate: 0.25"));
}

#[tokio::test(start_paused = true)]
async fn no_setting_gives_retries_or_a_timeout_to_a_function_that_says_never() {
    #[circuit_breaker(name = "charges", retries = 0, timeout = "off")]
    async fn charge(charges: &mut u32) -> Answer {
        *charges += 1;
        sleep(secs(2)).await;
        Err(Fault::Down)
    }

    let (_guard, (log, _capturing), mut charges) = (isolate(), Log::capture(|| ()), 0);
    configure(settings(json!({ "breakers": { "charges": { "retries": 2, "timeout": "1s" } } })))
        .unwrap();
    assert_eq!((charge(&mut charges).await, charges), (Err(Fault::Down), 1));
    let [timeout, retries] = &warnings(&log)[..] else { panic!("{:?}", log.lines()) };
    assert!(
        timeout.contains("switches timeout off") && retries.contains("breakers.charges.retries")
    );
    let options = named("charges").options();
    assert_eq!(options.iter().find(|it| it.name == "retries").unwrap().value, "0");
}

#[test]
fn a_backoff_over_a_stated_cap_loads_and_is_logged() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    tune(json!({ "backoff": "30s" }));
    let options = named("tuned").options();
    assert_eq!(options.iter().find(|it| it.name == "max_backoff").unwrap().value, "30s");
    tune(json!({ "backoff": "30s", "max_backoff": "5s" }));
    assert!(
        matches!(&warnings(&log)[..], [line] if line.contains("max_backoff is shorter than backoff"))
    );
}

fn warnings(log: &Log) -> Vec<String> {
    log.lines().into_iter().filter(|line| line.starts_with("WARN")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_setting_overrides_an_expression_unless_that_switches_the_option_off() {
    #[circuit_breaker(name = "computed", timeout = ms(millis), retries = retries, retry_if = |_| true, backoff = "0s")]
    async fn hang(millis: u64, retries: u32) -> Answer {
        std::future::pending().await
    }

    let _guard = isolate();
    let took = async |millis, retries| timed(hang(millis, retries)).await.1.as_millis();
    let set = |section| {
        configure(settings(
            json!({ "default": { "timeout": "9s" }, "breakers": { "computed": section } }),
        ))
    };
    set(json!({})).unwrap();
    assert_eq!([took(10, 1).await, took(20, 2).await], [20, 60]);
    set(json!({ "timeout": "100ms" })).unwrap();
    assert_eq!([took(10, 1).await, took(20, 2).await], [200, 300]);
    set(json!({ "retries": 3 })).unwrap();
    assert_eq!([took(10, 1).await, took(20, 2).await, took(20, 0).await], [40, 80, 20]);
}
