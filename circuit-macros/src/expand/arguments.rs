//! How each argument reaches the body, and afterwards a retry or the fallback.
//!
//! The body is a block that borrows from the function, so that what it does not move is still there
//! afterwards. Left alone, such a block would share what it only reads, which needs `Sync`, and drop
//! what it moves in another order. So arguments are handed in and bound again, in their order.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FnArg, Pat, PatIdent, PatType, Receiver, ReceiverKind, Token, Type};

use super::{Names, local};
use crate::function::{Function, Shape, types};
use crate::options::Options;
use crate::tokens;

/// What the body calls a receiver that it gets a copy or a reborrow of.
const RECEIVER: &str = "circuit_self";

/// How an argument is held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Shared,
    Exclusive,
    Owned,
}

impl Held {
    fn of(written: &Type) -> Self {
        match types::plain(written) {
            Type::Reference(reference) if reference.mutability.is_some() => Self::Exclusive,
            Type::Reference(_) => Self::Shared,
            _ => Self::Owned,
        }
    }

    fn of_receiver(receiver: &Receiver) -> Self {
        match &receiver.kind {
            ReceiverKind::Reference(_, _, Some(_)) => Self::Exclusive,
            ReceiverKind::Reference(..) => Self::Shared,
            ReceiverKind::Typed(_, written) => Self::of(written),
            _ => Self::Owned,
        }
    }
}

