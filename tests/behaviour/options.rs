//! Defaults, and the rules as the builder applies them.

use circuit_runtime::{Config, Window};
use circuit_tests::{ms, secs};

#[test]
fn the_defaults_are_as_documented() {
    assert_eq!(
        format!("{:?}", Config::default()),
        "Config { failure_rate: learned, window: 100, min_calls: 20, consecutive_failures: off, \
         slow_call: off, slow_call_rate: 50, abandoned_after: learned, open_for: learned, \
         max_open_for: learned, half_open_calls: 1, max_concurrent: off, max_concurrent_total: off, \
         rate_limit: off, rate_scope: replica, max_wait: off, max_pause: 60s, retry_budget: 20, \
         max_keys: 10000, adaptive: true, control: off }"
    );
}

#[test]
fn classic_trials_default_to_the_effective_min_calls_when_that_is_smaller() {
    let small = Config::builder().adaptive(false).window(Window::Calls(2));
    assert_eq!(small.clone().build().unwrap().half_open_calls(), 2);
    assert_eq!(small.half_open_calls(5).build().unwrap().half_open_calls(), 5);
}

#[test]
fn bad_values_are_refused_with_what_to_write() {
    let with = Config::builder;
    for (builder, expected) in [
        (
            with().failure_rate(0.5),
            "failure_rate = 0.5: a rate is a percentage from 1 to 100, not a ratio: write 50",
        ),
        (with().failure_rate(0.0), "failure_rate = 0: a rate is a percentage from 1 to 100: write"),
        (with().failure_rate(150.0), "failure_rate = 150: a rate is a percentage"),
        (with().failure_rate(f64::NAN), "failure_rate = NaN: a rate is a percentage"),
        (with().window(Window::Calls(0)), "window = 0: a window is 1 to 100000 calls"),
        (with().window(Window::Calls(100_001)), "window = 100001: a window is"),
        (with().window(Window::Time(ms(1_500))), "window = 1.5s: a window is"),
        (with().window(Window::Time(secs(0))), "window = 0ns: a window is"),
        (with().window(Window::Time(secs(3_601))), "window = 3601s: a window is"),
        (with().half_open_calls(0), "half_open_calls = 0: this count cannot be 0"),
        (with().max_concurrent(0), "max_concurrent = 0: 0 does not switch this option off"),
        (
            with().rate_limit(0, secs(1)),
            "rate_limit = 0/1s: a rate limit allows a whole number of calls",
        ),
        (
            with().rate_limit(5, secs(0)),
            "rate_limit = 5/0ns: the period of a rate limit cannot be zero",
        ),
        (with().max_wait(secs(0)), "max_wait = 0ns: this duration cannot be zero"),
        (with().retry_budget(0.2), "retry_budget = 0.2: a rate is a percentage"),
        (with().open_for(secs(0)), "open_for = 0ns: this duration cannot be zero"),
        (with().slow_call_rate(60.0), "slow_call_rate does nothing without slow_call"),
        (with().open_for(secs(60)).max_open_for(secs(59)), "max_open_for is shorter than open_for"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn the_limits_themselves_are_allowed_and_all_problems_come_at_once() {
    let edges = Config::builder().failure_rate(1.0).slow_call(ms(1)).slow_call_rate(100.0);
    assert!(edges.window(Window::Time(secs(3_600))).max_open_for(secs(60)).build().is_ok());
    let error = Config::builder().failure_rate(0.0).min_calls(0).build().unwrap_err();
    assert_eq!(error.problems().len(), 2);
}

#[test]
fn writing_out_a_documented_default_changes_nothing() {
    let rows =
        include_str!("../../docs/attribute.md").lines().map(|it| it.split('|').collect::<Vec<_>>());
    let (built_in, mut tried) = (format!("{:?}", Config::default()), 0);
    for row in rows.filter(|row| row.len() > 3) {
        let [name, default] =
            [row[1], row[2]].map(|it| it.trim_matches([' ', '`', '"']).replace(',', ""));
        if built_in.contains(&format!(" {name}: ")) && !default.contains("learned") {
            let _guard = circuit_runtime::testing::isolate();
            let written = serde_json::json!({ "default": { &name: default } });
            circuit_runtime::configure(circuit_tests::settings(written)).unwrap();
            let breaker = circuit_runtime::register("written", Config::default()).unwrap();
            assert_eq!(format!("{:?}", breaker.config()), built_in, "{name}");
            tried += 1;
        }
    }
    assert!(tried >= 12, "{tried}");
}
