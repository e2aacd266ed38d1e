//! What a row of the table says about an option.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Shared by every function of one name.
    Breaker,
    /// Each function has its own value.
    Function,
}

/// The kind of value that an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takes {
    Switch,
    Percent,
    Count,
    CountOrZero,
    Time,
    TimeOrZero,
    TimeOrAuto,
    Window,
    Rate,
    RateScope,
    Control,
    Name,
    Fallback,
    Predicate,
    Protocol,
    Flag,
    /// It is evaluated once for each call, and sees the parameters.
    Expression,
    Crate,
}

impl Takes {
    /// Whether it is a constant that the runtime's rule of the same name checks. The rest is code.
    pub(crate) fn is_value(self) -> bool {
        !matches!(
            self,
            Self::Name
                | Self::Fallback
                | Self::Predicate
                | Self::Protocol
                | Self::Flag
                | Self::Expression
                | Self::Crate
        )
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(super) name: &'static str,
    pub(crate) scope: Scope,
    pub(crate) takes: Takes,
    /// A value as the attribute takes it, for error messages.
    pub(super) example: &'static str,
    /// The built-in value as a settings file takes it. Without one, the option is off.
    default: Option<&'static str>,
    /// The built-in value under `adaptive = false`, where that is another.
    classic: Option<&'static str>,
    can_be_off: bool,
    /// Its value may be an expression, which is evaluated once for each call.
    pub(super) can_be_per_call: bool,
    /// It is about all of a breaker's keys together, so no key has a value of its own.
    spans_keys: bool,
    /// The option without which this one does nothing.
    pub(super) needs: Option<&'static str>,
    /// The option that this one may not be shorter than.
    pub(crate) at_least: Option<&'static str>,
    pub(crate) async_only: bool,
    /// Its names in resilience4j and Spring Retry.
    pub(super) elsewhere: &'static [&'static str],
}

impl Row {
    pub(super) const fn breaker(name: &'static str, takes: Takes, example: &'static str) -> Self {
        Self {
            name,
            scope: Scope::Breaker,
            takes,
            example,
            default: None,
            classic: None,
            can_be_off: false,
            can_be_per_call: false,
            spans_keys: false,
            needs: None,
            at_least: None,
            async_only: false,
            elsewhere: &[],
        }
    }

    pub(super) const fn all_keys(name: &'static str, takes: Takes, example: &'static str) -> Self {
        Self { spans_keys: true, ..Self::breaker(name, takes, example) }
    }

    pub(super) const fn function(name: &'static str, takes: Takes, example: &'static str) -> Self {
        Self { scope: Scope::Function, ..Self::breaker(name, takes, example) }
    }

    pub(super) const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub(super) const fn classic(self, value: &'static str) -> Self {
        Self { classic: Some(value), ..self }
    }

    pub(super) const fn or_off(self) -> Self {
        Self { can_be_off: true, ..self }
    }

    pub(super) const fn or_per_call(self) -> Self {
        Self { can_be_per_call: true, ..self }
    }

    pub(super) const fn needs(self, option: &'static str) -> Self {
        Self { needs: Some(option), ..self }
    }

    pub(super) const fn at_least(self, option: &'static str) -> Self {
        Self { at_least: Some(option), ..self }
    }

    pub(super) const fn async_only(self) -> Self {
        Self { async_only: true, ..self }
    }

    pub(super) const fn elsewhere(self, names: &'static [&'static str]) -> Self {
        Self { elsewhere: names, ..self }
    }

    /// The option's variant in the runtime's `Opt`, and the runtime's `Row` for it.
    pub(super) fn for_runtime(&self) -> TokenStream {
        let Self { name, example, can_be_off, spans_keys, elsewhere, .. } = self;
        let variant_of = |name: &str| variant(name, Span::call_site());
        let option =
            |value: Option<TokenStream>| value.map_or(quote!(None), |it| quote!(Some(#it)));
        let [needs, at_least] = [self.needs, self.at_least]
            .map(|other| option(other.map(variant_of).map(|other| quote!(Opt::#other))));
        let [default, classic] = [self.default, self.classic.or(self.default)]
            .map(|text| option(text.map(|text| quote!(#text))));
        let rule = if self.takes.is_value() { format!("{:?}", self.takes) } else { "Code".into() };
        let [rule, scope] = [rule, format!("{:?}", self.scope)].map(|it| format_ident!("{it}"));
        let variant = variant_of(name);
        quote!(#variant #name Row {
            name: #name,
            scope: Scope::#scope,
            rule: Rule::#rule,
            example: #example,
            default: #default,
            classic: #classic,
            can_be_off: #can_be_off,
            spans_keys: #spans_keys,
            elsewhere: &[#(#elsewhere),*],
            needs: #needs,
            at_least: #at_least,
        };)
    }
}

/// The variant of the runtime's `Opt` for the option of this name.
pub(crate) fn variant(name: &str, span: Span) -> Ident {
    let words = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
    Ident::new(&words.collect::<String>(), span)
}
