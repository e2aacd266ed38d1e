//! Reads and edits code that is kept as tokens, so that it need not be complete or even valid.

use proc_macro2::{Group, Ident, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;

/// A variable that `#[tracing::instrument]` declares beside the body that it wraps.
pub(crate) const INSTRUMENTED: &str = "__tracing_attr_fake_return";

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

/// Whether `tokens` use a field or a method.
pub(crate) fn has_dot(tokens: &impl ToTokens) -> bool {
    leaves(&tokens.to_token_stream()).iter().any(|leaf| is_punct(leaf, '.'))
}

/// Puts `new` in place of each identifier `word`.
pub(crate) fn replace_word(tokens: TokenStream, word: &str, new: &TokenStream) -> TokenStream {
    let replace = |tree: TokenTree| match &tree {
        TokenTree::Group(group) => {
            with_stream(group, replace_word(group.stream(), word, new)).into_token_stream()
        }
        _ if is_word(&tree, word) => new.clone(),
        _ => tree.into(),
    };
    tokens.into_iter().map(replace).collect()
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
pub(crate) fn starts_path(after: &[TokenTree]) -> bool {
    let is_joint =
        |tree: &TokenTree| matches!(tree, TokenTree::Punct(it) if it.spacing() == Spacing::Joint);
    matches!(after, [a, b, ..] if is_punct(a, ':') && is_joint(a) && is_punct(b, ':'))
}

/// `#[tracing::instrument]` wraps a body in `async move`. Makes those blocks borrow instead, as the statement
/// `captures` at the top of each says.
pub(crate) fn without_instruments_move(body: TokenStream, captures: &TokenStream) -> TokenStream {
    let trees: Vec<TokenTree> = body.into_iter().collect();
    let wraps_body = |tree: &TokenTree| has_word(tree, INSTRUMENTED);
    let edit = |(index, tree): (usize, &TokenTree)| match tree {
        TokenTree::Group(group) if wraps_body(tree) => {
            let inner = without_instruments_move(group.stream(), captures);
            let captures = trees[..index].last().filter(|it| is_word(it, "move")).map(|_| captures);
            Some(with_stream(group, quote!(#captures #inner)).into())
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

/// The same brackets around other tokens.
pub(crate) fn with_stream(group: &Group, stream: TokenStream) -> Group {
    let mut new = Group::new(group.delimiter(), stream);
    new.set_span(group.span());
    new
}

pub(crate) fn is_word(tree: &TokenTree, word: &str) -> bool {
    matches!(tree, TokenTree::Ident(ident) if ident == word)
}

pub(crate) fn is_punct(tree: &TokenTree, punct: char) -> bool {
    matches!(tree, TokenTree::Punct(found) if found.as_char() == punct)
}
