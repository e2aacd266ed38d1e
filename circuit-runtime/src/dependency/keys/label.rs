//! A key as text of bounded length, written without allocating.

use std::fmt::{self, Display, Write};
use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};

use once_cell::sync::Lazy;

/// Keys of up to this many bytes are kept whole. It fits any host name.
const WHOLE: usize = 256;
/// Of a longer key, this much is kept, followed by a digest of all of it.
const PREFIX: usize = 96;

/// Secret, so that nobody can craft a key that shares another's breaker.
static DIGEST_KEYS: Lazy<[RandomState; 2]> = Lazy::new(Default::default);

pub(super) struct Label {
    bytes: [u8; WHOLE],
    len: usize,
    /// The 128-bit digest of a key that has outgrown `bytes`.
    digest: Option<[DefaultHasher; 2]>,
}

impl Label {
    pub(super) fn with<R>(key: &dyn Display, action: impl FnOnce(&str) -> R) -> R {
        let mut label = Self { bytes: [0; WHOLE], len: 0, digest: None };
        // If the key's own `Display` fails, what it wrote so far is the key.
        let _ = write!(label, "{key}");
        if let Some([high, low]) = label.digest.take() {
            label.len = label.bytes[..PREFIX].utf8_chunks().next().map_or(0, |it| it.valid().len());
            let _ = write!(label, "…{:016x}{:016x}", high.finish(), low.finish());
        }
        // Only whole strings and whole characters are left, so the bytes are always valid.
        action(str::from_utf8(&label.bytes[..label.len]).unwrap_or_default())
    }
}

impl Write for Label {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let (fits, rest) = text.as_bytes().split_at(text.len().min(WHOLE - self.len));
        self.bytes[self.len..][..fits.len()].copy_from_slice(fits);
        self.len += fits.len();
        if !rest.is_empty() {
            let digest = self.digest.get_or_insert_with(|| {
                DIGEST_KEYS.each_ref().map(|key| {
                    let mut hasher = key.build_hasher();
                    hasher.write(&self.bytes);
                    hasher
                })
            });
            digest.iter_mut().for_each(|hasher| hasher.write(rest));
        }
        Ok(())
    }
}
