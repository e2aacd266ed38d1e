//! The breaker's phases, each with the data that exists only during it.

use super::closed::Closed;
use super::down::Down;
use crate::base::state::State;

/// While the breaker only observes, this is the phase that it would be in.
#[derive(Debug)]
#[repr(u8)]
pub(super) enum Phase {
    Closed(Closed),
    /// Open or half-open, from an opening until the breaker closes again.
    Down(Box<Down>),
    ForcedOpen,
    Bypassed,
}

impl Phase {
    #[inline]
    pub(super) fn state(&self) -> State {
        match self {
            Self::Closed(_) => State::Closed,
            Self::Down(down) => down.state(),
            Self::ForcedOpen => State::ForcedOpen,
            Self::Bypassed => State::Bypassed,
        }
    }

    #[inline]
    pub(super) fn closed(&self) -> Option<&Closed> {
        if let Self::Closed(closed) = self { Some(closed) } else { None }
    }

    #[inline]
    pub(super) fn closed_mut(&mut self) -> Option<&mut Closed> {
        if let Self::Closed(closed) = self { Some(closed) } else { None }
    }

    #[inline]
    pub(super) fn down(&self) -> Option<&Down> {
        if let Self::Down(down) = self { Some(down) } else { None }
    }

    #[inline]
    pub(super) fn down_mut(&mut self) -> Option<&mut Down> {
        if let Self::Down(down) = self { Some(down) } else { None }
    }
}
