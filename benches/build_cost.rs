//! What circuit adds to a build: `cargo bench -p circuit-benches --bench build`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use circuit_benches::{median, print_head, print_row};

const FUNCTIONS: usize = 200;
const ROUNDS: usize = 7;
const VARIANTS: [(&str, &str); 4] = [
    ("no attribute", ""),
    ("`#[instrument]`, to compare", "#[tracing::instrument(skip_all)]"),
    ("a name only", r#"#[circuit_breaker(name = "x")]"#),
    (
        "timeout, retries and fallback",
        r#"#[circuit_breaker(name = "x", timeout = "1s", retries = 2, fallback = spare)]"#,
    ),
];

fn main() -> std::io::Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build-cost");
    let runtime = Path::new(env!("CARGO_MANIFEST_DIR")).join("../circuit-runtime");
    fs::create_dir_all(folder.join("src"))?;
    let package = "[workspace]\n[package]\nname = \"user\"\nedition = \"2024\"";
    fs::write(
        folder.join("Cargo.toml"),
        format!(
            "{package}\n[dependencies]\ncircuit-runtime.path = {runtime:?}\ntracing = \"0.1\"\n"
        ),
    )?;

    let mut seconds: [Vec<f64>; VARIANTS.len()] = Default::default();
    // The first round also builds the dependencies, which the median leaves out.
    for _ in 0..ROUNDS {
        for (times, (_, attribute)) in seconds.iter_mut().zip(VARIANTS) {
            fs::write(folder.join("src/lib.rs"), source(attribute))?;
            let began = Instant::now();
            cargo(&folder, &["check"]);
            times.push(began.elapsed().as_secs_f64());
        }
    }
    print_head(&[&format!("{FUNCTIONS} functions with"), "`cargo check`, s", "Added for each, ms"]);
    let seconds = seconds.map(median);
    for (time, (title, _)) in seconds.into_iter().zip(VARIANTS) {
        let each = (time - seconds[0]) * 1_000.0 / FUNCTIONS as f64;
        print_row([title.to_owned(), format!("{time:.2}"), format!("{each:.1}")]);
    }

    let tree =
        cargo(&folder, &["tree", "--package=circuit-runtime", "--edges=no-dev", "--prefix=none"]);
    let crates: BTreeSet<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    println!("\n{} crates in the default tree: {crates:?}", crates.len());
    Ok(())
}

fn source(attribute: &str) -> String {
    let head = "#![allow(unused_imports)]
        use circuit_runtime::{CallError, circuit_breaker};
        use std::io::{Error, Result};
        pub async fn spare(_: &str, id: u32, _: CallError<Error>) -> Result<u32> { Ok(id) }\n";
    let function = |number: usize| {
        format!(
            "{attribute} pub async fn call_{number}(text: &str, id: u32) -> Result<u32> {{
                let parsed: u32 = std::future::ready(text).await.parse().map_err(Error::other)?;
                Ok(parsed + id)
            }}\n"
        )
    };
    std::iter::once(head.to_owned()).chain((0..FUNCTIONS).map(function)).collect()
}

fn cargo(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO"));
    let output = command.args(arguments).current_dir(folder).env("CARGO_INCREMENTAL", "0").output();
    let output = output.expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
