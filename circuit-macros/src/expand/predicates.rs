//! The function's predicates: as stated, as its protocol has them, or the defaults.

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
        let defaults = options
            .protocol()
            .map_or_else(|| Self::plain(names), |it| Self::of_protocol(it, names));
        let stated =
            |name: &str, default| options.get(name).map_or(default, ToTokens::to_token_stream);
        Self {
            ignore: stated("ignore", defaults.ignore),
            failure_if: stated("failure_if", defaults.failure_if),
            retry_if: (options.get("retry_if"))
                .map_or(defaults.retry_if, |it| quote!(#runtime::stated(#returns, #it))),
            retry_after: stated("retry_after", defaults.retry_after),
            hint: defaults.hint,
        }
    }

    fn plain(Names { runtime, .. }: &Names) -> Self {
        Self {
            ignore: quote!(#runtime::no),
            failure_if: quote!(::core::result::Result::is_err),
            retry_if: quote!(#runtime::unknown),
            retry_after: quote!(#runtime::unknown),
            hint: quote!(#runtime::no_hint),
        }
    }

    fn of_protocol(protocol: &str, Names { runtime, .. }: &Names) -> Self {
        let (read, it) = (format_ident!("{protocol}"), local("it"));
        let probe = quote!((&&&#runtime::protocol::probe(#it)));
        let cause = quote!({ use #runtime::protocol::AsCause as _; #probe.cause(#it) });
        let head = quote!({ use #runtime::protocol::AsHead as _; #probe.head(#it) });
        let of_error = quote!(#runtime::protocol::#read(::core::result::Result::Err(#cause)));
        let of_result =
            quote!(#runtime::protocol::#read(#it.as_ref().map(|#it| #head).map_err(|#it| #cause)));
        Self {
            ignore: quote!(|#it| #of_error.is_ignored()),
            failure_if: quote!(|#it| #of_result.is_failure()),
            retry_if: quote!(#runtime::unknown),
            hint: quote!(|#it| #of_result.hint()),
            retry_after: quote!(|#it| #of_result.retry_after),
        }
    }
}
