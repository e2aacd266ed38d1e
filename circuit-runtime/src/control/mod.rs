//! Where options and commands come from while the program runs.

#[cfg(feature = "admin")]
pub mod admin;
#[cfg(feature = "fleet")]
pub mod fleet;
#[cfg(feature = "settings")]
pub(crate) mod settings;
#[cfg(feature = "test-util")]
pub mod testing;
