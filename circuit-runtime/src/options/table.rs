//! The options, and what each one's row says about it.
//!
//! The rows are written once, in `circuit-macros/src/options/table.rs`, because the attribute needs
//! them too and cannot depend on this crate.

use super::rules::{Checked, Rule};
use super::{Input, Value, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Shared by every function of one name.
    Breaker,
    /// Each function has its own value.
    Function,
}

struct Row {
    name: &'static str,
    scope: Scope,
    rule: Rule,
    example: &'static str,
    default: Option<&'static str>,
    classic: Option<&'static str>,
    can_be_off: bool,
    #[cfg_attr(not(feature = "settings"), expect(dead_code))]
    spans_keys: bool,
    #[cfg_attr(not(feature = "settings"), expect(dead_code))]
    elsewhere: &'static [&'static str],
    needs: Option<Opt>,
    at_least: Option<Opt>,
}

macro_rules! declare {
    ([$($advice:expr),*] $($variant:ident $name:literal $row:expr;)*) => {
        /// What to do about other libraries' options that have no counterpart, by lower-case name.
        #[cfg(feature = "settings")]
        pub(crate) const ADVICE: &[(&str, &str)] = &[$($advice),*];

        /// An option.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Opt {
            $(#[doc = $name] $variant,)*
        }

        const ALL: &[Opt] = &[$(Opt::$variant,)*];
        const ROWS: &[Row] = &[$($row,)*];
        const BUILT_IN: &[Value] = &[$($row.read($row.default),)*];
        const CLASSIC: &[Value] = &[$($row.read($row.classic),)*];
    };
}

circuit_macros::option_table!(declare);

/// Each option's index among the values of a breaker, and then the number of those values.
const SLOTS: [usize; ROWS.len() + 1] = {
    let (mut slots, mut index) = ([0; ROWS.len() + 1], 0);
    while index < ROWS.len() {
        let Row { scope, rule, .. } = ROWS[index];
        let has_slot = matches!(scope, Scope::Breaker) && !matches!(rule, Rule::Code);
        slots[index + 1] = slots[index] + has_slot as usize;
        index += 1;
    }
    slots
};

impl Row {
    const fn read(&self, default: Option<&str>) -> Value {
        let Some(text) = default else { return Value::Off };
        if text::is_word(text, "learned") {
            return Value::Learned;
        }
        match self.rule.check(Input::Text(text), self.can_be_off) {
            Ok(value) => value,
            Err(remedy) => panic!("{}", remedy),
        }
    }
}

impl Opt {
    pub(crate) const COUNT: usize = ALL.len();
    pub(super) const BREAKER_VALUES: usize = SLOTS[ROWS.len()];

    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        ALL.iter().copied()
    }

    /// The options of one scope that take a value and not code.
    pub(crate) fn of(scope: Scope) -> impl Iterator<Item = Self> {
        Self::all().filter(move |option| option.scope() == scope && !option.is_code())
    }

    pub(crate) const fn name(self) -> &'static str {
        self.row().name
    }

    pub(crate) const fn scope(self) -> Scope {
        self.row().scope
    }

    pub(crate) fn is_code(self) -> bool {
        self.row().rule == Rule::Code
    }

    #[inline]
    pub(crate) const fn built_in(self) -> Value {
        BUILT_IN[self as usize]
    }

    /// The built-in value of the classic breaker, which learns nothing.
    pub(super) const fn classic(self) -> Value {
        CLASSIC[self as usize]
    }

    #[cfg(feature = "settings")]
    pub(crate) fn can_be_set_for_a_key(self) -> bool {
        self.scope() == Scope::Breaker && !self.row().spans_keys
    }

    /// Its names in other libraries, and an example of a value.
    #[cfg(feature = "settings")]
    pub(crate) fn elsewhere(self) -> (&'static [&'static str], &'static str) {
        (self.row().elsewhere, self.row().example)
    }

    /// The option without which this one does nothing.
    pub(crate) const fn needs(self) -> Option<Self> {
        self.row().needs
    }

    /// What to say when the option is stated without `needed`.
    pub(crate) fn useless_without(self, needed: Self) -> String {
        let (name, Row { name: needed, example, .. }) = (self.name(), needed.row());
        format!("{name} does nothing without {needed}: add one, such as {needed} = {example}")
    }

    /// The option that this one may not be shorter than.
    pub(crate) const fn at_least(self) -> Option<Self> {
        self.row().at_least
    }

    /// What to say when the option is shorter than `floor`.
    pub(crate) fn shorter_than(self, floor: Self) -> String {
        let (name, floor) = (self.name(), floor.name());
        let or = if self.row().can_be_off { "write \"off\"" } else { "leave it out" };
        format!("{name} is shorter than {floor}: raise it, lower {floor}, or {or}")
    }

    /// Turns what was written into a value, or says what to write instead.
    pub(crate) const fn check(self, input: Input<'_>) -> Checked {
        self.row().rule.check(input, self.row().can_be_off)
    }

    #[inline]
    pub(super) const fn slot(self) -> usize {
        SLOTS[self as usize]
    }

    const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}
