//! Errors that rustc words, and words differently from one release to the next.
//!
//! Each file in `rustc/` ends in a line `//~ LINE:COLUMN TEXT` for every error that it must cause.
//! The text is the error's code, or a part of its message or of its notes. No error may name a hidden item.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Checks every case as a binary of one crate, and returns the compiler's messages.
fn compile(cases: &[PathBuf]) -> Vec<Value> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ui");
    let mut manifest = format!(
        "[workspace]\n[package]\nname = 'ui'\nedition = '2024'\n\
         [dependencies]\ncircuit-runtime.path = {:?}\n",
        workspace.join("circuit-runtime")
    );
    for case in cases {
        manifest += &format!("[[bin]]\nname = {:?}\npath = {case:?}\n", case.file_stem().unwrap());
    }
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::copy(workspace.join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["check", "--offline", "--bins", "--keep-going", "--message-format=json"])
        .args(["--target-dir", "target"])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// An error as `LINE:COLUMN CODE TEXT`, unless it only sums up the others.
fn describe(error: &Value) -> Option<String> {
    let span = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
    let (code, text) = (error["code"]["code"].as_str().unwrap_or("-"), error["rendered"].as_str()?);
    Some(format!("{}:{} {code} {text}", span["line_start"], span["column_start"]))
}

#[test]
fn the_compilers_own_errors_point_at_the_users_code() {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("rustc")).unwrap();
    let cases: Vec<PathBuf> = folder.map(|entry| entry.unwrap().path()).collect();
    let messages = compile(&cases);
    let mut wrong = Vec::new();
    for case in &cases {
        let name = case.file_stem().unwrap().to_str().unwrap();
        let of_case =
            |it: &&Value| it["target"]["name"] == name && it["message"]["level"] == "error";
        let mut errors: Vec<String> =
            messages.iter().filter(of_case).filter_map(|it| describe(&it["message"])).collect();
        let is_hidden = |error: &&String| {
            ["__private", "__circuit", "__Circuit"].iter().any(|it| error.contains(it))
        };
        wrong.extend(
            errors.iter().filter(is_hidden).map(|it| format!("{name}: names a hidden item: {it}")),
        );
        let source = fs::read_to_string(case).unwrap();
        assert!(source.contains("\n//~ "), "{name} expects no error");
        for expected in source.lines().filter_map(|line| line.strip_prefix("//~ ")) {
            let (place, text) = expected.split_at(expected.find(' ').unwrap() + 1);
            match errors.iter().position(|it| it.starts_with(place) && it.contains(text)) {
                Some(index) => drop(errors.remove(index)),
                None => wrong.push(format!("{name}: missing: {expected}")),
            }
        }
        wrong.extend(errors.iter().map(|error| format!("{name}: unexpected: {error}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
