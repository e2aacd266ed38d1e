//! How each argument reaches the body, and afterwards a retry or the fallback.
//!
//! The body is a block that borrows from the function, so that what it does not move is still there
//! afterwards. Left alone, such a block would share what it only reads, which needs `Sync`, and drop
//! what it moves in another order. So arguments are handed in and bound again, in their order.
//! One that is needed again stays in its place instead, where the body gets a clone of it or borrows it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, Pat, PatType, Receiver, Token};

use super::held::Held;
use super::{Names, at, local};
use crate::function::patterns::{bindings, for_each_binding, plain};
use crate::function::{Function, Shape};
use crate::options::Options;
use crate::{rename, tokens};

/// What the body calls a receiver that it gets a copy or a reborrow of.
const RECEIVER: &str = "circuit_self";

/// The code that moves the arguments, by the place where it goes.
#[derive(Default)]
pub(super) struct Arguments {
    /// At the top of the function.
    pub(super) prelude: TokenStream,
    /// Before an expression such as `key` is evaluated.
    pub(super) for_key: TokenStream,
    /// Before the body's block.
    pub(super) hand_in: TokenStream,
    /// At the top of the body's block.
    pub(super) bind: TokenStream,
    /// Expressions that make the block capture what is not bound again.
    pub(super) captures: TokenStream,
    /// After the body has run.
    pub(super) put_back: TokenStream,
    /// The arguments of a path fallback.
    pub(super) forward: TokenStream,
    /// Before a closure fallback.
    pub(super) for_closure: TokenStream,
    /// Whether a pattern in the signature gave way to a plain name.
    pub(super) renamed: bool,
}

struct Router<'a> {
    options: &'a Options,
    names: &'a Names,
    function: &'a mut Function,
    arguments: Arguments,
    handed_in: usize,
    /// The body borrows an argument that it would otherwise own.
    lends: bool,
}

