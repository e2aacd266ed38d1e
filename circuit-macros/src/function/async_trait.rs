//! Undoes what `#[async_trait]` does to parameters, so that they can be treated as any others.
//!
//! It starts the body with a `let x = x;` for each, to move it into the future. Left there, that
//! would look like the user's own move.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::parse::Parser;
use syn::{Block, Expr, FnArg, Local, Pat, PatIdent, Signature, Stmt};

use crate::rename;

/// Returns the statements that keep the parameters in the future instead.
pub(super) fn restore_parameters(signature: &mut Signature, body: &mut TokenStream) -> TokenStream {
    let Ok(mut statements) = Block::parse_within.parse2(body.clone()) else { return quote!() };
    let Some(start) = statements.iter().position(|it| binds(it, "__ret")) else { return quote!() };
    let users = statements.split_off(start);
    let mut captures = TokenStream::new();
    statements.retain(|statement| {
        let Some((Local { attrs, .. }, bound, source)) = rebinding(statement) else { return true };
        let restore = |input: &mut FnArg| match input {
            FnArg::Receiver(receiver) if source == "self" => {
                // It also writes `mut` for a `&mut self`.
                if !matches!(receiver.kind, syn::ReceiverKind::Reference(..)) {
                    receiver.mutability = bound.mutability;
                }
                true
            }
            FnArg::Typed(parameter) => match &mut *parameter.pat {
                Pat::Ident(it) if it.ident == *source && bound.ident == *source => {
                    it.mutability = bound.mutability;
                    true
                }
                _ => false,
            },
            FnArg::Receiver(_) => false,
        };
        let restored = signature.inputs.iter_mut().any(restore);
        captures.extend(restored.then(|| quote!(#(#attrs)* let _ = &#source;)));
        !restored
    });
    *body = rename::variable(quote!(#(#statements)* #(#users)*), "__self", "self");
    captures
}

fn binds(statement: &Stmt, name: &str) -> bool {
    let Stmt::Local(Local { pat: Pat::Type(typed), .. }) = statement else { return false };
    matches!(&*typed.pat, Pat::Ident(bound) if bound.ident == name)
}

/// The parts of `let bound = source;`.
fn rebinding(statement: &Stmt) -> Option<(&Local, &PatIdent, &Ident)> {
    let Stmt::Local(local @ Local { pat: Pat::Ident(bound), init: Some(init), .. }) = statement
    else {
        return None;
    };
    let Expr::Path(source) = &*init.expr else { return None };
    Some((local, bound, source.path.get_ident()?))
}
