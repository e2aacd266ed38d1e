//! Values of the wrong form, and what to write instead.

use quote::ToTokens;
use syn::{Expr, ExprLit, ExprMethodCall, ExprPath, ExprStruct, Lit};

use super::row::{Row, Takes};
use crate::tokens::has_word;

pub(super) fn mistake(option: &Row, value: &Expr) -> Option<String> {
    let Row { name, takes, example, .. } = *option;
    match (takes, value) {
        _ if takes.is_value() || takes == Takes::Name => in_constant(option, value),
        (Takes::Protocol, _) => {
            protocol(value).is_none().then(|| format!("`{name}` is `http` or `grpc`"))
        }
        (Takes::Flag, Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. })) if flag.value => None,
        (Takes::Flag, _) => Some(format!("write `{name} = true`, or leave it out")),
        (Takes::Predicate, _) if name != "into_error" && is_a_variant(value) => {
            let pattern = value.to_token_stream().to_string().replace(" :: ", "::");
            Some(match name {
                "ignore" => format!(
                    "`ignore` is a predicate: write `ignore = |error| matches!(error, {pattern})`"
                ),
                _ => format!("`{name}` is a function or a closure, such as `{name} = {example}`"),
            })
        }
        (Takes::Predicate, Expr::Closure(closure)) if closure.inputs.len() != 1 => Some(format!(
            "`{name}` takes one value, and sees the function's parameters by name: write `|value| ...`"
        )),
        (Takes::Expression, _) | (_, Expr::Path(_)) | (Takes::Predicate, Expr::Closure(_)) => None,
        (_, Expr::Lit(ExprLit { lit: Lit::Str(text), .. }))
            if text.parse::<syn::Path>().is_ok() =>
        {
            Some(format!("leave out the quotes: `{name} = {}`", text.value()))
        }
        (Takes::Fallback, _) => in_fallback(value),
        (Takes::Predicate, _) => {
            Some(format!("`{name}` is a function or a closure, such as `{name} = {example}`"))
        }
        _ => Some(format!("`crate` is a path, such as `crate = {example}`")),
    }
}

/// The protocol that a value names, with or without quotes.
pub(super) fn protocol(value: &Expr) -> Option<&'static str> {
    let written = value.to_token_stream().to_string();
    ["http", "grpc"].into_iter().find(|name| written.trim_matches('"').eq_ignore_ascii_case(name))
}

fn in_constant(option: &Row, value: &Expr) -> Option<String> {
    let Row { name, takes, example, .. } = *option;
    match value {
        Expr::Path(path) if path.path.is_ident("off") || path.path.is_ident("None") => {
            Some(format!("to switch it off, write `{name} = \"off\"`"))
        }
        Expr::Closure(_) => {
            Some(format!("`{name}` is a constant, not a closure: write `{name} = {example}`"))
        }
        Expr::Lit(ExprLit { lit, .. }) => match lit {
            Lit::Str(_) => None,
            Lit::Bool(_) if takes == Takes::Switch => None,
            _ if takes == Takes::Switch => Some(format!("`{name}` is `true` or `false`")),
            Lit::Int(_) | Lit::Float(_) if takes.is_value() => is_unit(lit.suffix()).then(|| {
                format!("a duration is a string: write `{name} = \"{}\"`", lit.to_token_stream())
            }),
            _ => Some(format!("`{name}` takes a value such as `{example}`")),
        },
        _ => None,
    }
}

fn in_fallback(value: &Expr) -> Option<String> {
    Some(match value {
        Expr::Closure(closure) if has_word(closure, "await") && !has_word(closure, "async") => {
            "this fallback awaits, so it has to be async: write `fallback = async |why| ...`"
                .to_owned()
        }
        Expr::Closure(closure) if closure.inputs.len() == 1 => return None,
        Expr::Closure(_) => "a closure fallback takes only the reason, and sees the function's \
                             parameters by name: write `|why| ...`"
            .to_owned(),
        Expr::Call(call) if !has_word(&call.func, "Ok") && !has_word(&call.func, "Err") => {
            let path = call.func.to_token_stream().to_string().replace(' ', "");
            format!("name the function without calling it: `fallback = {path}`")
        }
        Expr::MethodCall(ExprMethodCall { method, .. }) if has_word(value, "self") => {
            format!("a method is named by its path: `fallback = Self::{method}`")
        }
        _ => "a fallback is a function or a closure: write `fallback = cached` or \
              `fallback = |why| Ok(...)`"
            .to_owned(),
    })
}

/// Whether a value is written as a pattern for variants of an enum would be, such as `Error::NotFound`.
fn is_a_variant(value: &Expr) -> bool {
    let is_camel_case =
        |name: String| name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    match value {
        Expr::Path(ExprPath { path, .. }) | Expr::Struct(ExprStruct { path, .. }) => {
            path.segments.last().is_some_and(|it| is_camel_case(it.ident.to_string()))
        }
        Expr::Call(call) => is_a_variant(&call.func),
        Expr::Binary(either) => is_a_variant(&either.left),
        _ => false,
    }
}

/// Tells the `s` of `30s` from the `u32` of `30u32`.
fn is_unit(suffix: &str) -> bool {
    let is_type =
        suffix.ends_with("size") || suffix.get(1..).is_some_and(|bits| bits.parse::<u8>().is_ok());
    !suffix.is_empty() && !is_type
}
