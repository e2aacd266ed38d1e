//! The static that declares the function's breaker, and the start of each call.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Lit};

use super::{Names, at, local, placed};
use crate::options::row::{self, Scope, Takes};
use crate::options::{Given, Options};
use crate::tokens;

/// Statements that declare the site, evaluate the options that are expressions, and make the call. `bind` lets an
/// expression see the parameters.
pub(super) fn begin_call(options: &Options, names: &Names, bind: &TokenStream) -> TokenStream {
    let Names { runtime, site, call, .. } = names;
    let (declaration, own) = (declare(options, names), local("breaker"));
    let mut breaker = quote!(#site.breaker());
    if let Some(key) = options.get("key") {
        breaker = quote_spanned!(at(key.span())=> { #bind #site.key(&&(#key)) });
    }
    if let Some(cost) = options.get("cost") {
        let units = evaluated(cost, &quote!(WholeNumber::units), bind, names);
        breaker = quote!(#runtime::cost(#breaker, #units));
    }
    // A call holds a key's breaker by reference, since each attempt takes a copy.
    let mut statements = quote!(let #site = #declaration;);
    if options.get("key").or(options.get("cost")).is_some() {
        statements.extend(quote!(let #own = #breaker;));
        breaker = quote!(&#own);
    }
    let stated = stated(options, names);
    statements.extend(match has_expressions(options) {
        true => {
            let values = values_of_this_call(options, names, bind);
            quote!(let #stated = &#values; let mut #call = #site.call_with(#breaker, #stated);)
        }
        false => quote!(let mut #call = #site.call(#breaker); #call.tune(#stated);),
    });
    if let Some(is_low) = options.get("low_priority") {
        statements.extend(
            quote_spanned!(at(is_low.span())=> #call.lower_priority_if({ #bind #is_low });),
        );
    }
    statements
}

/// An expression for the function's options, as this call has them.
pub(super) fn stated(options: &Options, Names { site, .. }: &Names) -> TokenStream {
    if has_expressions(options) {
        local("stated").into_token_stream()
    } else {
        quote!(#site.stated)
    }
}

fn has_expressions(options: &Options) -> bool {
    options.iter().any(|it| it.is_per_call)
}

/// An array of the site's options of the function, in which each expression has its value.
fn values_of_this_call(options: &Options, names: &Names, bind: &TokenStream) -> TokenStream {
    let Names { runtime, site, .. } = names;
    let own = options.values().enumerate().filter(|(_, it)| it.row.scope == Scope::Function);
    let entries = own.map(|(index, given)| {
        let (convert, make) = match given.row.takes {
            _ if !given.is_per_call => return quote!(#site.stated[#index]),
            Takes::Time => (quote!(TimeLimit::limit), quote!(time)),
            _ => (quote!(WholeNumber::units), quote!(count)),
        };
        let value = evaluated(&given.value, &convert, bind, names);
        quote!((#site.stated[#index].0, #runtime::#make(#value)))
    });
    quote!([#(#entries),*])
}

/// Passes an expression through a method of one of the runtime's `bounds`, whose error lands on that expression.
fn evaluated(
    value: &Expr,
    convert: &TokenStream,
    bind: &TokenStream,
    names: &Names,
) -> TokenStream {
    let span = value.span();
    let (root, convert) = (names.root_at(span), placed(convert, at(span)));
    quote_spanned!(at(span)=> { #bind #root::bounds::#convert(#value) })
}

/// A block that declares the static and gives a reference to the site.
fn declare(options: &Options, names: &Names) -> TokenStream {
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
    let (name, stated) = (quote!(#name), quote!(&[#(#stated),*]));
    // Compilers' messages about a bad value name the static.
    let mut site = quote!(&CIRCUIT_BREAKER_OPTIONS);
    let mut listed = quote!(#name, #stated);
    if tokens::has_word(&listed, "Self") {
        site = quote!(CIRCUIT_BREAKER_OPTIONS.instance(const { #name }, const { #stated }));
        listed = if tokens::has_word(&name, "Self") { quote!("", &[]) } else { quote!(#name, &[]) };
    }
    let has_fallback = options.get("fallback").is_some();
    // An attribute cannot see the `impl` around its function, but the path of a type inside it can.
    quote!({
        enum __CircuitHere {}
        static CIRCUIT_BREAKER_OPTIONS: #runtime::Site = #runtime::Site::new::<__CircuitHere>(#listed, #has_fallback);
        #runtime::submit!(#runtime::Listing(&CIRCUIT_BREAKER_OPTIONS));
        #site
    })
}

/// Applies the runtime's rule to a value, in such a way that its error lands on that value.
fn checked(Given { name, value, is_per_call, .. }: &Given, names: &Names) -> TokenStream {
    let span = value.span();
    let runtime = names.runtime_at(span);
    let variant = row::variant(&name.to_string(), name.span());
    if *is_per_call {
        return quote!((#runtime::Opt::#variant, #runtime::Value::PerCall));
    }
    let is_named = |leaf: &TokenTree| matches!(leaf, TokenTree::Ident(_));
    let input = match value {
        Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => quote!(#runtime::Input::Text(#value)),
        _ if tokens::leaves(&value.to_token_stream()).iter().any(is_named) => {
            let root = names.root_at(span);
            quote_spanned!(at(span)=> #root::bounds::Constant(#value).input())
        }
        // Literals alone have no settled type to look a method up on.
        _ => quote!(#runtime::Input::Number((#value) as f64)),
    };
    quote_spanned!(at(span)=> #runtime::checked(#runtime::Opt::#variant, #input))
}
