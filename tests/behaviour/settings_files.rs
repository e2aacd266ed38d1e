//! Settings files as people save and type them.

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, Settings, Window, configure, register};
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
        [breakers.merged.api]
    "#;
    let problems = load("a.toml", text).unwrap_err();
    let expected = [
        "breakers.merged.api: an option was expected here: if the name before it has a dot, quote it",
        "breakers.price-list.failure_rate: 0.5 will not do: a rate is a percentage from 1 to 100, not a ratio: write 50 for half",
        "breakers.price-list.fallback: this option is code, and can only be set in the attribute",
        "breakers.price-list.max_keys: write one value, such as 50, \"30s\" or \"off\"",
        "breakers.price-list.slow_cal: unknown option: did you mean \"slow_call\"?",
        "breakers.price-list.timeout: \"1,5s\" will not do: a duration is a number and a unit (ms, s, m, h or d): write one such as \"1.5s\"",
        "breakers.price_list.Window: this is also set at a.toml: breakers.price-list.window: keep one",
        "default.min_calls: 2.5 will not do: a count is a whole number, at most 4294967295: write one such as 10",
        "default.open_for: 30 will not do: a duration needs a unit: write a string such as \"500ms\", \"30s\" or \"2m\"",
        "retries: unknown section: options go under `default` or `breakers.NAME`",
    ];
    assert_eq!(problems, expected.map(|problem| format!("a.toml: {problem}")));
}

#[test]
fn a_repeated_key_is_refused_in_every_format() {
    let json = r#"{"breakers": {"price-list": {"window": 5}, "price-list": {"min_calls": 2}}}"#;
    for (name, text, expected) in [
        ("a.json", json, "\"price-list\" is repeated: merge or remove it at line 1"),
        ("a.json", r#"{"default": {"window": 5, "window": 6}}"#, "\"window\" is repeated"),
        ("a.toml", "[default]\nwindow = 5\nwindow = 6", "duplicate key"),
        ("a.yaml", "default:\n  window: 5\ndefault:\n  min_calls: 2", "duplicate"),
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
        ("a.toml", b"# Old Mac line ends\r[default]".to_vec(), "a.toml: is not valid TOML"),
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

#[test]
fn a_spring_file_is_called_that_and_points_to_the_page() {
    for text in [
        "resilience4j.circuitbreaker:\n  instances:\n    backendA:\n      slidingWindowSize: 100\n",
        "resilience4j:\n  retry:\n    instances: {}\n",
        "spring:\n  application.name: shop\n---\nresilience4j:\n  retry: {}\n",
    ] {
        let problem = &load("application.yml", text).unwrap_err()[0];
        assert!(problem.contains("Spring's") && problem.contains("resilience4j.md"), "{problem}");
    }
    assert!(load("a.yml", "---\ndefault:\n  window: 5\n").is_ok());
}

#[test]
fn yaml_merges_are_followed() {
    let text = "x-shared: &shared\n  window: 30\n  min_calls: 5\n\
                breakers:\n  price-list:\n    <<: *shared\n    min_calls: 6\n";
    assert_eq!(
        load("a.yaml", text),
        Ok(Config::builder().window(Window::Calls(30)).min_calls(6).build().unwrap())
    );
}

#[test]
fn resilience4js_names_get_the_advice_that_the_attribute_gives() {
    for (name, advice) in [("maxAttempts", "retries"), ("slowCallDurationThreshold", "slow_call")] {
        let problems = load("a.toml", format!("[default]\n{name} = 3")).unwrap_err();
        assert!(problems[0].contains(advice) && !problems[0].contains("_rate"), "{problems:?}");
    }
}

#[test]
fn an_optional_section_may_name_a_breaker_that_is_missing() {
    let text = "[breakers.newer]\noptional = true\nwindow = 5\n[breakers.price-list]\noptional = true\nmin_calls = 5";
    assert_eq!(load("a.toml", text).unwrap().min_calls(), 5);
    assert!(
        load("a.toml", text.replace("true", "false")).unwrap_err()[0].contains("unknown breaker")
    );
}

#[test]
fn a_breaker_that_is_spelt_twice_in_embedded_settings_points_to_with_env() {
    let json = r#"{"breakers": {"old-ledger": {"window": 5}, "OLD_LEDGER": {"window": 6}}}"#;
    let error = serde_json::from_str::<Settings>(json).unwrap_err().to_string();
    assert!(error.contains("with_env()"), "{error}");
}

#[test]
fn files_of_version_1_load_with_the_same_values() {
    let expected =
        Config::builder().failure_rate(25.0).open_for(ms(90_000)).window(Window::Calls(40));
    let expected = expected.max_concurrent(8).slow_call(ms(750)).build().unwrap();
    for (name, text) in [
        ("a.toml", include_str!("settings_v1/circuit.toml")),
        ("a.yaml", include_str!("settings_v1/circuit.yaml")),
        ("a.json", include_str!("settings_v1/circuit.json")),
    ] {
        assert_eq!(load(name, text), Ok(expected.clone()), "{name}");
    }
}

/// `load` itself checks that a refusal changes nothing.
#[test]
fn a_mangled_file_is_applied_or_refused_by_name() {
    let mut random = fastrand::Rng::with_seed(14);
    let pieces: Vec<&str> =
        "[ ] { } \" ' : = , . - % / & * << ! # \n \t 0 9e999 -1 ms é \0 \u{feff} keys"
            .split(' ')
            .collect();
    let mut outcomes = [0; 2];
    for (name, sound) in [
        ("a.toml", include_str!("settings_v1/circuit.toml")),
        ("a.yaml", include_str!("settings_v1/circuit.yaml")),
        ("a.json", include_str!("settings_v1/circuit.json")),
    ] {
        for _ in 0..300 {
            let (mut text, at) = (sound.to_owned(), random.usize(..sound.len() - 2));
            text.replace_range(at..at + random.usize(..3), pieces[random.usize(..pieces.len())]);
            let problems = load(name, &text).err().unwrap_or_default();
            assert!(problems.iter().all(|it| it.contains(name)), "{text}: {problems:?}");
            outcomes[usize::from(problems.is_empty())] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 50), "{outcomes:?}");
}
