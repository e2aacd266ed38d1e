//! A key as text that is of bounded length and safe to log. Only a long URL needs an allocation.

use std::fmt::{self, Display, Write};
use std::hash::Hasher;

use arrayvec::ArrayString;
use siphasher::sip128::{Hasher128, SipHasher};

use crate::base::urls::name_for_key;

/// Keys of up to this many bytes are kept whole. It fits any host name.
const WHOLE: usize = 256;
/// Of a longer key, this much is kept, followed by a digest of all of it.
const PREFIX: usize = 96;

pub(super) struct Label {
    text: ArrayString<WHOLE>,
    /// The digest of a key that has outgrown `text`. It is the same on every replica, and has 128 bits so that a key
    /// cannot be crafted to share another's breaker.
    digest: Option<SipHasher>,
}

impl Label {
    const EMPTY: Self = Self { text: ArrayString::new_const(), digest: None };

    pub(super) fn with<R>(key: &dyn Display, action: impl FnOnce(&str) -> R) -> R {
        let mut label = Self::EMPTY;
        label.write(key);
        if label.text.bytes().any(|it| matches!(it, b'/' | b'?')) {
            label.hide_url(key);
        }
        if let Some(digest) = label.digest.take() {
            while label.text.len() > PREFIX {
                label.text.pop();
            }
            let _ = write!(label, "…{:032x}", digest.finish128().as_u128());
        }
        action(&label.text)
    }

    /// If the key's own `Display` fails, what it wrote so far is the key.
    fn write(&mut self, key: &dyn Display) {
        let _ = write!(self, "{key}");
    }

    /// Writes `key` again if it is a URL that may hold a secret.
    fn hide_url(&mut self, key: &dyn Display) {
        let start = self.text;
        let mut long = String::new();
        if self.digest.is_some() && (start.contains("://") || name_for_key(&start).is_some()) {
            let _ = write!(long, "{key}");
        }
        if let Some(name) = name_for_key(if long.is_empty() { &start } else { &long }) {
            *self = Self::EMPTY;
            self.write(&name);
        }
    }
}

impl Write for Label {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.digest.is_none() && self.text.try_push_str(text).is_ok() {
            return Ok(());
        }
        let digest = self.digest.get_or_insert_with(|| {
            let mut digest = SipHasher::new();
            digest.write(self.text.as_bytes());
            digest
        });
        digest.write(text.as_bytes());
        let _ = text.chars().try_for_each(|character| self.text.try_push(character));
        Ok(())
    }
}
