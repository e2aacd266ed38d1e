//! The function's predicates, as stated or the defaults, and its protocol's reading, which they add to.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::{Names, at, local, local_at};
use crate::options::{Given, Options};

pub(super) struct Predicates {
    pub(super) ignore: TokenStream,
    pub(super) failure_if: TokenStream,
    pub(super) retry_if: TokenStream,
    pub(super) retry_after: TokenStream,
    pub(super) hint: TokenStream,
}

impl Predicates {
    pub(super) fn of(options: &Options, names: &Names) -> Self {
        let Names { runtime, returns, .. } = names;
        let stated = |name: &str, default| match options.given(name) {
            Some(given) => checked(given, &returns.to_token_stream()),
            None => quote!(#runtime::#default),
        };
        let hint = match options.protocol() {
            Some(protocol) => {
                let result = local("result");
                let hint = hint(protocol, &quote!(#result.as_ref()), names);
                quote!(|#result| #hint)
            }
            None => quote!(#runtime::no_hint),
        };
        Self {
            ignore: stated("ignore", quote!(no)),
            failure_if: stated("failure_if", quote!(unknown)),
            retry_if: stated("retry_if", quote!(unknown)),
            retry_after: stated("retry_after", quote!(unknown)),
            hint,
        }
    }
}

/// Passes a closure or a path through the method of `returns` that has the option's name, which gives it its types.
pub(super) fn checked(Given { name, value, .. }: &Given, returns: &TokenStream) -> TokenStream {
    let (span, it) = (at(value.span()), local_at("it", value.span()));
    match value {
        // Called from a closure, a function that does not fit is one error, at its name.
        Expr::Path(_) => quote_spanned!(span=> #returns.#name(|#it| #value(#it))),
        _ => quote!(#returns.#name(#value)),
    }
}

/// What `protocol` makes of `result`, which is a `Result<&T, &E>`.
pub(super) fn hint(protocol: &str, result: &TokenStream, names: &Names) -> TokenStream {
    let (runtime, read, it) = (&names.runtime, format_ident!("{protocol}"), local("it"));
    let probe = quote!((&&&#runtime::protocol::probe(#it)));
    let cause = quote!({ use #runtime::protocol::AsCause as _; #probe.cause(#it) });
    let head = quote!({ use #runtime::protocol::AsHead as _; #probe.head(#it) });
    quote!(#runtime::protocol::#read(#result.map(|#it| #head).map_err(|#it| #cause)).hint())
}
