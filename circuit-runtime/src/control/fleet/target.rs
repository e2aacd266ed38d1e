//! What an order or a report is about, and the clock by which it is dated.

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970 on the store's clock. No replica's own clock is ever stored.
pub(super) type Millis = u64;

/// A breaker, or one key of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<String>,
}

impl Target {
    /// Its field among the orders.
    pub(super) fn field(&self) -> String {
        serde_json::json!([self.name, self.key]).to_string()
    }

    pub(super) fn without_key(&self) -> Self {
        Self { name: self.name.clone(), key: None }
    }
}
