//! The variables that a parameter's pattern binds.

use proc_macro2::Ident;
use syn::visit_mut::{self, VisitMut};
use syn::{Pat, PatIdent};

/// The pattern, if it is just a name.
pub(crate) fn plain(pattern: &Pat) -> Option<&PatIdent> {
    match pattern {
        Pat::Ident(plain @ PatIdent { by_ref: None, subpat: None, .. }) => Some(plain),
        _ => None,
    }
}

pub(crate) fn bindings(pattern: &Pat) -> Vec<Ident> {
    let mut names: Vec<Ident> = Vec::new();
    for_each_binding(&mut pattern.clone(), |binding| names.push(binding.ident.clone()));
    names
}

pub(crate) fn for_each_binding(pattern: &mut Pat, action: impl FnMut(&mut PatIdent)) {
    struct Visitor<F>(F);
    impl<F: FnMut(&mut PatIdent)> VisitMut for Visitor<F> {
        fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
            (self.0)(binding);
            visit_mut::visit_pat_ident_mut(self, binding);
        }
    }
    Visitor(action).visit_pat_mut(pattern);
}
