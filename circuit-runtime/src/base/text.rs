//! Text that comes from the user's code, at a bounded length.

use std::fmt::{self, Display, Write};

/// The start of what `value` prints, however long the whole is. An ellipsis follows if it is cut at
/// `most` characters.
pub(crate) fn start_of(value: &dyn Display, most: usize) -> String {
    let mut start = Start { text: String::new(), left: most };
    // A full buffer is an error, which ends the formatting early.
    let _ = write!(start, "{value}");
    start.text
}

struct Start {
    text: String,
    left: usize,
}

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            let Some(left) = self.left.checked_sub(1) else {
                self.text.extend((!self.text.ends_with('…')).then_some('…'));
                return Err(fmt::Error);
            };
            self.text.push(character);
            self.left = left;
        }
        Ok(())
    }
}
