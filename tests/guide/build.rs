//! Writes the program of each job in the guide to a file, for the tests to include.

use std::path::Path;
use std::{env, fs, io};

const GUIDE: &str = "../../docs/guide.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={GUIDE}");
    // The programs use reqwest's default client, which would follow a proxy in the environment.
    println!("cargo::rustc-env=NO_PROXY=127.0.0.1");
    let folder = env::var("OUT_DIR").map_err(io::Error::other)?;
    for job in fs::read_to_string(GUIDE)?.split("\n## ") {
        let title = job.lines().next().unwrap_or_default().to_lowercase().replace(' ', "_");
        if let Some((_, program)) = job.split("```").nth(1).and_then(|it| it.split_once('\n')) {
            fs::write(Path::new(&folder).join(title), program)?;
        }
    }
    Ok(())
}
