//! How each argument reaches the body, and afterwards a retry or the fallback.
//!
//! The body is a block that borrows from the function, so that what it does not move is still there
//! afterwards. Left alone, such a block would share what it only reads, which needs `Sync`, and drop
//! what it moves in another order. So arguments are handed in and bound again, in their order.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FnArg, Pat, PatIdent, PatType, Receiver, Token};

use super::held::Held;
use super::{Names, at, local};
use crate::function::{Function, Shape};
use crate::options::Options;
use crate::tokens;

/// What the body calls a receiver that it gets a copy or a reborrow of.
const RECEIVER: &str = "circuit_self";

/// The code that moves the arguments, by the place where it goes.
#[derive(Default)]
pub(super) struct Arguments {
    /// Before the key or the cost is worked out.
    pub(super) for_key: TokenStream,
    /// Before the body's block.
    pub(super) hand_in: TokenStream,
    /// At the top of the body's block.
    pub(super) bind: TokenStream,
    /// Expressions that make the block capture what is not bound again.
    pub(super) captures: TokenStream,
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
}

/// Works out the code, and edits the function's parameters and body to match.
pub(super) fn route(options: &Options, names: &Names, function: &mut Function) -> Arguments {
    let mut inputs = function.signature.inputs.clone();
    let mut router =
        Router { options, names, function, arguments: Arguments::default(), handed_in: 0 };
    for (index, input) in inputs.iter_mut().enumerate() {
        match input {
            FnArg::Receiver(receiver) => router.receiver(receiver),
            FnArg::Typed(parameter) if options.replays() => router.replayed(index, parameter),
            FnArg::Typed(parameter) => router.used_once(parameter),
        }
    }
    router.function.signature.inputs = inputs;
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
        if needs_own {
            let (mutability, name) =
                (receiver.mutability.take(), Ident::new(RECEIVER, this.span()));
            let value = self.another(held, &this, &mut receiver.mutability, this.span());
            self.hand_in(&mut Vec::new(), &syn::parse_quote!(#mutability #name), &value);
            self.function.edit_body(|body| tokens::rename(body, "self", RECEIVER, false));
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
                (self.fields_again(held, &pattern, &name, span)).unwrap_or_else(|| {
                    (pattern.clone(), self.another(held, &name, &mut mutability, span))
                });
            let bind = |pattern: &Pat, value: &dyn ToTokens| quote!(#cfg #[allow(unused)] let #pattern = #value;);
            if plain.is_none() && bound.iter().any(|it| self.options.use_first(it)) {
                self.arguments.for_key.extend(bind(&inner, &value));
            }
            if plain.is_none() && bound.iter().any(|it| self.options.use_later(it)) {
                self.arguments.for_closure.extend(bind(&pattern, &name));
            }
            self.hand_in(&mut parameter.attrs, &inner, &value);
        }
        *parameter.pat = syn::parse_quote!(#mutability #name);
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
        &self,
        held: Held,
        name: &Ident,
        mutability: &mut Option<Token![mut]>,
        span: Span,
    ) -> TokenStream {
        let runtime = self.names.runtime_at(span);
        match held {
            Held::Shared => quote!(#name),
            Held::Exclusive => quote!(&mut *#name),
            Held::Wrapped(method) => {
                let method = format_ident!("{method}");
                mutability.get_or_insert_default();
                quote!(#name.#method())
            }
            Held::Owned => quote_spanned!(at(span)=> #runtime::NeededAgain::again(&#name)),
        }
    }

    /// For a pattern such as `Path(id)`, whose wrapper need not be `Clone`: a tuple of the patterns
    /// inside it, and an expression that gives copies of the fields.
    fn fields_again(
        &self,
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
            let (runtime, copied) = (self.names.runtime_at(span), local(&format!("field{index}")));
            inner.push(std::mem::replace(field, syn::parse_quote!(#copied)));
            copies.push(quote_spanned!(at(span)=> #runtime::NeededAgain::again(#copied)));
        }
        Some((syn::parse_quote!((#(#inner,)*)), quote!({ let #outer = &#name; (#(#copies,)*) })))
    }

    /// Leaves an owned argument where it is, for a closure. An async body borrows it by `&mut`,
    /// which needs only `Send`.
    fn lend(&mut self, cfg: &TokenStream, name: &Ident, mutability: &mut Option<Token![mut]>) {
        if self.function.is_async() {
            mutability.get_or_insert_default();
            self.arguments.captures.extend(quote!(#cfg &mut #name,));
            self.function.edit_body(tokens::without_instruments_move);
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

/// The pattern, if it is just a name.
fn plain(pattern: &Pat) -> Option<&PatIdent> {
    match pattern {
        Pat::Ident(plain @ PatIdent { by_ref: None, subpat: None, .. }) => Some(plain),
        _ => None,
    }
}

fn cfg(attributes: &[Attribute]) -> TokenStream {
    let cfg = attributes.iter().filter(|it| it.path().is_ident("cfg"));
    quote!(#(#cfg)*)
}

fn bindings(pattern: &Pat) -> Vec<Ident> {
    let mut names: Vec<Ident> = Vec::new();
    for_each_binding(&mut pattern.clone(), |binding| names.push(binding.ident.clone()));
    names
}

fn for_each_binding(pattern: &mut Pat, action: impl FnMut(&mut PatIdent)) {
    struct Visitor<F>(F);
    impl<F: FnMut(&mut PatIdent)> VisitMut for Visitor<F> {
        fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
            (self.0)(binding);
            visit_mut::visit_pat_ident_mut(self, binding);
        }
    }
    Visitor(action).visit_pat_mut(pattern);
}
