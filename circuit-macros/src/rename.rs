//! Makes a body call its receiver by another name, because `self` cannot be bound again.

use proc_macro2::{Delimiter, Ident, Literal, TokenStream, TokenTree};

use crate::tokens::{is_punct, is_word, starts_path, with_stream};

/// Puts `new` in place of the variable `old`, in format strings too.
pub(crate) fn variable(body: TokenStream, old: &str, new: &str) -> TokenStream {
    in_group(body, old, new, None)
}

/// In the arguments of a macro that formats, `before_format` says how many come before its format string at least.
fn in_group(
    body: TokenStream,
    old: &str,
    new: &str,
    mut before_format: Option<usize>,
) -> TokenStream {
    let trees: Vec<TokenTree> = body.into_iter().collect();
    // A `use`, `impl` or `trait` inside the body has a `self` of its own, up to its end.
    let mut in_item = false;
    let mut renamed = TokenStream::new();
    for (index, tree) in trees.iter().enumerate() {
        let (before, after) = (&trees[..index], &trees[index + 1..]);
        let starts_argument = || before.last().is_none_or(|it| is_punct(it, ','));
        renamed.extend([match tree {
            _ if in_item => tree.clone(),
            TokenTree::Ident(ident) if ident == old && !starts_path(after) => {
                Ident::new(new, ident.span()).into()
            }
            TokenTree::Literal(literal) if before_format == Some(0) && starts_argument() => {
                before_format = None;
                in_format(literal, old, new).into()
            }
            TokenTree::Group(group) => {
                with_stream(group, in_group(group.stream(), old, new, format_position(before)))
                    .into()
            }
            _ => tree.clone(),
        }]);
        if is_punct(tree, ',') {
            before_format = before_format.map(|count| count.saturating_sub(1));
        }
        let ends_item = is_punct(tree, ';')
            || matches!(tree, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        in_item =
            !ends_item && (in_item || ["use", "impl", "trait"].iter().any(|it| is_word(tree, it)));
    }
    renamed
}

/// Where the format string is, if these tokens end in the name of a macro that is known to have one. A string in any
/// other macro may be plain data, and is left as it is.
fn format_position(before: &[TokenTree]) -> Option<usize> {
    let [.., TokenTree::Ident(name), bang] = before else { return None };
    let position = match name.to_string().trim_start_matches("debug_") {
        "format" | "format_args" | "print" | "println" | "eprint" | "eprintln" => 0,
        "panic" | "todo" | "unimplemented" | "unreachable" => 0,
        "anyhow" | "bail" | "eyre" | "format_err" => 0,
        "trace" | "debug" | "info" | "warn" | "error" | "event" | "log" => 0,
        "write" | "writeln" | "assert" | "ensure" => 1,
        "assert_eq" | "assert_ne" => 2,
        _ => return None,
    };
    is_punct(bang, '!').then_some(position)
}

fn in_format(literal: &Literal, old: &str, new: &str) -> Literal {
    let syn::Lit::Str(text) = syn::Lit::new(literal.clone()) else { return literal.clone() };
    let rename = |part: &str| {
        let part = part.replace(&format!("{{{old}}}"), &format!("{{{new}}}"));
        part.replace(&format!("{{{old}:"), &format!("{{{new}:"))
    };
    let renamed = text.value().split("{{").map(rename).collect::<Vec<String>>().join("{{");
    if renamed == text.value() {
        literal.clone()
    } else {
        syn::LitStr::new(&renamed, text.span()).token()
    }
}
