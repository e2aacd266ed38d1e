//! The static that declares the function's breaker.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Lit};

use super::{Names, at};
use crate::options::row::{self, Scope};
use crate::options::{Given, Options};
use crate::tokens;

/// A block that declares the static and gives a reference to it.
pub(super) fn declare(options: &Options, names: &Names) -> TokenStream {
    let runtime = &names.runtime;
    let name = options.get("name").map(|name| {
        let runtime = names.runtime_at(name.span());
        quote_spanned!(at(name.span())=> #runtime::name(#name))
    });
    let stated = options.values().map(|given| {
        let floor = given.row.at_least.filter(|_| given.row.scope == Scope::Function);
        let value = checked(given, names);
        let Some(floor) = floor.and_then(|floor| options.given(floor)) else { return value };
        let (name, other, span) = (&given.name, &floor.name, given.value.span());
        let remedy = format!(
            "`{name}` is shorter than `{other}`: raise it, lower `{other}`, or leave it out"
        );
        let (runtime, floor) = (names.runtime_at(span), checked(floor, names));
        quote_spanned!(at(span)=> #runtime::at_least(#value, #floor, #remedy))
    });
    let has_fallback = options.get("fallback").is_some();
    // An attribute cannot see the `impl` around its function, but the path of a type inside it can.
    quote!({
        enum __CircuitHere {}
        static __CIRCUIT_SITE: #runtime::Site =
            #runtime::Site::new::<__CircuitHere>(#name, &[#(#stated),*], #has_fallback);
        #runtime::submit!(#runtime::Listing(&__CIRCUIT_SITE));
        &__CIRCUIT_SITE
    })
}

/// Applies the runtime's rule to a value, in such a way that its error lands on that value.
fn checked(Given { name, value, .. }: &Given, names: &Names) -> TokenStream {
    let span = value.span();
    let runtime = names.runtime_at(span);
    let variant = row::variant(&name.to_string(), name.span());
    let is_named = |leaf: &TokenTree| matches!(leaf, TokenTree::Ident(_));
    let input = match value {
        Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => quote!(#runtime::Input::Text(#value)),
        _ if tokens::leaves(&value.to_token_stream()).iter().any(is_named) => {
            quote_spanned!(at(span)=> #runtime::Constant(#value).input())
        }
        // Literals alone have no settled type to look a method up on.
        _ => quote!(#runtime::Input::Number((#value) as f64)),
    };
    quote_spanned!(at(span)=> #runtime::checked(#runtime::Opt::#variant, #input))
}
