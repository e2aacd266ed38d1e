//! Settings files as people save and type them.

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, Settings, configure, register};
use circuit_tests::ms;

/// The options of the breaker `price-list` under this file, or the problems with the path cut off.
fn load(name: &str, contents: impl AsRef<[u8]>) -> Result<Config, Vec<String>> {
    let (_guard, folder) = (isolate(), tempfile::tempdir().unwrap());
    let breaker = register("price-list", Config::default()).unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    let shorten = |problem: &String| problem.replace(path.to_str().unwrap(), name);
    match Settings::load(&path).and_then(configure) {
        Ok(()) => Ok(breaker.config()),
        Err(error) => {
            assert_eq!(breaker.config(), Config::default(), "something was applied");
            Err(error.problems().iter().map(shorten).collect())
        }
    }
}

#[test]
fn every_spelling_and_format_gives_the_same_result() {
    let expected = Config::builder().failure_rate(25.0).open_for(ms(1_500)).build().unwrap();
    for (name, text) in [
        ("a.toml", "[breakers.price-list]\nfailure_rate = 25\nopen_for = \"1.5s\"\n"),
        ("a.toml", "[default]\n[breakers.PRICE_LIST]\nfailure-rate = 25.0\nopenFor = \"1500 ms\""),
        ("a.TOML", "[Breakers.\"Price-List\"] # why\nfailureRate = \"25\"\nOPEN_FOR = ' 1.5 S '\n"),
        (
            "a.yaml",
            "---\ndefault:\nbreakers:\n  price_list:\n    failure-rate: 25%\n    open_for: 1.5s\n",
        ),
        ("a.yml", "breakers:\n  Price-List: { failureRate: '25 %', openFor: 1500 ms }\n"),
        (
            "a.json",
            "{\"breakers\": {\n\"price-list\": {\"failureRate\": \"25%\", \"open-for\": \"1.5s\"}}}\n",
        ),
    ] {
        for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(load(name, &saved), Ok(expected.clone()), "{saved}");
        }
    }
}

#[test]
fn an_empty_file_or_section_changes_nothing() {
    for (name, text) in [
        ("a.toml", ""),
        ("a.toml", "[default]\n[breakers]\n[breakers.price-list]\n"),
        ("a.yaml", "---\n# nothing yet\n"),
        ("a.yaml", "default:\nbreakers:\n  price-list:\n"),
        ("a.json", "\u{feff}\r\n"),
        ("a.json", "{\"default\": null, \"breakers\": {}}"),
    ] {
        assert_eq!(load(name, text), Ok(Config::default()), "{text}");
    }
}

#[test]
fn off_is_off_however_yaml_spells_it() {
    for off in ["off", "\"OFF\"", "false"] {
        let config = load("a.yaml", format!("default:\n  abandoned_after: {off}\n")).unwrap();
        assert_eq!(config.abandoned_after(), None);
    }
}

#[test]
fn all_the_errors_of_a_file_come_at_once_each_with_its_key_and_remedy() {
    let text = r#"
        retries = 2
        [default]
        open_for = 30
        min_calls = 2.5
        [breakers.price-list]
        window = 10
        failure_rate = 0.5
        slow_cal = "1s"
        fallback = "cached"
        max_keys = [1]
        timeout = "1,5s"
        [breakers.price_list]
        Window = 20
        [breakers.prize-list]
        [breakers.merged.api]
    "#;
    let problems = load("a.toml", text).unwrap_err();
    let expected = [
        "breakers.merged.api: an option was expected here: if the breaker's name has a dot, quote it",
        "breakers.price-list.failure_rate: 0.5 will not do: a rate is a percentage from 1 to 100, not a ratio: write 50 for half",
        "breakers.price-list.fallback: this option is code, and can only be set in the attribute",
        "breakers.price-list.max_keys: write one value, such as 50, \"30s\" or \"off\"",
        "breakers.price-list.slow_cal: unknown option: did you mean \"slow_call\"?",
        "breakers.price-list.timeout: \"1,5s\" will not do: a duration is a number and a unit (ms, s, m, h or d): write one such as \"1.5s\"",
        "breakers.price_list.Window: this is also set at a.toml: breakers.price-list.window: keep one",
        "default.min_calls: 2.5 will not do: a count is a whole number, at most 4294967295: write one such as 10",
        "default.open_for: 30 will not do: a duration needs a unit: write a string such as \"500ms\", \"30s\" or \"2m\"",
        "retries: unknown section: options go under `default` or `breakers.NAME`",
        "breakers.prize-list: unknown breaker: did you mean \"price-list\"?",
    ];
    assert_eq!(problems, expected.map(|problem| format!("a.toml: {problem}")));
}

#[test]
fn a_repeated_key_is_refused_in_every_format() {
    let json = r#"{"breakers": {"price-list": {"window": 5}, "price-list": {"min_calls": 2}}}"#;
    for (name, text, expected) in [
        ("a.json", json, "a.json: \"price-list\" is repeated: merge or remove it at line 1"),
        ("a.json", r#"{"default": {"window": 5, "window": 6}}"#, "\"window\" is repeated"),
        ("a.toml", "[default]\nwindow = 5\nwindow = 6", "duplicate key"),
        ("a.yaml", "default:\n  window: 5\ndefault:\n  min_calls: 2", "duplicated key"),
    ] {
        let problems = load(name, text).unwrap_err();
        assert!(problems[0].contains(expected), "{problems:?}");
    }
    let embedded: String = serde_json::from_str::<Settings>(json).unwrap_err().to_string();
    assert!(embedded.starts_with("\"price-list\" is repeated"), "{embedded}");
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let utf16: Vec<u8> = "\u{feff}[default]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, contents, expected) in [
        ("a.toml", vec![b' '; (1 << 20) + 1], "a.toml: is over 1 MiB"),
        ("a.toml", utf16, "a.toml: is not UTF-8 text: save it as UTF-8"),
        (
            "a.toml",
            b"[default]\nopen_for = 30s".to_vec(),
            "a.toml: is not valid TOML: TOML parse error at line 2",
        ),
        (
            "a.json",
            b"{\"default\": {},}".to_vec(),
            "a.json: is not valid JSON: trailing comma at line 1",
        ),
        ("a.yaml", b"default: 5".to_vec(), "a.yaml: default: this is a section"),
        ("a.ini", Vec::new(), "a.ini: unknown format"),
    ] {
        let problems = load(name, contents).unwrap_err();
        assert!(problems[0].starts_with(expected), "{problems:?}");
    }
    assert!(load("a.toml", vec![b' '; 1 << 20]).is_ok());
    let missing = Settings::load("absent.toml").unwrap_err().to_string();
    assert!(missing.starts_with("absent.toml: cannot be read"), "{missing}");
}
