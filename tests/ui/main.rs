//! What the compiler prints for each mistake. `TRYBUILD=overwrite` records it again.

use std::process::Command;

/// The compiler whose own wording the files in `rustc/` quote.
const RECORDED_WITH: &str = "rustc 1.95.0 ";

#[test]
fn each_mistake_gets_an_error_that_says_what_to_write() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("ui/ours/*.rs");

    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let version: Vec<u8> = Command::new(rustc).arg("--version").output().unwrap().stdout;
    if version.starts_with(RECORDED_WITH.as_bytes()) {
        cases.compile_fail("ui/rustc/*.rs");
    } else {
        eprintln!("skipping ui/rustc, which was recorded with {RECORDED_WITH}");
    }
}
