//! What can be told from how a type is written.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{AssocType, GenericArgument, Lifetime, PathSegment, ReturnType, Type, TypeReference};

/// Looks through brackets, such as the invisible ones around a `$type:ty`.
pub(crate) fn plain(written: &Type) -> &Type {
    match written {
        Type::Group(group) => plain(&group.elem),
        Type::Paren(paren) => plain(&paren.elem),
        other => other,
    }
}

fn last_name(written: &Type) -> Option<String> {
    let Type::Path(path) = plain(written) else { return None };
    path.path.segments.last().map(|segment| segment.ident.to_string())
}

/// Whether a function returns `impl Future`, a `Pin<..>` or an alias such as `BoxFuture`.
pub(crate) fn is_future(output: &ReturnType) -> bool {
    let ReturnType::Type(_, written) = output else { return false };
    let names_future = |path: &syn::Path| {
        let last = path.segments.last().map(|it| it.ident.to_string());
        last.is_some_and(|name| name.ends_with("Future") || name == "Pin")
    };
    match plain(written) {
        Type::Path(path) => names_future(&path.path),
        Type::ImplTrait(opaque) => (opaque.bounds.iter())
            .any(|bound| matches!(bound, syn::TypeParamBound::Trait(it) if names_future(&it.path))),
        _ => false,
    }
}

/// Whether a type is `()` or `!`.
pub(crate) fn is_nothing(written: &Type) -> bool {
    match plain(written) {
        Type::Tuple(tuple) => tuple.elems.is_empty(),
        other => matches!(other, Type::Never(_)),
    }
}

/// The `Output` of a future type, if it is written there.
pub(crate) fn output_of(future: &Type) -> Option<Type> {
    struct Search(Option<Type>);
    impl VisitMut for Search {
        fn visit_assoc_type_mut(&mut self, binding: &mut AssocType) {
            if binding.ident == "Output" {
                self.0.get_or_insert_with(|| binding.ty.clone());
            }
        }

        fn visit_path_segment_mut(&mut self, segment: &mut PathSegment) {
            if segment.ident.to_string().ends_with("BoxFuture")
                && let syn::PathArguments::AngleBracketed(generics) = &segment.arguments
                && let [GenericArgument::Lifetime(_), GenericArgument::Type(output)] =
                    generics.args.iter().collect::<Vec<_>>()[..]
                // A crate's own alias may add the `Result` itself.
                && last_name(output).is_some_and(|name| name.ends_with("Result"))
            {
                self.0.get_or_insert_with(|| output.clone());
            }
            visit_mut::visit_path_segment_mut(self, segment);
        }
    }
    let mut search = Search(None);
    search.visit_type_mut(&mut future.clone());
    search.0
}

/// The `Output` of a future type that does not show it. It is left to inference if the type cannot be named.
pub(crate) fn unwritten_output(future: &ReturnType) -> Type {
    match future {
        ReturnType::Type(_, written) if !has_blank(&nameable(written)) => {
            syn::parse_quote!(<#written as ::core::future::Future>::Output)
        }
        _ => syn::parse_quote!(::core::result::Result<_, _>),
    }
}

/// The `E` of a `Result<T, E>`, or the whole type if it is not written that way.
pub(crate) fn error_in(result: &Type) -> &Type {
    if let Type::Path(path) = plain(result)
        && let Some(syn::PathArguments::AngleBracketed(generics)) =
            path.path.segments.last().map(|it| &it.arguments)
        && let Some(GenericArgument::Type(error)) = generics.args.get(1)
    {
        return error;
    }
    result
}

/// The type as it can be written inside a body, with `_` for each `impl Trait`.
pub(crate) fn nameable(written: &Type) -> Type {
    struct Erase;
    impl VisitMut for Erase {
        fn visit_type_mut(&mut self, part: &mut Type) {
            match part {
                Type::ImplTrait(_) => *part = syn::parse_quote_spanned!(part.span()=> _),
                _ => visit_mut::visit_type_mut(self, part),
            }
        }
    }
    let mut nameable = written.clone();
    Erase.visit_type_mut(&mut nameable);
    nameable
}

/// Whether any part of a type is `_`.
pub(crate) fn has_blank(written: &Type) -> bool {
    struct Search(bool);
    impl VisitMut for Search {
        fn visit_type_infer_mut(&mut self, _: &mut syn::TypeInfer) {
            self.0 = true;
        }
    }
    let mut search = Search(false);
    search.visit_type_mut(&mut written.clone());
    search.0
}

/// Where a type borrows for `named`, or, if `elided`, for a lifetime that is left out.
pub(crate) fn borrow_in(written: &Type, named: Option<&Lifetime>, elided: bool) -> Option<Span> {
    struct Search<'a> {
        named: Option<&'a Lifetime>,
        elided: bool,
        found: Option<Span>,
    }
    impl VisitMut for Search<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            let is_named = self.named.is_some_and(|named| named.ident == lifetime.ident);
            if if lifetime.ident == "_" { self.elided } else { is_named } {
                self.found.get_or_insert(lifetime.span());
            }
        }

        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            if self.elided && reference.lifetime.is_none() {
                self.found.get_or_insert(reference.and_token.span);
            }
            visit_mut::visit_type_reference_mut(self, reference);
        }

        // The lifetimes left out of `fn(&T)` and `Fn(&T)` are their own.
        fn visit_type_fn_ptr_mut(&mut self, _: &mut syn::TypeFnPtr) {}
        fn visit_parenthesized_generic_arguments_mut(
            &mut self,
            _: &mut syn::ParenthesizedGenericArguments,
        ) {
        }
    }
    let mut search = Search { named, elided, found: None };
    search.visit_type_mut(&mut written.clone());
    search.found
}
