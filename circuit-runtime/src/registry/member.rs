//! A registry's link to the fleet that it is in.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use super::Registry;

pub(crate) trait Member: Any + Send + Sync {
    /// Called with no lock held, before a new name's breaker is handed out and after local settings change.
    fn adopt(&self);
}

#[derive(Default)]
pub(super) struct Membership {
    member: Option<Weak<dyn Member>>,
    /// New names that the member has yet to adopt. Every thread that declares one has to see to that.
    waiting: BTreeSet<String>,
}

impl Membership {
    fn member(&self) -> Option<Arc<dyn Member>> {
        self.member.as_ref()?.upgrade()
    }

    /// The member, if it has to adopt this name.
    pub(super) fn adopting(&mut self, name: &str, is_new: bool) -> Option<Arc<dyn Member>> {
        let member = self.member()?;
        self.waiting.extend(is_new.then(|| name.to_owned()));
        self.waiting.contains(name).then_some(member)
    }
}

impl Registry {
    pub(crate) fn set_member(&self, member: Weak<dyn Member>) {
        self.lock().membership.member = Some(member);
    }

    pub(crate) fn member(&self) -> Option<Arc<dyn Member>> {
        self.lock().membership.member()
    }

    pub(super) fn adopt(&self, name: &str, member: &dyn Member) {
        member.adopt();
        self.lock().membership.waiting.remove(name);
    }
}
