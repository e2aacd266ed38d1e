//! The copy of a request that a retry needs.

/// Whether a layer retries, and so what it holds between attempts.
pub trait Replay<Request, T, E> {
    type Keeper: crate::execution::Keep<T, E> + Default;

    fn copy(request: &Request) -> Option<Request>;
}

/// A layer without retries.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Once;

impl<Request, T, E> Replay<Request, T, E> for Once {
    type Keeper = crate::execution::NotKept;

    fn copy(_: &Request) -> Option<Request> {
        None
    }
}

/// A layer with retries or a hedge, which clones its requests.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Retrying;

impl<Request: Clone, T, E> Replay<Request, T, E> for Retrying {
    type Keeper = crate::execution::Kept<T, E>;

    fn copy(request: &Request) -> Option<Request> {
        Some(request.clone())
    }
}
