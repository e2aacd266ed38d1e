//! Functions and options that cannot work together.

use proc_macro2::Ident;
use syn::{Error, FnArg, Lifetime, Pat, ReceiverKind, Type};

use super::held::Held;
use crate::function::{Function, types};
use crate::options::row::Takes;
use crate::options::{Given, Options};

pub(super) fn check(
    options: &Options,
    function: &Function,
    output: Option<&Type>,
) -> syn::Result<()> {
    if let Some(Given { name, .. }) = options.iter().find(|it| it.row.async_only)
        && !function.is_async()
    {
        let message = if name == "hedge_after" {
            "`hedge_after` needs an `async fn`, because it runs the body twice at once".to_owned()
        } else if name == "classify_event" {
            "`classify_event` needs an `async fn`, because only async bodies are read as events"
                .to_owned()
        } else {
            format!(
                "`{name}` needs an `async fn`, because blocking code cannot be stopped from outside: \
             set the timeout on the client that it calls, and use `slow_call` to count slow calls"
            )
        };
        return Err(Error::new(name.span(), message));
    }
    if let Some(attribute) =
        function.attributes.iter().find(|it| it.path().is_ident("track_caller"))
    {
        let message = "a guarded body cannot see its caller: remove `#[track_caller]`, or put it \
                       on a function that passes `Location::caller()` to this one";
        return Err(Error::new_spanned(attribute, message));
    }
    check_constants(options, function)?;
    check_key(options, function)?;
    check_hedge(options, function)?;
    output.map_or(Ok(()), |output| check_borrow(options, function, output))
}

fn check_constants(options: &Options, function: &Function) -> syn::Result<()> {
    let parameters = function.parameters();
    for Given { name, value, row, .. } in
        options.iter().filter(|it| !it.is_per_call && it.uses_any(&parameters))
    {
        let remedy = match row.takes {
            Takes::Name => "for a breaker per value, give a fixed name and add `key = ...`",
            takes if takes.is_value() => {
                "it cannot come from a parameter: write a literal or a `const`, change it through \
                 settings, or use a `Policy`. Only `timeout`, `deadline` and `retries` may be expressions"
            }
            _ => continue,
        };
        return Err(Error::new_spanned(value, format!("`{name}` is a constant; {remedy}")));
    }
    Ok(())
}

/// `key = "host"`, Spring's `"#host"` and `"{host}"` would give every call one and the same key.
fn check_key(options: &Options, function: &Function) -> syn::Result<()> {
    let Some(syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. })) = options.get("key")
    else {
        return Ok(());
    };
    let written = text.value().replace(['#', '{', '}'], "");
    let mut parameters = function.signature.inputs.iter().filter_map(name_of);
    if parameters.any(|name| written.split('.').next().is_some_and(|start| name == start)) {
        let message = format!("in quotes this is one key for every call: write `key = {written}`");
        return Err(Error::new(text.span(), message));
    }
    Ok(())
}

fn check_hedge(options: &Options, function: &Function) -> syn::Result<()> {
    for input in function.signature.inputs.iter().filter(|_| options.is_on("hedge_after")) {
        let held = match input {
            FnArg::Receiver(receiver) => Held::of_receiver(receiver),
            FnArg::Typed(parameter) => Held::of(&parameter.ty),
        };
        if let Held::Exclusive | Held::Wrapped(_) = held {
            let name = name_of(input).map_or("this argument".to_owned(), |it| format!("`{it}`"));
            let message = format!(
                "`hedge_after` runs the body twice at once, and the two cannot both have {name} by \
                 `&mut`: take it by `&` or as a value that is `Clone`, or use `retries`"
            );
            return Err(Error::new_spanned(input, message));
        }
    }
    Ok(())
}

/// The borrow checker cannot see that a result which is not returned gives its borrow back.
fn check_borrow(options: &Options, function: &Function, output: &Type) -> syn::Result<()> {
    let has_receiver = function.signature.receiver().is_some();
    for input in &function.signature.inputs {
        let Some(lifetime) = exclusive_borrow(input) else { continue };
        let is_needed_again =
            options.replays() || name_of(input).is_some_and(|name| options.use_later(&name));
        let lends_elided = !has_receiver || matches!(input, FnArg::Receiver(_));
        if is_needed_again && let Some(span) = types::borrow_in(output, lifetime, lends_elided) {
            let message = "this result borrows from a `&mut` argument, so a retry or the fallback \
                           cannot use that argument again: return an owned value, or take the \
                           argument by `&`";
            return Err(Error::new(span, message));
        }
    }
    Ok(())
}

/// For a `&mut` parameter, its lifetime if that is written.
fn exclusive_borrow(input: &FnArg) -> Option<Option<&Lifetime>> {
    let written = match input {
        FnArg::Typed(parameter) => &parameter.ty,
        FnArg::Receiver(receiver) => match &receiver.kind {
            ReceiverKind::Reference(_, lifetime, mutability) => {
                return mutability.map(|_| lifetime.as_ref());
            }
            ReceiverKind::Typed(_, written) => written,
            _ => return None,
        },
    };
    let Type::Reference(reference) = types::plain(written) else { return None };
    reference.mutability.map(|_| reference.lifetime.as_ref())
}

fn name_of(input: &FnArg) -> Option<Ident> {
    match input {
        FnArg::Receiver(receiver) => Some(receiver.self_token.into()),
        FnArg::Typed(parameter) => match &*parameter.pat {
            Pat::Ident(binding) => Some(binding.ident.clone()),
            _ => None,
        },
    }
}
