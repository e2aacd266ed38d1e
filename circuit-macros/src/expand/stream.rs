//! Hands a successful attempt to the stream or the body that it answered with.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, FnArg};

use super::predicates;
use super::{Expansion, Names, at, local};
use crate::options::Options;
use crate::tokens;

/// `attempts` gives the call's verdict, and so does the result.
pub(super) fn around(attempts: TokenStream, expansion: &Expansion<'_>) -> TokenStream {
    let Expansion { options, names, output, .. } = *expansion;
    let Names { runtime, call, verdict, .. } = names;
    let stated = super::site::stated(options, names);
    let (value, guard) = (local("value"), local("guard"));
    let attach = if options.get("stream").is_some() {
        let root = names.root_at(output.span());
        let watch = quote_spanned!(at(output.span())=> #root::stream::Watch::watch);
        match ignoring(expansion) {
            Some(guard_ignoring) => quote!(|#value, #guard| #watch(#value, #guard_ignoring)),
            None => watch,
        }
    } else if options.protocol().is_some() {
        quote!(|#value, #guard| {
            use #runtime::protocol::MaybeWatch as _;
            (&&#runtime::protocol::probe(&#value)).maybe_watch(#value, #guard)
        })
    } else {
        return attempts;
    };
    let opening = local("opening");
    let first_item = options
        .get("first_item_timeout")
        .map(|_| quote!(let #opening = #call.expect_first_item(#stated);));
    quote!({
        #call.expect_stream();
        #first_item
        let #verdict = #attempts;
        #call.hand_to_stream(#verdict, #stated, #attach)
    })
}

pub(super) fn with_first_item(body: TokenStream, options: &Options, names: &Names) -> TokenStream {
    let (returns, opening) = (&names.returns, local("opening"));
    let body = match options.get("classify_event") {
        Some(rule) => quote!(#returns.classifying(#rule, #body)),
        None => body,
    };
    match options.get("first_item_timeout") {
        Some(_) => quote!(#returns.first_item(#opening, #body)),
        None => body,
    }
}

/// The guard, with what the protocol and `ignore` excuse among the stream's errors. The stream outlives the
/// arguments, so a predicate that uses any cannot go with it.
fn ignoring(Expansion { options, names, function, .. }: &Expansion<'_>) -> Option<TokenStream> {
    let Names { runtime, returns, .. } = names;
    let (guard, it) = (local("guard"), local("error"));
    let uses_arguments = function.signature.inputs.iter().any(|input| {
        let pattern = match input {
            FnArg::Typed(parameter) => parameter.pat.to_token_stream(),
            FnArg::Receiver(receiver) => receiver.self_token.to_token_stream(),
        };
        let is_used = |leaf: &TokenTree| match (leaf, options.get("ignore")) {
            (TokenTree::Ident(name), Some(Expr::Closure(it))) => {
                tokens::mentions(&it.body.to_token_stream(), name)
                    && !tokens::mentions(&it.inputs.to_token_stream(), name)
            }
            (TokenTree::Ident(name), Some(other)) => {
                tokens::mentions(&other.to_token_stream(), name)
            }
            _ => false,
        };
        tokens::leaves(&pattern).iter().any(is_used)
    });
    let by_protocol = options.protocol().map(|protocol| {
        let result = quote!(::core::result::Result::<&(), _>::Err(#it));
        let hint = predicates::hint(protocol, &result, names);
        quote!(#hint.is_ignored())
    });
    let by_predicate = options.given("ignore").filter(|_| !uses_arguments).map(|ignore| {
        let ask = predicates::checked(ignore, &quote!(#runtime::streams::returns_of(#it)));
        quote!(#ask(#it))
    });
    let excuses: Vec<_> = by_protocol.into_iter().chain(by_predicate).collect();
    (!excuses.is_empty())
        .then(|| quote!(#runtime::streams::ignoring(#returns, #guard, |#it| #(#excuses)||*)))
}
