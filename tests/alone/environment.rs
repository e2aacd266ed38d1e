//! Settings from the environment. Each test runs again in a child process that has its variables.

use std::process::Command;

use circuit_runtime::{Config, Origin, Settings, configure, register};
use circuit_tests::secs;

/// Whether this is the child. The parent runs the child and checks that its test passed.
fn has_variables(variables: &[(&str, &str)]) -> bool {
    if std::env::var_os("CIRCUIT_TEST_CHILD").is_some() {
        return true;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let output = child.env("CIRCUIT_TEST_CHILD", "1").envs(variables.iter().copied()).output();
    let printed = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    false
}

#[test]
fn the_environment_wins_over_the_file_and_is_never_read_unasked() {
    if !has_variables(&[
        ("CIRCUIT__PRICE_LIST_V2__FAILURE_RATE", "25%"),
        ("CIRCUIT__DEFAULT__OPEN_FOR", "5s"),
        ("CIRCUIT__DEFAULT__MIN_CALLS", "3"),
        ("CIRCUIT__BREAKERS__PRICE_LIST_V2__MAX_KEYS", "7"),
        ("CIRCUIT_UNRELATED_TIMEOUT", "x"),
    ]) {
        return;
    }
    let breaker =
        register("price-list.v2", Config::builder().min_calls(9).build().unwrap()).unwrap();
    assert_eq!(breaker.config().failure_rate(), 50.0);

    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    let text = "[default]\nopen_for = '9s'\n[breakers.'price-list.v2']\nfailure_rate = 75";
    std::fs::write(&file, text).unwrap();
    for settings in [Settings::load(&file), Settings::from_env()] {
        configure(settings.unwrap()).unwrap();
        let config = breaker.config();
        assert_eq!(
            (config.failure_rate(), config.open_for(), config.min_calls()),
            (25.0, secs(5), 9)
        );
        assert_eq!(config.max_keys(), 7);
        let variable = "CIRCUIT__PRICE_LIST_V2__FAILURE_RATE".to_owned();
        assert_eq!(breaker.options()[0].origin, Origin::Environment(variable));
    }
}

#[test]
fn every_bad_variable_is_named_with_its_remedy() {
    if !has_variables(&[("CIRCUIT__PRICES__OPEN_FOR", "30"), ("CIRCUIT__PRICES_WINDOW", "10")]) {
        return;
    }
    register("prices", Config::default()).unwrap();
    assert_eq!(
        Settings::from_env().unwrap_err().problems(),
        [
            "CIRCUIT__PRICES_WINDOW: write CIRCUIT__NAME__OPTION, with two underscores each time",
            "CIRCUIT__PRICES__OPEN_FOR: \"30\" will not do: a duration needs a unit: write a string \
             such as \"500ms\", \"30s\" or \"2m\"",
        ]
    );
}

#[test]
fn a_variable_that_misses_its_breaker_is_refused() {
    if !has_variables(&[
        ("CIRCUIT_PRICES_FAILURERATE", "10"),
        ("CIRCUIT_PRICES_MAX_OPEN_FOR", "10m"),
        ("CIRCUIT__PRIZES__WINDOW", "10"),
    ]) {
        return;
    }
    register("prices", Config::default()).unwrap();
    assert_eq!(
        Settings::from_env().and_then(configure).unwrap_err().problems(),
        [
            "CIRCUIT_PRICES_FAILURERATE: write CIRCUIT__NAME__OPTION, with two underscores each time",
            "CIRCUIT_PRICES_MAX_OPEN_FOR: write CIRCUIT__NAME__OPTION, with two underscores each time",
            "CIRCUIT__PRIZES__WINDOW: unknown breaker: did you mean \"prices\"?",
        ]
    );
}
