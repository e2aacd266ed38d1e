//! Writes the program of each job in the guide to a file, for the tests to include, and all of them to one more, for
//! `program.rs` to run.

use std::path::Path;
use std::{env, fs, io};

const GUIDE: &str = "../../docs/guide.md";
const MAIN: &str = "#[tokio::main]\nasync fn main";
/// The addresses in the programs, as their string literals begin.
const ADDRESSES: [&str; 3] = ["\"http://localhost:", "\"redis://localhost", "\"127.0.0.1:"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={GUIDE}");
    // The programs use reqwest's default client, which would follow a proxy in the environment.
    println!("cargo::rustc-env=NO_PROXY=127.0.0.1");
    let folder = env::var("OUT_DIR").map_err(io::Error::other)?;
    let (mut modules, mut arms) = (String::new(), String::new());
    for job in fs::read_to_string(GUIDE)?.split("\n## ") {
        let title = job
            .lines()
            .next()
            .unwrap_or_default()
            .to_lowercase()
            .replace(',', "")
            .replace(' ', "_");
        let Some((_, program)) = job.split("```").nth(1).and_then(|it| it.split_once('\n')) else {
            continue;
        };
        fs::write(Path::new(&folder).join(&title), program)?;
        if program.contains(MAIN) {
            let program =
                with_our_addresses(program).replace(MAIN, "#[tokio::main]\npub async fn main");
            modules += &format!("mod {title} {{\n{program}}}\n");
            arms += &format!("{title:?} => {title}::main().report(),\n");
        }
    }
    let run = format!(
        "pub fn run(job: &str) -> ExitCode {{ match job {{ {arms} _ => ExitCode::FAILURE }} }}"
    );
    fs::write(Path::new(&folder).join("programs.rs"), modules + &run)
}

/// Passes each address through `address` in `program.rs`.
fn with_our_addresses(program: &str) -> String {
    let starts = ADDRESSES.iter().flat_map(|it| program.match_indices(it));
    let literal = |at: usize| Some(&program[at..at + 2 + program[at + 1..].find('"')?]);
    let literals: std::collections::BTreeSet<&str> =
        starts.filter_map(|it| literal(it.0)).collect();
    let replace = |text: String, it| text.replace(it, &format!("crate::address({it})"));
    literals.into_iter().fold(program.to_owned(), replace)
}
