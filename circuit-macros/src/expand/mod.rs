//! Writes the guarded function: a loop that drives the runtime's `Call`, and then the fallback.
//!
//! The loop is written inline, around one copy of the body. A body handed to the runtime as a
//! closure could not borrow `&mut self` again for a retry without losing `Send`.

mod arguments;
mod held;
mod limits;
mod predicates;
mod site;
mod stream;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, ReturnType, Type};

use crate::function::{Function, Shape, types};
use crate::options::Options;
use arguments::Arguments;
use predicates::Predicates;

/// The paths and locals that the parts of an expansion share.
struct Names {
    /// The runtime crate, and its hidden module.
    root: TokenStream,
    runtime: TokenStream,
    is_renamed: bool,
    site: Ident,
    returns: Ident,
    call: Ident,
    verdict: Ident,
}

impl Names {
    fn new(options: &Options) -> Self {
        let root = options.runtime();
        Self {
            runtime: quote!(#root::__private),
            root,
            is_renamed: options.get("crate").is_some(),
            site: local("site"),
            returns: local("returns"),
            call: local("call"),
            verdict: local("verdict"),
        }
    }

    /// The crate's path, placed so that errors about what follows it point at `span`.
    fn root_at(&self, span: Span) -> TokenStream {
        let place = |mut token: TokenTree| {
            // A path that the user wrote keeps its hygiene, for the sake of `$crate`.
            token.set_span(if self.is_renamed { token.span().located_at(span) } else { at(span) });
            token
        };
        self.root.clone().into_iter().map(place).collect()
    }

    /// The same for the hidden module.
    fn runtime_at(&self, span: Span) -> TokenStream {
        let root = self.root_at(span);
        quote_spanned!(at(span)=> #root::__private)
    }
}

/// The same tokens, with this span.
fn placed(tokens: &TokenStream, span: Span) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(span);
        token
    };
    tokens.clone().into_iter().map(place).collect()
}

/// A variable that the user's code can neither see nor shadow.
fn local(name: &str) -> Ident {
    local_at(name, Span::call_site())
}

fn local_at(name: &str, span: Span) -> Ident {
    format_ident!("__circuit_{name}", span = at(span))
}

/// Generated code that errors report at `span`, and that lints know to be generated.
fn at(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

struct Expansion<'a> {
    options: &'a Options,
    function: &'a Function,
    names: &'a Names,
    arguments: &'a Arguments,
    output: &'a Type,
}

