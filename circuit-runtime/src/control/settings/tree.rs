//! A tree of values in which no section repeats a key.
//!
//! The TOML and YAML parsers refuse a repeat. A JSON parser keeps the last, which would silently
//! drop the settings under the first.

use std::fmt;

use config::{Map, Value};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

pub(super) struct Tree(pub(super) Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor).map(Self)
    }
}

struct TreeVisitor;

macro_rules! leaves {
    ($($visit:ident($leaf:ty)),*) => {$(
        fn $visit<E>(self, leaf: $leaf) -> Result<Value, E> {
            Ok(leaf.into())
        }
    )*};
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a section or a value")
    }

    leaves!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::default())
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<Vec<Value>, A::Error>>().map(Value::from)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut section: A) -> Result<Value, A::Error> {
        let mut table: Map<String, Value> = Map::new();
        while let Some(key) = section.next_key::<String>()? {
            if table.contains_key(&key) {
                return Err(A::Error::custom(format!("{key:?} is repeated: merge or remove it")));
            }
            table.insert(key, section.next_value::<Tree>()?.0);
        }
        Ok(table.into())
    }
}
