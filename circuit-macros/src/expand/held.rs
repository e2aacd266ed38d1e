//! How an argument is held, and so how to get it a second time.

use syn::{GenericArgument, PathArguments, Receiver, ReceiverKind, Type};

use crate::function::types;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Shared,
    Exclusive,
    /// A `Pin<&mut T>` or an `Option<&mut T>`, which the method of this name reborrows.
    Wrapped(&'static str),
    Owned,
}

impl Held {
    pub(super) fn of(written: &Type) -> Self {
        match types::plain(written) {
            Type::Reference(reference) if reference.mutability.is_some() => Self::Exclusive,
            Type::Reference(_) => Self::Shared,
            Type::Path(path) => {
                path.path.segments.last().and_then(Self::of_wrapper).unwrap_or(Self::Owned)
            }
            _ => Self::Owned,
        }
    }

    pub(super) fn of_receiver(receiver: &Receiver) -> Self {
        match &receiver.kind {
            ReceiverKind::Reference(_, _, Some(_)) => Self::Exclusive,
            ReceiverKind::Reference(..) => Self::Shared,
            ReceiverKind::Typed(_, written) => Self::of(written),
            _ => Self::Owned,
        }
    }

    fn of_wrapper(wrapper: &syn::PathSegment) -> Option<Self> {
        let PathArguments::AngleBracketed(generics) = &wrapper.arguments else { return None };
        let GenericArgument::Type(inner) = generics.args.first()? else { return None };
        match (wrapper.ident.to_string().as_str(), Self::of(inner)) {
            ("Pin", Self::Exclusive) => Some(Self::Wrapped("as_mut")),
            ("Option", Self::Exclusive) => Some(Self::Wrapped("as_deref_mut")),
            _ => None,
        }
    }
}
