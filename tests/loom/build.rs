//! Turns on the runtime's loom shim for this package alone, so that `cargo test` needs no flags.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=circuit_loom");
}
