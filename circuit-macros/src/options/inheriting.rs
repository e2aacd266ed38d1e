//! The options of a method, laid over those of its `impl` block.

use syn::Error;

use super::row::{Scope, Takes};
use super::{Given, Options};

impl Options {
    /// Adds each option of the `block` that the method does not state, and that can apply to it.
    pub(crate) fn inherit(&mut self, block: Self, is_async: bool) -> syn::Result<()> {
        let has_own_breaker = self.get("name").is_some();
        // A refusal goes to the fallback or to `into_error`, so a method that states one does not inherit the other.
        let takes_refusals =
            |it: &Given| it.row.takes == Takes::Fallback || it.name == "into_error";
        let takes_own_refusals = self.iter().any(takes_refusals);
        let never_repeats = self.get("retries").is_some() && !self.is_on("retries");
        for inherited in block.0 {
            match self.given(inherited.row.name) {
                Some(Given { name, row, .. })
                    if row.scope == Scope::Breaker && !has_own_breaker =>
                {
                    let message = format!(
                        "the block's methods share one breaker, and so one `{name}`: remove it here, or give \
                         this method a `name` of its own"
                    );
                    return Err(Error::new(name.span(), message));
                }
                Some(_) => {}
                None if never_repeats && inherited.name == "hedge_after" => {}
                None if inherited.row.async_only && !is_async => {}
                None if takes_own_refusals && takes_refusals(&inherited) => {}
                None => self.0.push(inherited),
            }
        }
        Ok(())
    }
}