/// The code that moves the arguments, by the place where it goes.
#[derive(Default)]
pub(super) struct Arguments {
    /// Before the key is worked out.
    pub(super) for_key: TokenStream,
    /// Before the body's block.
    pub(super) hand_in: TokenStream,
    /// At the top of the body's block.
    pub(super) bind: TokenStream,
    /// Expressions that make the block capture what cannot be bound again.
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
        let body: TokenStream = self.function.body.stream();
        self.arguments.forward.extend(quote!(#this,));
        if held == Held::Shared || !tokens::mentions(&body, &this) {
            return;
        }
        let needed_later: bool = self.options.replays() || self.options.use_later(&this);
        let needs_own: bool = match held {
            Held::Owned => self.options.replays(),
            _ => needed_later && tokens::may_move_self(&body),
        };
        if needs_own {
            let (mutability, name) =
                (receiver.mutability.take(), Ident::new(RECEIVER, this.span()));
            let value: TokenStream = self.another(held, &this, this.span());
            self.hand_in(&[], &quote!(#mutability #name), &value, true);
            let body: TokenStream = tokens::rename_self(body, RECEIVER, false);
            self.function.body = tokens::with_stream(&self.function.body, body);
        } else if self.function.is_async() {
            self.arguments.captures.extend(match held {
                Held::Owned if needed_later => borrow_mutably(&mut receiver.mutability, &this),
                Held::Owned => quote!(#this,),
                _ => quote!(&mut *#this,),
            });
        }
    }

    /// The body gets a copy or a reborrow, and the original stays for a retry or the fallback.
    fn replayed(&mut self, index: usize, parameter: &mut PatType) {
        let (held, pattern): (Held, Pat) = (Held::of(&parameter.ty), (*parameter.pat).clone());
        let name: Ident = match &pattern {
            Pat::Ident(PatIdent { ident, by_ref: None, subpat: None, .. }) => ident.clone(),
            _ => format_ident!("__circuit_arg{index}", span = Span::mixed_site()),
        };
        let cfg: TokenStream = only(&parameter.attrs, &["cfg"]);
        let value: TokenStream = self.another(held, &name, parameter.ty.span());
        let bound: Vec<Ident> = bindings(&pattern);
        let in_key: bool = bound.iter().any(|it| self.options.use_in_key(it));
        let in_closure: bool = bound.iter().any(|it| self.options.use_later(it));
        let in_body: bool =
            bound.iter().any(|it| tokens::mentions(&self.function.body.stream(), it));
        self.arguments.forward.extend(quote!(#cfg #name,));

        let is_plain: bool = bound.contains(&name);
        let is_mut: bool = matches!(&pattern, Pat::Ident(it) if it.mutability.is_some());
        if !is_plain {
            let bind = |value| quote!(#cfg #[allow(unused)] let #pattern = #value;);
            self.arguments.for_key.extend(in_key.then(|| bind(value.clone())));
            self.arguments.for_closure.extend(in_closure.then(|| bind(name.to_token_stream())));
            self.arguments.renamed = true;
        }
        *parameter.pat = syn::parse_quote!(#name);
        // An argument that the body never names needs no copy.
        if !is_plain && bound.is_empty()
            || is_plain && !is_mut && (held == Held::Shared || !in_body)
        {
            return;
        }
        let used_elsewhere: bool = in_key || in_closure || self.options.path_fallback().is_some();
        self.hand_in(&parameter.attrs, &pattern.to_token_stream(), &value, used_elsewhere);
    }

    /// The body gets the argument itself, unless a closure uses it afterwards.
    fn used_once(&mut self, parameter: &mut PatType) {
        let held: Held = match &*parameter.pat {
            Pat::Ident(PatIdent { by_ref: None, .. }) => Held::of(&parameter.ty),
            _ => Held::Owned,
        };
        let cfg: TokenStream = only(&parameter.attrs, &["cfg"]);
        for_each_binding(&mut parameter.pat, |binding| {
            let name: Ident = binding.ident.clone();
            let in_body: bool = tokens::mentions(&self.function.body.stream(), &name);
            let used_later: bool = self.options.use_later(&name);
            // A future that is returned must capture no more than it did.
            let stays_outside: bool =
                !in_body && (used_later || matches!(self.function.shape, Shape::Future { .. }));
            let is_shared: bool = held == Held::Shared || binding.by_ref.is_some();
            if is_shared || stays_outside {
                // Nothing to do.
            } else if used_later && held == Held::Owned {
                if self.function.is_async() {
                    self.function.leave_unmoved(&name);
                    let capture: TokenStream = borrow_mutably(&mut binding.mutability, &name);
                    self.arguments.captures.extend(quote!(#cfg #capture));
                }
            } else if used_later || self.function.is_async() {
                let value = if used_later { quote!(&mut *#name) } else { quote!(#name) };
                let mutability: Option<Token![mut]> = binding.mutability.take();
                let used_elsewhere: bool = used_later || self.options.use_in_key(&name);
                self.hand_in(&parameter.attrs, &quote!(#mutability #name), &value, used_elsewhere);
            }
        });
    }

    /// An expression that gives the argument without using it up.
    fn another(&self, held: Held, name: &Ident, span: Span) -> TokenStream {
        let runtime: TokenStream = self.names.runtime_at(span);
        match held {
            Held::Shared => quote!(#name),
            Held::Exclusive => quote!(&mut *#name),
            Held::Owned => quote_spanned!(super::at(span)=> #runtime::NeededAgain::again(&#name)),
        }
    }

    fn hand_in(
        &mut self,
        attributes: &[Attribute],
        pattern: &TokenStream,
        value: &TokenStream,
        used_elsewhere: bool,
    ) {
        let runtime: &TokenStream = &self.names.runtime;
        let carrier: Ident = local(&format!("in{}", self.handed_in));
        self.handed_in += 1;
        let (cfg, lints) = (only(attributes, &["cfg"]), only(attributes, &["allow"]));
        let unused = used_elsewhere.then(|| quote!(#[allow(unused_variables)]));
        let underscore = (value.to_string().contains('_'))
            .then(|| quote!(#[allow(clippy::used_underscore_binding)]));
        self.arguments
            .hand_in
            .extend(quote!(#cfg #underscore let #carrier = #runtime::Moved(#value);));
        self.arguments.bind.extend(quote!(#cfg #lints #unused let #pattern = #carrier.take();));
    }
}

/// Captures by `&mut`, which needs only `Send`, and makes the binding allow that.
fn borrow_mutably(mutability: &mut Option<Token![mut]>, name: &Ident) -> TokenStream {
    mutability.get_or_insert_default();
    quote!(&mut #name,)
}

fn only(attributes: &[Attribute], names: &[&str]) -> TokenStream {
    let wanted = attributes.iter().filter(|it| names.iter().any(|name| it.path().is_ident(name)));
    quote!(#(#wanted)*)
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
