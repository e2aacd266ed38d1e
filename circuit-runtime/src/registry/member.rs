//! A registry's link to the fleet that it is in.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::Registry;

pub(crate) trait Member: Any + Send + Sync {
    /// Called with no lock held, before a new name's breaker is handed out.
    fn adopt(&self);
}

#[derive(Default)]
pub(super) struct Membership {
    member: Option<Arc<dyn Member>>,
    /// New names that the member has yet to adopt. Every thread that declares one has to see to that.
    waiting: BTreeSet<String>,
}

impl Membership {
    /// The member, if it has to adopt this name.
    pub(super) fn adopting(&mut self, name: &str, is_new: bool) -> Option<Arc<dyn Member>> {
        let member = self.member.clone()?;
        self.waiting.extend(is_new.then(|| name.to_owned()));
        self.waiting.contains(name).then_some(member)
    }
}

impl Registry {
    pub(crate) fn set_member(&self, member: Option<Arc<dyn Member>>) {
        // The member that it replaces is dropped with no lock held.
        let _former = std::mem::replace(&mut self.lock().membership.member, member);
    }

    pub(crate) fn member(&self) -> Option<Arc<dyn Member>> {
        self.lock().membership.member.clone()
    }

    pub(super) fn adopt(&self, name: &str, member: &dyn Member) {
        member.adopt();
        self.lock().membership.waiting.remove(name);
    }
}
