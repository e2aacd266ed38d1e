//! Keeps the docs tied to the code.

use std::fs;
use std::path::{Path, PathBuf};

use circuit_tests::{hold, ms, used_to};

fn files(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_page_has_its_rust_compiled() {
    for page in files("../docs").iter().filter(|path| path.extension().is_some_and(|it| it == "md"))
    {
        let name = page.file_name().unwrap().to_str().unwrap();
        let lists = [
            include_str!("../src/docs.rs"),
            include_str!("../opentelemetry/lib.rs"),
            include_str!("../guide/lib.rs"),
        ];
        assert!(lists.iter().any(|list| list.contains(&format!("/{name}\""))), "{name}");
        assert!(!fs::read_to_string(page).unwrap().contains(",ignore"), "{name}");
    }
}

#[test]
fn every_test_that_a_rule_names_exists() {
    let breaker = ["", "/closed", "/down", "/recovery", "/tracker"]
        .map(|it| format!("../circuit-runtime/src/policies/breaker{it}"));
    let folders = breaker.iter().map(String::as_str).chain([
        "../circuit-runtime/src/policies/measure",
        "simulator",
        "behaviour",
        "clients",
        "simulator/programs",
    ]);
    let sources: String =
        folders.flat_map(files).filter_map(|it| fs::read_to_string(it).ok()).collect();
    let rules = [
        include_str!("../../circuit-runtime/src/policies/breaker/mod.rs"),
        include_str!("../../circuit-runtime/src/policies/admit.rs"),
        include_str!("../../circuit-runtime/src/policies/repeating.rs"),
    ]
    .concat();
    let tests: Vec<&str> =
        rules.split("Test: `").skip(1).filter_map(|it| it.split('`').next()).collect();
    assert!(tests.len() > 30);
    for test in tests {
        assert!(sources.contains(&format!("fn {test}(")), "there is no test {test}");
    }
}

#[test]
fn every_test_that_a_promise_names_exists() {
    let folders = [
        "alone",
        "behaviour",
        "clients",
        "conformance",
        "loom",
        "model",
        "shapes",
        "ui",
        "../examples/tests",
        "../circuit-runtime/src/policies/breaker",
        "simulator",
        "simulator/combinations",
        "simulator/programs",
    ];
    let sources = folders.into_iter().flat_map(files).filter_map(|it| fs::read_to_string(it).ok());
    let sources: String = sources.collect();
    let rows =
        include_str!("../../docs/architecture.md").lines().filter(|line| line.ends_with("` |"));
    let promises = include_str!("../../docs/promises.md").lines();
    let cells = rows.filter_map(|row| row.rsplit(" | ").next());
    let cells = cells.chain(promises.filter_map(|it| it.trim().strip_prefix("Tests: ")));
    let tests: Vec<&str> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(tests.len() > 40);
    for test in tests {
        assert!(sources.contains(&format!("fn {test}(")), "there is no test {test}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_outage_goes_second_by_second_as_the_page_on_states_tells_it() {
    fastrand::seed(1);
    let breaker = used_to(20).await;
    for _ in 0..100 {
        hold(&breaker, 1, 20).await.into_iter().for_each(|it| it.success());
    }
    let (mut reached, mut now) = (Vec::new(), 0);
    while now < 10_000 || breaker.state() != circuit_runtime::State::Closed {
        match breaker.try_acquire() {
            Ok(permit) if now < 10_000 => (permit.failure(), reached.push(now)).0,
            admitted => admitted.into_iter().for_each(|it| it.success()),
        }
        tokio::time::advance(ms(20)).await;
        now += 20;
    }
    assert_eq!(reached[49..51], [980, 1_480]);
    let mut gaps = reached[50..].windows(2).map(|it| it[1] - it[0]);
    assert!(gaps.all(|it| it <= 2_020), "{reached:?}");
    assert!(reached.len() < 80 && now <= 12_100, "{reached:?} {now}");
}