/// Works out the code, and edits the function's parameters and body to match.
pub(super) fn route(options: &Options, names: &Names, function: &mut Function) -> Arguments {
    let mut inputs = function.signature.inputs.clone();
    let mut router = Router {
        options,
        names,
        function,
        arguments: Arguments::default(),
        handed_in: 0,
        lends: false,
    };
    for (index, input) in inputs.iter_mut().enumerate() {
        match input {
            FnArg::Receiver(receiver) => router.receiver(receiver),
            FnArg::Typed(parameter) if options.replays() => router.replayed(index, parameter),
            FnArg::Typed(parameter) => router.used_once(parameter),
        }
    }
    router.function.signature.inputs = inputs;
    if router.lends && router.function.is_instrumented() {
        let (returns, captures) = (&names.returns, &router.arguments.captures);
        let captures = quote!(if false { return #returns.never((#captures)); });
        router.function.edit_body(|body| tokens::without_instruments_move(body, &captures));
    }
    router.arguments
}

impl Router<'_> {
    fn receiver(&mut self, receiver: &mut Receiver) {
        let held = Held::of_receiver(receiver);
        let this = Ident::new("self", receiver.self_token.span);
        self.arguments.forward.extend(quote!(#this,));
        if held == Held::Shared || !self.body_uses(&this) {
            return;
        }
        let (replays, used_later) = (self.options.replays(), self.options.use_later(&this));
        let needs_own = match held {
            Held::Exclusive => {
                (replays || used_later) && tokens::may_move_self(&self.function.body.stream())
            }
            _ => replays,
        };
        if needs_own && self.can_set_aside(held) {
            receiver.mutability.get_or_insert(Token![mut](this.span()));
            self.set_aside(&quote!(), &this);
        } else if needs_own {
            let (mutability, name) =
                (receiver.mutability.take(), Ident::new(RECEIVER, this.span()));
            let value = Self::another(held, &this, &mut receiver.mutability, this.span());
            self.hand_in(&mut Vec::new(), &syn::parse_quote!(#mutability #name), &value);
            self.function.edit_body(|body| rename::variable(body, "self", RECEIVER));
        } else if held == Held::Exclusive {
            self.arguments.captures.extend(quote!(&mut *#this,));
        } else if used_later && receiver.mutability.is_none() {
            self.lend(&quote!(), &this, &mut receiver.mutability);
        } else if used_later || self.function.is_async() {
            self.arguments.captures.extend(quote!(#this,));
        }
    }

    /// The body gets a copy or a reborrow, and the original stays for a retry or the fallback.
    fn replayed(&mut self, index: usize, parameter: &mut PatType) {
        let (held, pattern) = (Held::of(&parameter.ty), (*parameter.pat).clone());
        let plain = plain(&pattern);
        if self.can_set_aside(held) && (plain.is_some() || self.options.path_fallback().is_none()) {
            return self.kept_in_place(parameter);
        }
        let generated = || format_ident!("__circuit_arg{index}", span = Span::mixed_site());
        let name = plain.map_or_else(generated, |it| it.ident.clone());
        let (cfg, bound) = (cfg(&parameter.attrs), bindings(&pattern));
        self.arguments.forward.extend(quote!(#cfg #name,));
        self.arguments.renamed |= plain.is_none();

        // An argument that the body never names needs no copy.
        let stays_outside = match plain {
            Some(plain) => {
                plain.mutability.is_none() && (held == Held::Shared || !self.body_uses(&name))
            }
            None => bound.is_empty(),
        };
        let mut mutability: Option<Token![mut]> = None;
        if !stays_outside {
            let span = parameter.ty.span();
            let (inner, value) =
                (Self::fields_again(held, &pattern, &name, span)).unwrap_or_else(|| {
                    (pattern.clone(), Self::another(held, &name, &mut mutability, span))
                });
            let bind = |pattern: &Pat, value: &dyn ToTokens| {
                let mut pattern = pattern.clone();
                for_each_binding(&mut pattern, |it| it.mutability = it.by_ref.and(it.mutability));
                quote!(#cfg let #pattern = #value; #cfg let _ = (#(&#bound,)*);)
            };
            if plain.is_none() && bound.iter().any(|it| self.options.use_first(it)) {
                self.arguments.for_key.extend(bind(&inner, &value));
            }
            if plain.is_none() && bound.iter().any(|it| self.options.use_later(it)) {
                self.arguments.for_closure.extend(bind(&pattern, &name));
            }
            self.hand_in(&mut parameter.attrs, &inner, &value);
            if held == Held::Exclusive && plain.is_some() && self.function.is_instrumented() {
                self.arguments.captures.extend(quote!(#cfg &mut *#name,));
            }
        }
        *parameter.pat = syn::parse_quote!(#mutability #name);
    }

    /// Two attempts of a hedged call run at once, so each needs a clone of its own.
    fn can_set_aside(&self, held: Held) -> bool {
        held == Held::Owned && !self.options.is_on("hedge_after")
    }

    /// Leaves the parameter as it is written, and sets aside each of its variables that the body uses.
    fn kept_in_place(&mut self, PatType { attrs, pat, .. }: &mut PatType) {
        let (cfg, is_plain) = (cfg(attrs), plain(pat).is_some());
        for_each_binding(pat, |binding| {
            let name = binding.ident.clone();
            self.arguments.forward.extend(quote!(#cfg #name,));
            if !self.body_uses(&name) {
                return;
            }
            if is_plain {
                // With the user's span, the compiler's messages give the variable's name.
                binding.mutability.get_or_insert(Token![mut](name.span()));
            } else {
                // Inside a pattern, `mut` could turn a reference into a value.
                binding.mutability = binding.by_ref.and(binding.mutability);
                let mutability = Token![mut](name.span());
                self.arguments.prelude.extend(quote!(#cfg let #mutability #name = #name;));
            }
            self.set_aside(&cfg, &name);
        });
    }

    /// Has the body use a clone of the variable if its type has one, and otherwise borrow it.
    fn set_aside(&mut self, cfg: &TokenStream, name: &Ident) {
        let (runtime, it) = (&self.names.runtime, local("it"));
        let spare = local(&format!("spare{}", self.handed_in));
        self.handed_in += 1;
        let Arguments { hand_in, put_back, captures, .. } = &mut self.arguments;
        let borrow = quote_spanned!(at(name.span())=> &mut #name);
        hand_in.extend(quote! {
            #cfg let #spare = { use #runtime::Lend as _; #runtime::Argument(#borrow).set_aside() };
        });
        // Parameters are dropped from the last to the first.
        *put_back = quote! {
            #cfg let () = match #spare {
                ::core::result::Result::Ok(#it) => #name = #it,
                ::core::result::Result::Err(#it) => #it.go_on(),
            };
            #put_back
        };
        if self.function.is_async() {
            *captures = quote!(#cfg #borrow, #captures);
            self.lends = true;
        }
    }

    /// The body gets the argument itself, unless a closure uses it afterwards. One that the body
    /// may change is moved all the same, so a closure sees its original value or does not compile.
    fn used_once(&mut self, PatType { attrs, pat, ty, .. }: &mut PatType) {
        // What a pattern binds may be references or not, and its type does not always say which.
        let held = plain(pat).map(|_| Held::of(ty));
        for_each_binding(pat, |binding| {
            let name = binding.ident.clone();
            let (used_later, is_mut) =
                (self.options.use_later(&name), binding.mutability.is_some());
            // A future that is returned must capture no more than it did.
            let is_returned = matches!(self.function.shape, Shape::Future { .. });
            if binding.by_ref.is_some() || !self.body_uses(&name) && (used_later || is_returned) {
                return;
            }
            let value = match (held, used_later) {
                (Some(Held::Exclusive), true) => quote!(&mut *#name),
                (_, true) if is_mut => quote!(#name),
                (None, true) | (Some(Held::Shared), _) => return,
                (Some(_), true) => return self.lend(&cfg(attrs), &name, &mut binding.mutability),
                (_, false) if self.function.is_async() => quote!(#name),
                (_, false) => return,
            };
            let mutability = binding.mutability.take();
            self.hand_in(attrs, &syn::parse_quote!(#mutability #name), &value);
        });
    }

    fn body_uses(&self, name: &Ident) -> bool {
        tokens::mentions(&self.function.body.stream(), name)
    }

    /// An expression that gives the argument without using it up.
    fn another(
        held: Held,
        name: &Ident,
        mutability: &mut Option<Token![mut]>,
        span: Span,
    ) -> TokenStream {
        match held {
            Held::Shared => quote!(#name),
            Held::Exclusive => quote!(&mut *#name),
            Held::Wrapped(method) => {
                let method = format_ident!("{method}");
                mutability.get_or_insert_default();
                quote!(#name.#method())
            }
            Held::Owned => quote_spanned!(at(span)=> ::core::clone::Clone::clone(&#name)),
        }
    }

    /// For a pattern such as `Path(id)`, whose wrapper need not be `Clone`: a tuple of the patterns
    /// inside it, and an expression that gives copies of the fields.
    fn fields_again(
        held: Held,
        pattern: &Pat,
        name: &Ident,
        span: Span,
    ) -> Option<(Pat, TokenStream)> {
        let (Held::Owned, Pat::TupleStruct(wrapper)) = (held, pattern) else { return None };
        let (mut outer, mut inner, mut copies) = (wrapper.clone(), Vec::new(), Vec::new());
        for (index, field) in
            outer.elems.iter_mut().enumerate().filter(|(_, it)| !bindings(it).is_empty())
        {
            let copied = local(&format!("field{index}"));
            inner.push(std::mem::replace(field, syn::parse_quote!(#copied)));
            copies.push(quote_spanned!(at(span)=> ::core::clone::Clone::clone(#copied)));
        }
        Some((syn::parse_quote!((#(#inner,)*)), quote!({ let #outer = &#name; (#(#copies,)*) })))
    }

    /// Leaves an owned argument where it is, for a closure. An async body borrows it by `&mut`,
    /// which needs only `Send`.
    fn lend(&mut self, cfg: &TokenStream, name: &Ident, mutability: &mut Option<Token![mut]>) {
        if self.function.is_async() {
            mutability.get_or_insert_default();
            self.arguments.captures.extend(quote!(#cfg &mut #name,));
            self.lends = true;
        }
    }

    /// Binds `pattern` to `value` inside the body, where lints on its variables then apply.
    fn hand_in(&mut self, attributes: &mut Vec<Attribute>, pattern: &Pat, value: &TokenStream) {
        let (runtime, options) = (&self.names.runtime, self.options);
        let carrier = local(&format!("in{}", self.handed_in));
        self.handed_in += 1;
        let (cfg, bound) = (cfg(attributes), bindings(pattern));
        let is_silent = |name: &Ident| name.to_string().starts_with('_');
        let silent =
            bound.iter().any(is_silent).then(|| quote!(#[allow(clippy::used_underscore_binding)]));
        self.arguments.hand_in.extend(quote!(#cfg #silent let #carrier = #runtime::Moved(#value);));

        let expects_unused = |it: &Attribute| {
            it.path().is_ident("expect") && it.to_token_stream().to_string().contains("unused")
        };
        let is_lint = |it: &&Attribute| {
            it.path().is_ident("allow") || it.path().is_ident("cfg_attr") || expects_unused(it)
        };
        let lints = attributes.iter().filter(is_lint);
        // A block that is never polled drops its captures in the order in which it names them.
        let earlier = &self.arguments.bind;
        let name_first = (!earlier.is_empty()).then(|| quote!(#cfg let _ = &#carrier;));
        self.arguments.bind = quote! {
            #name_first
            #earlier
            #cfg #(#lints)* let #pattern = #carrier.take();
        };
        attributes.retain(|it| !expects_unused(it));

        let used_elsewhere = |it: &&Ident| {
            options.path_fallback().is_some() || options.use_later(it) || options.use_first(it)
        };
        for name in bound.iter().filter(used_elsewhere).filter(|it| !is_silent(it)) {
            self.arguments.bind.extend(quote!(#cfg let _ = &#name;));
        }
    }
}

fn cfg(attributes: &[Attribute]) -> TokenStream {
    let cfg = attributes.iter().filter(|it| it.path().is_ident("cfg"));
    quote!(#(#cfg)*)
}
