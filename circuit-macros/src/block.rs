//! The attribute on an `impl` block.
//!
//! The block guards nothing itself. It puts an attribute first on each method, with its own options in brackets:
//!
//! | Attribute | Means |
//! |---|---|
//! | `#[circuit_breaker({ options })]` | Guard this method. |
//! | `#[circuit_breaker([ options ])]` | Guard it only if it has an attribute of its own. |
//!
//! By the time that this expands, the compiler has resolved any `cfg_attr`, and `#[async_trait]` has run whichever
//! came first. It then finds the method's own attribute, if there is one, and leaves the block's options with that.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Error, ItemImpl, Meta, ReturnType, Signature, Type, Visibility};

use crate::function::{Function, body_of, types};
use crate::options::Options;
use crate::tokens;

const OURS: &str = "circuit_breaker";

/// An `impl` block. Its items are kept as tokens, so that they need not be complete.
pub(crate) struct Block {
    /// Everything before the braces.
    head: TokenStream,
    parsed_head: ItemImpl,
    braces: Group,
}

impl Block {
    /// `None` if the item is something else.
    pub(crate) fn of(item: &TokenStream) -> Option<Self> {
        let mut trees: Vec<TokenTree> = item.clone().into_iter().collect();
        let keyword =
            trees.iter().find(|it| tokens::is_word(it, "impl") || tokens::is_word(it, "fn"));
        keyword.filter(|it| tokens::is_word(it, "impl"))?;
        let braces = body_of(trees.pop()?.into())?;
        let head: TokenStream = trees.into_iter().collect();
        Some(Self { parsed_head: syn::parse2(quote!(#head {})).ok()?, head, braces })
    }

    /// The block, with an attribute on each method that may be guarded.
    pub(crate) fn guard(&self, written: TokenStream) -> syn::Result<TokenStream> {
        let options: Options = syn::parse2(written.clone())?;
        options.check_together()?;
        let (runtime, mut guards_any) = (options.runtime(), false);
        let written = self.without_self_type(written);
        let guarded = self.edit_methods(|method| {
            let is_chosen = method.is_chosen(self.parsed_head.trait_.is_some());
            if !is_chosen && !method.attributes.iter().any(|it| tokens::has_word(it, OURS)) {
                return;
            }
            guards_any = true;
            for own in &mut method.attributes {
                if let Some(arguments) = arguments_of(own) {
                    *arguments = self.without_self_type(arguments.clone());
                }
            }
            let options = if is_chosen { quote!({ #written }) } else { quote!([#written]) };
            // The attribute's place is the function's place in the registry.
            method
                .attributes
                .insert(0, attribute(&runtime, &options, method.signature.ident.span()));
        })?;
        let message = "this block has nothing to guard: the attribute takes the async methods that have `self` and \
                       return something, and outside a trait only the `pub` ones. Put it on a function to guard any other";
        if guards_any { Ok(guarded) } else { Err(Error::new(Span::call_site(), message)) }
    }

    /// The block without its methods' attributes, which would each fail for want of the block's options.
    pub(crate) fn unguarded(&self) -> syn::Result<TokenStream> {
        self.edit_methods(|method| method.attributes.retain_mut(|it| arguments_of(it).is_none()))
    }

    /// Names the type in place of `Self`, so that `Self::LIMIT` is known before the first call. A generic type
    /// cannot be named in a static either.
    fn without_self_type(&self, options: TokenStream) -> TokenStream {
        let ItemImpl { generics, self_ty, trait_, .. } = &self.parsed_head;
        // In a trait's `impl`, `Self` also finds the items of a trait that is not in scope.
        let is_plain = matches!(&**self_ty, Type::Path(it) if it.path.segments.iter().all(|it| it.arguments.is_none()));
        if generics.params.is_empty() && trait_.is_none() && is_plain {
            tokens::replace_word(options, "Self", &self_ty.to_token_stream())
        } else {
            options
        }
    }

    fn edit_methods(&self, mut edit: impl FnMut(&mut Method)) -> syn::Result<TokenStream> {
        let items = |input: ParseStream<'_>| {
            let mut items = TokenStream::new();
            while !input.is_empty() {
                if input.fork().parse::<Method>().is_ok() {
                    let mut method: Method = input.parse()?;
                    edit(&mut method);
                    method.to_tokens(&mut items);
                } else {
                    items.extend([input.parse::<TokenTree>()?]);
                }
            }
            Ok(items)
        };
        let (head, braces) =
            (&self.head, tokens::with_stream(&self.braces, items.parse2(self.braces.stream())?));
        Ok(quote!(#head #braces))
    }
}

struct Method {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    signature: Signature,
    body: TokenTree,
}

impl Method {
    /// The one rule for which methods a block guards.
    fn is_chosen(&self, is_in_a_trait: bool) -> bool {
        let ReturnType::Type(_, written) = &self.signature.output else { return false };
        let is_visible = is_in_a_trait || !matches!(self.visibility, Visibility::Inherited);
        let output = match self.signature.asyncness {
            Some(_) => Some((**written).clone()),
            None if self.returns_a_future(written) => types::output_of(written),
            None => return false,
        };
        is_visible
            && !self.is_a_fallback()
            && self.signature.receiver().is_some()
            && !output.as_ref().is_some_and(types::is_nothing)
    }

    /// A guarded fallback would be refused just when it is needed, and its successes would hide the outage.
    fn is_a_fallback(&self) -> bool {
        self.signature.inputs.last().is_some_and(|it| tokens::has_word(it, "CallError"))
    }

    fn returns_a_future(&self, written: &Type) -> bool {
        let has_an_async_body =
            || syn::parse2(self.to_token_stream()).is_ok_and(|it: Function| it.is_async());
        types::is_future(&self.signature.output)
            && written.to_token_stream().to_string().contains("Future")
            || has_an_async_body()
    }
}

impl Parse for Method {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Ok(Self {
            attributes: input.call(Attribute::parse_outer)?,
            visibility: input.parse()?,
            signature: input.parse()?,
            body: input.parse()?,
        })
    }
}

impl ToTokens for Method {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attributes, visibility, signature, body } = self;
        tokens.extend(quote!(#(#attributes)* #visibility #signature #body));
    }
}

/// What a block has left with a method's attribute.
pub(crate) struct Inherited(Group);

impl Inherited {
    /// Splits an attribute's arguments into the block's part and the method's own.
    pub(crate) fn split_off(arguments: TokenStream) -> (Option<Self>, TokenStream) {
        let mut trees = arguments.clone().into_iter();
        match trees.next() {
            Some(TokenTree::Group(group))
                if matches!(group.delimiter(), Delimiter::Brace | Delimiter::Bracket) =>
            {
                (Some(Self(group)), trees.collect())
            }
            _ => (None, arguments),
        }
    }

    pub(crate) fn options(&self) -> syn::Result<Options> {
        syn::parse2(self.0.stream())
    }

    /// The method as it goes on, unless the attribute that has the block's options and these `own` is to guard it.
    pub(crate) fn pass_on(
        &self,
        own: &TokenStream,
        item: &TokenStream,
    ) -> syn::Result<Option<TokenStream>> {
        if !own.is_empty() {
            return Ok((own.to_string() == "skip").then(|| item.clone()));
        }
        let split =
            |input: ParseStream<'_>| Ok((input.call(Attribute::parse_outer)?, input.parse()?));
        let (mut attributes, rest): (Vec<Attribute>, TokenStream) = split.parse2(item.clone())?;
        let Some(arguments) = attributes.iter_mut().find_map(arguments_of) else {
            return Ok((self.0.delimiter() == Delimiter::Bracket).then(|| item.clone()));
        };
        let options = self.0.stream();
        *arguments = quote!({ #options } #arguments);
        Ok(Some(quote!(#(#attributes)* #rest)))
    }
}

/// `#[circuit_breaker(arguments)]`, as if it were written at `span`.
pub(crate) fn attribute(runtime: &TokenStream, arguments: &TokenStream, span: Span) -> Attribute {
    let written = quote_spanned!(span=> #[#runtime::circuit_breaker(#arguments)]);
    Attribute::parse_outer.parse2(written).expect("it is an attribute").remove(0)
}

/// The arguments of an attribute, if it is ours. One without brackets gets empty ones.
fn arguments_of(attribute: &mut Attribute) -> Option<&mut TokenStream> {
    attribute.path().segments.last().filter(|it| it.ident == OURS)?;
    if let Meta::Path(path) = &attribute.meta {
        attribute.meta = syn::parse_quote!(#path());
    }
    if let Meta::List(list) = &mut attribute.meta { Some(&mut list.tokens) } else { None }
}
