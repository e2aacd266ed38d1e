//! A registry's link to the fleet that it is in.

use std::any::Any;
use std::sync::{Arc, Weak};

use super::{Entries, Registry};

pub(crate) trait Member: Any + Send + Sync {
    /// Called with no lock held, after a new name is registered and before its breaker is handed out.
    fn adopt(&self);
}

impl Entries {
    pub(super) fn member(&self) -> Option<Arc<dyn Member>> {
        self.member.as_ref()?.upgrade()
    }
}

impl Registry {
    pub(crate) fn set_member(&self, member: Weak<dyn Member>) {
        self.lock().member = Some(member);
    }

    #[cfg(feature = "admin")]
    pub(crate) fn member(&self) -> Option<Arc<dyn Member>> {
        self.lock().member()
    }
}
