//! Compiles the Rust of the guide, as doctests.

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
mod page {}
