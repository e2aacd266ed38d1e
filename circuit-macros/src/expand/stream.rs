//! Hands a successful attempt to the stream or the body that it answered with.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::{Names, at, local};
use crate::options::Options;

/// `attempts` gives the call's verdict, and so does the result.
pub(super) fn around(
    attempts: TokenStream,
    options: &Options,
    names: &Names,
    output: &Type,
) -> TokenStream {
    let Names { runtime, call, site, verdict, .. } = names;
    let (value, guard) = (local("value"), local("guard"));
    let attach = if options.get("stream").is_some() {
        let runtime = names.runtime_at(output.span());
        quote_spanned!(at(output.span())=> #runtime::Watch::watch)
    } else if options.protocol().is_some() {
        quote!(|#value, #guard| {
            use #runtime::protocol::MaybeWatch as _;
            (&&#runtime::protocol::probe(&#value)).maybe_watch(#value, #guard)
        })
    } else {
        return attempts;
    };
    let needs = format_ident!("needs_{}", options.protocol().unwrap_or("stream"));
    quote!({
        #runtime::#needs!();
        #call.expect_stream();
        let #verdict = #attempts;
        #call.hand_to_stream(#verdict, #site.stated, #attach)
    })
}
