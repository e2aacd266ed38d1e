//! The ways to make a guarded call.

pub mod attribute;
mod causes;
pub(crate) mod function_options;
#[cfg(feature = "tonic")]
mod grpc;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "tower")]
pub mod layer;
#[cfg(feature = "reqwest")]
pub(crate) mod middleware;
#[cfg(any(feature = "reqwest", feature = "tower"))]
mod per_request;
pub(crate) mod permit;
pub(crate) mod policy;
#[cfg(feature = "http")]
pub(crate) mod reading;
#[cfg(feature = "stream")]
pub mod stream;
