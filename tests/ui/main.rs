//! What the compiler prints for each mistake.

mod located;

/// The macro words these errors itself, so they are compared whole. `TRYBUILD=overwrite` records
/// them again.
#[test]
fn each_mistake_gets_an_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("ours/*.rs");
}
