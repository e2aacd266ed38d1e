//! Runs the `main` of one job in the guide, which the first argument names. Only its addresses are changed, to those
//! of the servers that a test has started: each further argument is `PRINTED=OURS`.

use std::env;
use std::process::{ExitCode, Termination};

#[allow(clippy::unit_arg, reason = "a `main` returns nothing or a `Result`, and both are reported")]
mod programs {
    use super::{ExitCode, Termination};

    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
}

/// An address that the test has not replaced is never used, since it may be somebody else's.
fn address(printed: &str) -> &'static str {
    let replace = |argument: String| {
        let (start, ours) = argument.split_once('=')?;
        Some(format!("{ours}{}", printed.strip_prefix(start)?))
    };
    env::args().find_map(replace).expect("the test gives no server for an address").leak()
}

fn main() -> ExitCode {
    programs::run(&env::args().nth(1).expect("name a job"))
}