pub(crate) fn expand(
    options: &Options,
    written: &TokenStream,
    mut function: Function,
) -> syn::Result<TokenStream> {
    let output = output(&function)?;
    limits::check(options, &function, output.as_ref())?;
    let output = output.unwrap_or_else(|| types::unwritten_output(&function.signature.output));
    let names = Names::new(options);
    let mut unchanged = function.clone();
    let captures = function.undo_async_trait();
    let arguments = arguments::route(options, &names, &mut function);
    // `#[instrument]` logs parameters by the names in the signature, so it must see the real ones.
    let is_instrument =
        |it: &syn::Attribute| it.path().segments.last().is_some_and(|it| it.ident == "instrument");
    if arguments.renamed && function.attributes.iter().any(is_instrument) {
        unchanged.attributes.push(crate::block::attribute(&names.root, written, Span::call_site()));
        return Ok(unchanged.with_work(&unchanged.body.stream()));
    }
    let expansion = Expansion {
        options,
        function: &function,
        names: &names,
        arguments: &arguments,
        output: &output,
    };
    let statements = expansion.statements();
    Ok(function.with_work(&quote!(#captures #statements)))
}

/// The type of the guarded work's result, unless it is hidden in an alias of a future.
fn output(function: &Function) -> syn::Result<Option<Type>> {
    let ReturnType::Type(_, written) = &function.signature.output else {
        let message = "a function with `#[circuit_breaker]` must return a `Result`, so that the \
                       breaker can tell failures from successes: add `-> Result<(), E>`";
        return Err(Error::new(function.signature.ident.span(), message));
    };
    Ok(match function.shape {
        Shape::Blocking | Shape::Async => Some((**written).clone()),
        Shape::Future { .. } => types::output_of(written),
    })
}

impl Expansion<'_> {
    fn statements(&self) -> TokenStream {
        let Names { returns, verdict, .. } = self.names;
        let Arguments { prelude, for_key, .. } = self.arguments;
        let result_type = self.result_type();
        let begin_call = site::begin_call(self.options, self.names, for_key);
        let attempts = stream::around(self.attempts(), self);
        let result = match self.options.get("fallback") {
            Some(fallback) => self.fall_back(fallback),
            None => self.without_fallback(),
        };
        quote! {
            #prelude
            let #returns = #result_type::RETURNS;
            #begin_call
            let #verdict = #attempts;
            #result
        }
    }

    fn attempts(&self) -> TokenStream {
        let Names { runtime, call, verdict, returns, .. } = self.names;
        let start =
            if self.function.is_async() { quote!(start().await) } else { quote!(start_blocking()) };
        let (attempt, is_hedged) = (self.attempt(), self.options.is_on("hedge_after"));
        // The borrow checker has to see that a body which moves its arguments runs only once. With no
        // fallback either, the body can have them before it is admitted.
        match (self.options.is_on("retries"), self.options.get("fallback")) {
            (false, None) if self.function.is_async() && !is_hedged => return quote!({ #attempt }),
            (false, _) => {
                return quote!(if #call.#start { #attempt } else { #call.refused(&mut #runtime::NotKept) });
            }
            (true, _) => {}
        }
        let retry_if = Predicates::of(self.options, self.names).retry_if;
        let (kept, keeper) = (local("kept"), self.keeper());
        quote!({
            let mut #kept = #keeper;
            loop {
                if !#call.#start {
                    break #call.refused(&mut #kept);
                }
                #returns.forget(&mut #kept);
                let #verdict = { #attempt };
                if let ::core::option::Option::Some(#verdict) = #call.settle(#verdict, &mut #kept, #retry_if) {
                    break #verdict;
                }
            }
        })
    }

    /// Statements that run the body, and end in its verdict. A hedged body is written once too, in
    /// a loop that hands a copy to the race whenever that asks for one.
    fn attempt(&self) -> TokenStream {
        let Names { call, verdict, .. } = self.names;
        let Arguments { hand_in, put_back, .. } = self.arguments;
        let [ran, race] = ["ran", "race"].map(local);
        let (result_type, body) = (self.result_type(), self.body());
        let future = stream::with_first_item(quote!(async #body), self.options, self.names);
        let Predicates { ignore, failure_if, retry_after, hint, .. } =
            Predicates::of(self.options, self.names);
        let open = quote!(#result_type::open);
        let describe = self.describer();
        let judge = quote!(judge(#ran, #ignore, #failure_if, #retry_after, #hint, #describe));
        if !self.options.is_on("hedge_after") {
            let run = match self.function.is_async() {
                true => quote!(scope().run(::core::pin::pin!(#future)).await),
                false => quote!(run_blocking(|| #body)),
            };
            return quote!(#hand_in let #ran = #open(#call.#run); #put_back #call.#judge);
        }
        let stated = site::stated(self.options, self.names);
        quote! {
            let mut #race = ::core::pin::pin!(#call.race(#stated));
            loop {
                if #race.needs_body() {
                    #hand_in
                    #race.as_mut().fill(#future);
                }
                let ::core::option::Option::Some(#ran) = #race.as_mut().await else { continue };
                let #ran = #open(#ran);
                let #verdict = #race.as_mut().call().#judge;
                if let ::core::option::Option::Some(#verdict) = #race.as_mut().settle(#verdict) {
                    break #verdict;
                }
            }
        }
    }

    /// What gives the text of an error.
    fn describer(&self) -> TokenStream {
        let Names { runtime, returns, .. } = self.names;
        // Whether a type that is left to inference is `Display` cannot be known yet.
        if types::has_blank(&types::nameable(self.output)) {
            return quote!(#runtime::no_text);
        }
        quote!({
            use #runtime::Describer as _;
            (&&&&#returns).describer()
        })
    }

    /// Where a failure is kept during the backoff after it.
    fn keeper(&self) -> TokenStream {
        let Names { runtime, returns, .. } = self.names;
        // Whether a type that is left to inference is `Send` cannot be known yet.
        let is_inferred = types::has_blank(&types::nameable(self.output));
        if self.function.is_async() && is_inferred {
            quote!(#runtime::NotKept)
        } else if self.function.is_async() {
            quote!({
                use #runtime::{KeepIfSend as _, KeepNothing as _};
                (&#returns).keeper()
            })
        } else {
            quote!(<#runtime::Kept<_, _> as ::core::default::Default>::default())
        }
    }

    /// The `return` settles the type before the user's own `return` and `?` are checked. As an
    /// `else`, the user's braces are needed, and drop their temporaries as a function's would.
    fn body(&self) -> TokenStream {
        let Arguments { bind, captures, .. } = self.arguments;
        let (returns, body) = (&self.names.returns, &self.function.body);
        quote!({
            #bind
            if false {
                return #returns.never((#captures));
            }
            if false { #returns.never(()) } else #body
        })
    }

    fn without_fallback(&self) -> TokenStream {
        let Names { runtime, returns, verdict, .. } = self.names;
        let convert = match self.options.given("into_error") {
            Some(given) => predicates::checked(given, &returns.to_token_stream()),
            None => {
                let span = types::error_in(self.output).span();
                let returns = local_at("returns", span);
                let conversion = quote_spanned!(at(span)=> (&&&#returns).conversion());
                quote!({ use #runtime::Converts as _; #conversion })
            }
        };
        let (close, prepare) = (self.close(), &self.arguments.for_closure);
        quote!(#prepare #close(#verdict.or_error(#convert)))
    }

    fn fall_back(&self, fallback: &Expr) -> TokenStream {
        let span = at(fallback.span());
        let Names { call, verdict, .. } = self.names;
        let [result, future] = ["result", "future"].map(local);
        let [returns, why, function] =
            ["returns", "why", "fallback"].map(|name| local_at(name, span));
        let Arguments { forward, for_closure, .. } = self.arguments;
        let (prepare, answer) = if let Expr::Closure(_) = fallback {
            let runtime = &self.names.runtime;
            let prepare = quote!(use #runtime::NoPreference as _; #for_closure);
            (prepare, quote_spanned!(span=> #returns.fall_back(#why, #fallback).settled()))
        } else {
            let check = self.checkable_parameters().map(|count| {
                let blanks = std::iter::repeat_n(quote!(_), count);
                quote_spanned!(span=> #returns.check::<(#(#blanks,)*), _, _>(&#function);)
            });
            (
                quote!(let #function = #fallback; #check),
                quote_spanned!(span=> #function(#forward #why)),
            )
        };
        let close = self.close();
        let finish = if self.function.is_async() {
            let answer = quote_spanned!(span=> #returns.answer(#answer));
            quote! {
                let #future = match #answer {
                    ::core::result::Result::Ok(#result) => return #close(#call.fell_back(#result)),
                    ::core::result::Result::Err(#future) => #future,
                };
                let #result = #future.await;
            }
        } else {
            quote_spanned!(span=> let #result = #returns.blocking_answer(#answer);)
        };
        quote! {
            let #why = match #verdict.or_fall_back() {
                ::core::result::Result::Ok(#result) => return #close(#result),
                ::core::result::Result::Err(#why) => #why,
            };
            #prepare
            #finish
            #close(#call.fell_back(#result))
        }
    }

    /// The number of parameters, if the runtime can explain a fallback that does not fit them.
    /// Otherwise the compiler's own error about the call has to do.
    fn checkable_parameters(&self) -> Option<usize> {
        let inputs = &self.function.signature.inputs;
        let is_certain =
            |input: &syn::FnArg| !matches!(input, syn::FnArg::Typed(it) if !it.attrs.is_empty());
        (inputs.len() <= 8 && inputs.iter().all(is_certain)).then_some(inputs.len())
    }

    /// The return type as an `IsResult`. Every use reports at that type, and so only once.
    fn result_type(&self) -> TokenStream {
        let (root, output) = (&self.names.root, types::nameable(self.output));
        quote!(<#output as #root::bounds::IsResult<_, _>>)
    }

    /// Converts to the return type.
    fn close(&self) -> TokenStream {
        let result_type = self.result_type();
        quote!(#result_type::close)
    }
}
