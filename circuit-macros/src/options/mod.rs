//! The attribute's arguments. Their form is checked here, and their values by the runtime's rules.

mod form;
mod inheriting;
mod names;
pub(crate) mod row;
mod table;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprField, LitStr, Member, Token};

use crate::tokens;
use row::{Row, Scope, Takes};

/// One `name = value`.
pub(crate) struct Given {
    pub(crate) name: Ident,
    pub(crate) value: Expr,
    pub(crate) row: &'static Row,
    /// The value is an expression where a constant could be, and is evaluated once for each call.
    pub(crate) is_per_call: bool,
}

pub(crate) struct Options(Vec<Given>);

/// Every row of the table, as the runtime takes it.
pub(crate) fn rows_for_runtime() -> TokenStream {
    let rows = table::OPTIONS.iter().map(Row::for_runtime);
    let advice = table::ADVICE.iter().map(|(name, advice)| quote!((#name, #advice)));
    quote!([#(#advice),*] #(#rows)*)
}

impl Options {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Given> {
        self.0.iter()
    }

    pub(crate) fn given(&self, name: &str) -> Option<&Given> {
        self.0.iter().find(|given| given.name == name)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Expr> {
        self.given(name).map(|given| &given.value)
    }

    /// The options that the function declares to the runtime.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Given> {
        self.0.iter().filter(|given| given.row.takes.is_value())
    }

    pub(crate) fn protocol(&self) -> Option<&'static str> {
        self.get("protocol").and_then(form::protocol)
    }

    pub(crate) fn path_fallback(&self) -> Option<&Expr> {
        self.get("fallback").filter(|fallback| matches!(fallback, Expr::Path(_)))
    }

    /// Whether the option is stated, and not as `0` or `"off"`. No setting can switch those on again.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|it| !["0", "\"off\""].contains(&&*it.to_token_stream().to_string()))
    }

    /// Whether all the arguments are needed again after the body has had them.
    pub(crate) fn replays(&self) -> bool {
        self.path_fallback().is_some() || self.is_on("retries") || self.is_on("hedge_after")
    }

    /// Whether a closure that runs after the body may use this parameter.
    pub(crate) fn use_later(&self, parameter: &Ident) -> bool {
        let has = |part: &dyn ToTokens| tokens::mentions(&part.to_token_stream(), parameter);
        self.0
            .iter()
            .any(|it| matches!(&it.value, Expr::Closure(it) if has(&it.body) && !has(&it.inputs)))
    }

    /// Whether an expression that is evaluated before the call, such as `key`, uses this parameter.
    pub(crate) fn use_first(&self, parameter: &Ident) -> bool {
        let mut expressions =
            self.0.iter().filter(|it| it.row.takes == Takes::Expression || it.is_per_call);
        expressions.any(|it| tokens::mentions(&it.value.to_token_stream(), parameter))
    }

    /// Marks the values that are no constants: those that use one of the `parameters`, a field or a method.
    pub(crate) fn find_expressions(&mut self, parameters: &[Ident]) {
        for given in self.0.iter_mut().filter(|it| it.row.can_be_per_call) {
            given.is_per_call = given.uses_any(parameters) || tokens::has_dot(&given.value);
        }
    }

    /// Finds options that are missing, or that do not go together.
    pub(crate) fn check_together(&self) -> syn::Result<()> {
        if self.get("name").is_none() {
            let message =
                "name the dependency that is guarded: `#[circuit_breaker(name = \"payments\")]`";
            return Err(Error::new(Span::call_site(), message));
        }
        if let Some(Given { name, .. }) =
            self.given("idle_timeout").or(self.given("first_item_timeout"))
            && self.get("stream").or(self.get("protocol")).is_none()
        {
            let message = format!(
                "`{name}` does nothing without `stream` or `protocol`: add `stream = true`"
            );
            return Err(Error::new(name.span(), message));
        }
        if let Some(Given { name, .. }) = self.given("classify_event")
            && self.protocol() != Some("http")
        {
            return Err(Error::new(
                name.span(),
                "`classify_event` reads HTTP bodies: add `protocol = http`",
            ));
        }
        if let (Some(Given { name, .. }), Some(_)) =
            (self.given("into_error"), self.get("fallback"))
        {
            let message =
                "`into_error` does nothing beside `fallback`, which gets every refusal: keep one";
            return Err(Error::new(name.span(), message));
        }
        self.check_features()?;
        // What a breaker's option needs may be stated on another function, so the runtime checks it.
        for Given { name, row, .. } in self.iter().filter(|it| it.row.scope == Scope::Function) {
            if let Some(Row { name: needed, example, .. }) = row.needs.and_then(names::find)
                && self.get(needed).is_none()
            {
                let message =
                    format!("`{name}` does nothing without `{needed}`: add `{needed} = {example}`");
                return Err(Error::new(name.span(), message));
            }
        }
        Ok(())
    }

    fn check_features(&self) -> syn::Result<()> {
        let (option, written, feature) = match self.protocol() {
            Some("http") if !cfg!(feature = "http") => ("protocol", "protocol = http", "http"),
            Some("grpc") if !cfg!(feature = "tonic") => ("protocol", "protocol = grpc", "tonic"),
            _ if !cfg!(feature = "stream") => ("stream", "stream", "stream"),
            _ => return Ok(()),
        };
        let message = format!(
            "`{written}` needs a feature: `cargo add circuit-runtime --features {feature}`"
        );
        self.given(option).map_or(Ok(()), |given| Err(Error::new(given.name.span(), message)))
    }

    /// The path of the runtime crate.
    pub(crate) fn runtime(&self) -> TokenStream {
        self.get("crate").map_or(quote!(::circuit_runtime), Expr::to_token_stream)
    }
}

impl Given {
    pub(crate) fn uses_any(&self, parameters: &[Ident]) -> bool {
        let is_used = |it| tokens::mentions(&self.value.to_token_stream(), it);
        !matches!(self.value, Expr::Lit(_)) && parameters.iter().any(is_used)
    }
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut options = Self(Vec::new());
        while !input.is_empty() {
            let given: Given = input.parse()?;
            let name = &given.name;
            if options.get(&name.to_string()).is_some() {
                return Err(Error::new(name.span(), format!("`{name}` is given twice: keep one")));
            }
            if !input.is_empty() && input.parse::<Token![,]>().is_err() {
                return Err(input.error(format!("put a comma after the value of `{name}`")));
            }
            options.0.push(given);
        }
        Ok(options)
    }
}

impl Parse for Given {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        if let Ok(text) = input.fork().parse::<LitStr>() {
            return Err(input.error(format!("options have names: write `name = {}`", text.token())));
        }
        let name = input.call(Ident::parse_any)?;
        let mut spelling = name.to_string();
        while input.parse::<Option<Token![-]>>()?.is_some() {
            spelling = format!("{spelling}-{}", input.call(Ident::parse_any)?);
        }
        if spelling == "skip" {
            let message = "`skip` stands alone, on a method in an `impl` block that has `#[circuit_breaker(..)]`";
            return Err(Error::new(name.span(), message));
        }
        let Some(known) = names::find(&spelling) else {
            return Err(Error::new(name.span(), names::unknown(&spelling)));
        };
        if input.parse::<Token![=]>().is_err() || input.is_empty() || input.peek(Token![,]) {
            let message =
                format!("write `{name}` with `=` and a value: `{name} = {}`", known.example);
            return Err(Error::new(name.span(), message));
        }
        let value: Expr = match ungroup(input.parse()?) {
            // What rustc suggests when a method is named without `Self::`.
            Expr::Field(ExprField { base, member: Member::Named(method), .. })
                if known.takes == Takes::Fallback
                    && base.to_token_stream().to_string() == "self" =>
            {
                syn::parse_quote_spanned!(method.span()=> Self::#method)
            }
            value => value,
        };
        match form::mistake(known, &value) {
            Some(message) => Err(Error::new_spanned(value, message)),
            None => Ok(Self { name, value, row: known, is_per_call: false }),
        }
    }
}

/// Looks through the invisible brackets around what `macro_rules!` substitutes.
fn ungroup(value: Expr) -> Expr {
    match value {
        Expr::Group(group) => ungroup(*group.expr),
        value => value,
    }
}
