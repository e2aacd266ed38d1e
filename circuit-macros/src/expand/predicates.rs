//! The function's predicates, as stated or the defaults, and its protocol's reading, which they add to.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};

use super::{Names, local};
use crate::options::Options;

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
        let stated =
            |name: &str, default| options.get(name).map_or(default, ToTokens::to_token_stream);
        let hint = match options.protocol() {
            Some(protocol) => {
                let result = local("result");
                let hint = hint(protocol, &quote!(#result.as_ref()), names);
                quote!(|#result| #hint)
            }
            None => quote!(#runtime::no_hint),
        };
        Self {
            ignore: stated("ignore", quote!(#runtime::no)),
            failure_if: (options.get("failure_if")).map_or(
                quote!(#runtime::unknown),
                |it| quote!(#runtime::stated_failure(#returns, #it)),
            ),
            retry_if: (options.get("retry_if"))
                .map_or(quote!(#runtime::unknown), |it| quote!(#runtime::stated(#returns, #it))),
            retry_after: stated("retry_after", quote!(#runtime::unknown)),
            hint,
        }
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
