//! A document of any format as a tree of bounded size, in which no section repeats a key.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::options::shorten;

/// A key's options are five deep.
pub(super) const MAX_DEPTH: usize = 16;
/// For the document with its aliases written out.
const MAX_SIZE: usize = 8 << 20;
/// What each name and value adds to the size, besides its text.
const OVERHEAD: usize = 32;
/// How serde_json gives a decimal if any crate has turned on its `arbitrary_precision`.
const JSON_NUMBER: &str = "$serde_json::private::Number";

#[derive(Debug)]
pub(super) enum Tree {
    Nothing,
    Switch(bool),
    Number(f64),
    Text(String),
    /// No setting takes one, so its items are not kept.
    List,
    Section(BTreeMap<String, Tree>),
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Bounded { depth: 0, size: &Cell::new(0) }.deserialize(deserializer)
    }
}

#[derive(Clone, Copy)]
struct Bounded<'a> {
    depth: usize,
    size: &'a Cell<usize>,
}

impl Bounded<'_> {
    fn grow<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.size.set(self.size.get() + bytes);
        if self.size.get() > MAX_SIZE {
            return Err(E::custom("it expands to over 8 MiB: use fewer aliases"));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Bounded<'_> {
    type Value = Tree;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Tree, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(D::Error::custom(format!("it is nested over {MAX_DEPTH} deep")));
        }
        self.grow(OVERHEAD)?;
        deserializer.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

macro_rules! numbers {
    ($($visit:ident($number:ty)),*) => {$(
        fn $visit<E>(self, number: $number) -> Result<Tree, E> {
            Ok(Tree::Number(number as f64))
        }
    )*};
}

impl<'de> Visitor<'de> for Bounded<'_> {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a section or a value")
    }

    numbers!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_bool<E>(self, on: bool) -> Result<Tree, E> {
        Ok(Tree::Switch(on))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Tree, E> {
        self.grow(text.len()).map(|()| Tree::Text(text.to_owned()))
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Nothing)
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Nothing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Tree, A::Error> {
        while list.next_element_seed(self)?.is_some() {}
        Ok(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut section: A) -> Result<Tree, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(key) = section.next_key::<String>()? {
            self.grow(OVERHEAD + key.len())?;
            // A JSON parser keeps the last, which would silently drop the settings under the first.
            if entries.contains_key(&key) {
                let key = shorten(&key, 80);
                return Err(A::Error::custom(format!("{key:?} is repeated: merge or remove it")));
            }
            entries.insert(key, section.next_value_seed(self)?);
        }
        Ok(match entries.get(JSON_NUMBER) {
            Some(Tree::Text(digits)) => digits.parse().map_or(Tree::List, Tree::Number),
            _ => Tree::Section(entries),
        })
    }
}
