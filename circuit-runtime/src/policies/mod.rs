//! The rules, a folder for each policy. They hold no lock, read no clock and report nothing.

pub(crate) mod breaker;
