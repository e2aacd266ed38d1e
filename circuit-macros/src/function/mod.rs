//! The annotated function, and where in it the guarded work is.

mod async_trait;
pub(crate) mod patterns;
pub(crate) mod types;

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Error, Expr, ExprAsync, FnArg, Signature, Token, Visibility};

use crate::tokens;

/// How the function does its work.
#[derive(Clone)]
pub(crate) enum Shape {
    Blocking,
    Async,
    /// It returns `async move { .. }`, perhaps inside this call of `Box::pin`, as the functions
    /// that `#[async_trait]` writes do.
    Future {
        async_token: Token![async],
        pin: Option<Box<Expr>>,
    },
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) attributes: Vec<Attribute>,
    visibility: Visibility,
    pub(crate) signature: Signature,
    inner_attributes: Vec<Attribute>,
    pub(crate) shape: Shape,
    /// The work to guard, in the user's own braces.
    pub(crate) body: Group,
    /// What `#[tokio::main]` has written before and after the work of an `async fn`, to block on it.
    blocking_on: Option<(TokenStream, TokenStream)>,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility: Visibility = input.parse()?;
        let start = input.span();
        let signature: Signature = input.parse().map_err(|_| {
            Error::new(start, "`#[circuit_breaker]` goes on a function or an `impl` block")
        })?;
        if let Some(token) = signature.constness {
            return Err(Error::new(token.span, "a breaker works at run time: remove `const`"));
        }
        let braces: Group = body_of(input.parse()?).ok_or_else(|| {
            let message =
                "there is no body to guard: put `#[circuit_breaker]` on the implementation";
            Error::new(signature.ident.span(), message)
        })?;
        let split =
            |input: ParseStream<'_>| Ok((input.call(Attribute::parse_inner)?, input.parse()?));
        let (inner_attributes, statements) = split.parse2(braces.stream())?;
        let mut body = tokens::with_stream(&braces, statements);
        let blocking_on = signature.asyncness.is_none().then(|| blocked_on(&mut body)).flatten();
        let shape = if signature.asyncness.is_some() || blocking_on.is_some() {
            Shape::Async
        } else if types::is_future(&signature.output) {
            future_inside(&mut body).ok_or_else(|| {
                let message = "this would guard the making of the future and not its work: write \
                               an `async fn`, or make the whole body one `async move { .. }` block. \
                               In a guarded `impl` block, `#[circuit_breaker(skip)]` leaves it out";
                Error::new_spanned(&signature.output, message)
            })?
        } else {
            // The name of an alias says nothing, but a body that is one async block does.
            future_inside(&mut body).unwrap_or(Shape::Blocking)
        };
        Ok(Self { attributes, visibility, signature, inner_attributes, shape, body, blocking_on })
    }
}

impl Function {
    pub(crate) fn is_async(&self) -> bool {
        !matches!(self.shape, Shape::Blocking)
    }

    /// `self`, and the variables that the parameters bind.
    pub(crate) fn parameters(&self) -> Vec<Ident> {
        let names = |input: &FnArg| match input {
            FnArg::Receiver(receiver) => vec![receiver.self_token.into()],
            FnArg::Typed(parameter) => patterns::bindings(&parameter.pat),
        };
        self.signature.inputs.iter().flat_map(names).collect()
    }

    /// Whether `#[tracing::instrument]` has already wrapped the body.
    pub(crate) fn is_instrumented(&self) -> bool {
        tokens::has_word(&self.body, tokens::INSTRUMENTED)
    }

    pub(crate) fn edit_body(&mut self, edit: impl FnOnce(TokenStream) -> TokenStream) {
        self.body = tokens::with_stream(&self.body, edit(self.body.stream()));
    }

    /// Returns the statements that must come before the work.
    pub(crate) fn undo_async_trait(&mut self) -> TokenStream {
        let mut body = self.body.stream();
        let Shape::Future { .. } = self.shape else { return TokenStream::new() };
        let captures = async_trait::restore_parameters(&mut self.signature, &mut body);
        self.edit_body(|_| body);
        captures
    }

    /// The function with `statements` in place of its work.
    pub(crate) fn with_work(&self, statements: &TokenStream) -> TokenStream {
        let Self { attributes, visibility, signature, inner_attributes, shape, .. } = self;
        let work = match shape {
            Shape::Blocking | Shape::Async => statements.clone(),
            Shape::Future { async_token, pin: None } => quote!(#async_token move { #statements }),
            Shape::Future { async_token, pin: Some(pin) } => {
                quote!(#pin(#async_token move { #statements }))
            }
        };
        let work = match &self.blocking_on {
            Some((before, after)) => quote!(#before { #work } #after),
            None => work,
        };
        // Lints skip a function whose braces come from a macro, so these are the user's.
        let block = tokens::with_stream(&self.body, quote!(#(#inner_attributes)* #work));
        quote!(#(#attributes)* #visibility #signature #block)
    }
}

/// The braces, also inside the invisible brackets of a `$body:block`.
pub(crate) fn body_of(rest: TokenStream) -> Option<Group> {
    let TokenTree::Group(group) = rest.into_iter().next()? else { return None };
    match group.delimiter() {
        Delimiter::Brace => Some(group),
        Delimiter::None => body_of(group.stream()),
        _ => None,
    }
}

/// If `body` is `let body = async { .. };` and then blocks on that, as `#[tokio::main]` and `#[tokio::test]` write
/// it, narrows it to that block. Returns the tokens before and after the block.
fn blocked_on(body: &mut Group) -> Option<(TokenStream, TokenStream)> {
    let mut trees = body.stream().into_iter();
    let before: TokenStream = trees.by_ref().take(4).collect();
    if before.to_string().replace(' ', "") != "letbody=async" {
        return None;
    }
    let block = body_of(trees.next()?.into())?;
    let after: TokenStream = trees.collect();
    tokens::has_word(&after, "enable_all").then(|| {
        *body = block;
        (before, after)
    })
}

/// If `body` is just an async block, narrows it to that block.
fn future_inside(body: &mut Group) -> Option<Shape> {
    if !tokens::has_word(body, "async") {
        return None;
    }
    let (block, pin): (Expr, Option<Box<Expr>>) = match syn::parse2(body.stream()).ok()? {
        Expr::Call(mut call) if is_box_pin(&call.func) => (call.args.pop()?, Some(call.func)),
        other => (other, None),
    };
    let Expr::Async(ExprAsync { async_token, block, .. }) = block else { return None };
    *body = syn::parse2(block.to_token_stream()).ok()?;
    Some(Shape::Future { async_token, pin })
}

fn is_box_pin(function: &Expr) -> bool {
    function.to_token_stream().to_string().replace(' ', "").ends_with("Box::pin")
}
