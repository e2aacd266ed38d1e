//! What the expansion needs to retry a body without asking anything new of its types.

use super::bounds::Returns;
use crate::execution::{Keep, Kept, NotKept};

/// Method lookup tries this first, and takes it if the result is known to be `Send`.
pub trait KeepIfSend<T, E> {
    /// Somewhere to keep a failure.
    #[inline]
    fn keeper(&self) -> Kept<T, E> {
        Kept::default()
    }
}

impl<R, T: Send, E: Send> KeepIfSend<T, E> for Returns<R, T, E> {}

/// Held across a backoff, any other result would keep the future from being `Send`.
pub trait KeepNothing {
    /// Nowhere to keep a failure.
    #[inline]
    fn keeper(&self) -> NotKept {
        NotKept
    }
}

impl<R, T, E> KeepNothing for &Returns<R, T, E> {}

impl<R, T, E> Returns<R, T, E> {
    /// Drops the failure before a retry runs, as it may hold something that the retry needs.
    #[inline]
    pub fn forget(self, kept: &mut impl Keep<T, E>) {
        kept.replace(None);
    }
}
