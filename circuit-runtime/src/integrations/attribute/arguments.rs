//! How an owned argument reaches the body.

/// An argument on its way into the body. It is never `Copy`, so the body's block takes it by value
/// instead of borrowing it, which would need `Sync`.
#[derive(Debug)]
pub struct Moved<T>(pub T);

impl<T> Moved<T> {
    /// The argument.
    #[inline]
    pub fn take(self) -> T {
        self.0
    }
}

/// An argument that a retry or the fallback needs again. The attribute writes this around an attempt:
///
/// ```text
/// let spare = Argument(&mut order).set_aside();
/// /* the body, which uses `order` as it likes */
/// match spare {
///     Ok(original) => order = original,
///     Err(none) => none.go_on(),
/// }
/// ```
///
/// For a type that is `Clone`, `go_on` never returns. So the borrow checker sees that `order` always has a value
/// again, and lets the body move it. For any other type it returns, and only a body that moves `order` is an error.
#[derive(Debug)]
pub struct Argument<'a, T>(pub &'a mut T);

impl<T: Clone> Argument<'_, T> {
    /// Takes the original, and leaves a clone for the body.
    #[inline]
    pub fn set_aside(self) -> Result<T, Cloned> {
        let clone = self.0.clone();
        Ok(std::mem::replace(self.0, clone))
    }
}

/// Method lookup comes to this if the argument is not known to be `Clone`.
pub trait Lend<T>: Sized {
    /// Leaves the original for the body.
    #[inline]
    fn set_aside(self) -> Result<T, Lent> {
        Err(Lent)
    }
}

impl<T> Lend<T> for Argument<'_, T> {}

/// See [`Argument`].
#[derive(Debug)]
pub enum Cloned {}

impl Cloned {
    /// Cannot be called.
    pub fn go_on(self) -> ! {
        match self {}
    }
}

/// See [`Argument`].
#[derive(Debug)]
pub struct Lent;

impl Lent {
    /// Does nothing.
    #[inline]
    pub fn go_on(self) {}
}
