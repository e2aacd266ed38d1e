//! What every other module builds on: time, timers, errors, states and locks.

pub(crate) mod error;
pub(crate) mod reason;
pub(crate) mod shared;
pub(crate) mod state;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod timer;
pub(crate) mod trouble;
pub(crate) mod urls;
