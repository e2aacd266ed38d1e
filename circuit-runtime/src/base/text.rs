//! Text that comes from the user's code, at a bounded length.

use std::error::Error;
use std::fmt::{self, Display, Write};
use std::iter;
use std::sync::Arc;

use super::urls::without_secrets;

/// The most characters of an error's text that are kept.
pub(crate) const LONGEST_ERROR: usize = 200;
/// The most characters that are read of a message. A long URL in it shrinks, and leaves room for what follows.
const LONGEST_READ: usize = 4_096;
/// A chain of sources can be a circle.
const DEEPEST_CAUSE: usize = 64;

/// What an error says, in a form that is safe to log: it is short, and its URLs hold no secrets.
#[derive(Clone, Debug)]
pub struct ErrorText(String);

impl ErrorText {
    pub(crate) fn of(error: &(impl Error + ?Sized)) -> Self {
        Self::new(&error, error.source())
    }

    pub(crate) fn contains(&self, text: &str) -> bool {
        self.0.contains(text)
    }

    /// An error's message, and then its root cause, which is at the end of the chain that begins at `source`.
    pub(crate) fn new(message: &dyn Display, source: Option<&(dyn Error + 'static)>) -> Self {
        let safe = |text: &dyn Display| without_secrets(&start_of(text, LONGEST_READ));
        let message = safe(message);
        let root = iter::successors(source, |&it| it.source()).take(DEEPEST_CAUSE).last();
        let whole = start_of(&message, LONGEST_ERROR);
        let Some(root) = root.map(|it| safe(&it)).filter(|it| !whole.contains(it)) else {
            return Self(whole);
        };
        // The cause gets the room that the message leaves, and at least half.
        let taken = message.chars().count().min(LONGEST_ERROR / 2);
        let root = start_of(&format_args!(": {root}"), LONGEST_ERROR - taken);
        Self(start_of(&message, LONGEST_ERROR.saturating_sub(root.chars().count())) + &root)
    }
}

impl From<ErrorText> for Arc<str> {
    fn from(text: ErrorText) -> Self {
        text.0.into()
    }
}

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
