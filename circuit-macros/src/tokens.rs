//! Reads and edits code that is kept as tokens, so that it need not be complete or even valid.

use proc_macro2::{Delimiter, Group, Ident, Literal, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;

/// Every token but the brackets, in order.
pub(crate) fn leaves(tokens: &TokenStream) -> Vec<TokenTree> {
    let expand = |tree: TokenTree| match tree {
        TokenTree::Group(group) => leaves(&group.stream()),
        leaf => vec![leaf],
    };
    tokens.clone().into_iter().flat_map(expand).collect()
}

/// Whether `word` is an identifier anywhere in `tokens`.
pub(crate) fn has_word(tokens: &impl ToTokens, word: &str) -> bool {
    leaves(&tokens.to_token_stream()).iter().any(|leaf| is_word(leaf, word))
}

/// Whether `tokens` may use the variable `name`, in a format string too. It errs towards yes.
pub(crate) fn mentions(tokens: &TokenStream, name: &Ident) -> bool {
    let name = name.unraw().to_string();
    let leaves = leaves(tokens);
    leaves.iter().enumerate().any(|(index, leaf)| match leaf {
        TokenTree::Ident(ident) => {
            ident.unraw() == name
                && !is_member(&leaves[..index])
                && !starts_path(&leaves[index + 1..])
        }
        TokenTree::Literal(literal) => {
            let text = literal.to_string();
            ["{@}", "{@:", "@$"].iter().any(|form| text.contains(&form.replace('@', &name)))
        }
        _ => false,
    })
}

/// Whether what follows these tokens is a field, a method or the end of a path.
fn is_member(before: &[TokenTree]) -> bool {
    match before {
        [.., first, second] if is_punct(second, '.') => !is_punct(first, '.'),
        [.., first, second] => is_punct(first, ':') && is_punct(second, ':'),
        _ => false,
    }
}

/// Whether what comes before these tokens is the start of a path.
fn starts_path(after: &[TokenTree]) -> bool {
    let is_joint =
        |tree: &TokenTree| matches!(tree, TokenTree::Punct(it) if it.spacing() == Spacing::Joint);
    matches!(after, [a, b, ..] if is_punct(a, ':') && is_joint(a) && is_punct(b, ':'))
}

/// `#[tracing::instrument]` wraps a body in `async move`. Makes those blocks borrow instead.
pub(crate) fn without_instruments_move(body: TokenStream) -> TokenStream {
    let trees: Vec<TokenTree> = body.into_iter().collect();
    let wraps_body = |tree: &TokenTree| has_word(tree, "__tracing_attr_fake_return");
    let edit = |(index, tree): (usize, &TokenTree)| match tree {
        TokenTree::Group(group) if wraps_body(tree) => {
            Some(with_stream(group, without_instruments_move(group.stream())).into())
        }
        _ if is_word(tree, "move") && trees.get(index + 1).is_some_and(wraps_body) => None,
        _ => Some(tree.clone()),
    };
    trees.iter().enumerate().filter_map(edit).collect()
}

/// Whether a body may move `self`: it passes it on whole, or has a `move` closure or block.
pub(crate) fn may_move_self(body: &TokenStream) -> bool {
    let leaves = leaves(body);
    leaves.iter().enumerate().any(|(index, leaf)| {
        let is_whole = || !leaves.get(index + 1).is_some_and(|next| is_punct(next, '.'));
        is_word(leaf, "move") || (is_word(leaf, "self") && is_whole())
    })
}

/// Makes a body call its receiver `name` instead of `old`, because `self` cannot be bound again.
pub(crate) fn rename(body: TokenStream, old: &str, name: &str, in_macro: bool) -> TokenStream {
    let trees: Vec<TokenTree> = body.into_iter().collect();
    // A `use`, `impl` or `trait` inside the body has a `self` of its own, up to its end.
    let mut in_item = false;
    let mut renamed = TokenStream::new();
    for (index, tree) in trees.iter().enumerate() {
        let follows_bang = || index > 0 && is_punct(&trees[index - 1], '!');
        renamed.extend([match tree {
            _ if in_item => tree.clone(),
            TokenTree::Ident(ident) if ident == old && !starts_path(&trees[index + 1..]) => {
                Ident::new(name, ident.span()).into()
            }
            TokenTree::Literal(literal) if in_macro && old == "self" => {
                rename_in_format(literal, name).into()
            }
            TokenTree::Group(group) => {
                with_stream(group, rename(group.stream(), old, name, follows_bang())).into()
            }
            _ => tree.clone(),
        }]);
        let ends_item = is_punct(tree, ';')
            || matches!(tree, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        in_item =
            !ends_item && (in_item || ["use", "impl", "trait"].iter().any(|it| is_word(tree, it)));
    }
    renamed
}

fn rename_in_format(literal: &Literal, name: &str) -> Literal {
    let syn::Lit::Str(text) = syn::Lit::new(literal.clone()) else { return literal.clone() };
    let old = text.value();
    let rename = |part: &str| {
        part.replace("{self}", &format!("{{{name}}}")).replace("{self:", &format!("{{{name}:"))
    };
    let new = old.split("{{").map(rename).collect::<Vec<String>>().join("{{");
    if new == old { literal.clone() } else { syn::LitStr::new(&new, text.span()).token() }
}

/// The same brackets around other tokens.
pub(crate) fn with_stream(group: &Group, stream: TokenStream) -> Group {
    let mut new = Group::new(group.delimiter(), stream);
    new.set_span(group.span());
    new
}

fn is_word(tree: &TokenTree, word: &str) -> bool {
    matches!(tree, TokenTree::Ident(ident) if ident == word)
}

fn is_punct(tree: &TokenTree, punct: char) -> bool {
    matches!(tree, TokenTree::Punct(found) if found.as_char() == punct)
}
