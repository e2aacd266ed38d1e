//! The static that an attribute leaves in its function.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::Display;
use std::panic::Location;

use once_cell::sync::OnceCell;

use crate::base::sync::shielded;
use crate::dependency::Breaker;
use crate::execution::{Call, Plan};
use crate::options::{ConfigError, Declaration, SourceLocation, Stated};
use crate::registry::Registry;

/// One annotated function.
#[derive(Debug)]
pub struct Site {
    pub(crate) name: &'static str,
    /// The options that its attribute states.
    pub stated: &'static Stated,
    plan: Plan,
    location: SourceLocation,
    /// Gives the path of a type that is declared inside the function.
    #[cfg(feature = "admin")]
    pub(crate) inner_path: fn() -> &'static str,
    #[cfg(feature = "admin")]
    pub(crate) has_fallback: bool,
    breaker: OnceCell<Breaker>,
}

/// Makes a site known before its first call.
#[derive(Debug)]
pub struct Listing(pub &'static Site);

inventory::collect!(Listing);

/// The names in every attribute of the program. It takes no lock, and makes no breaker.
#[cfg(feature = "settings")]
pub(crate) fn annotated_names() -> impl Iterator<Item = &'static str> {
    inventory::iter::<Listing>().map(|Listing(site)| site.name)
}

/// The annotated functions of one breaker, in order of file and line.
#[cfg(feature = "admin")]
pub(crate) fn sites_of(name: &str) -> Vec<&'static Site> {
    let all = inventory::iter::<Listing>().map(|Listing(site)| *site);
    let mut sites: Vec<&Site> = all.filter(|site| site.name == name).collect();
    sites.sort_by_key(|site| site.location);
    sites
}

impl Site {
    /// A site at the caller's location, in the function that declares the type `Inner`.
    #[track_caller]
    pub const fn new<Inner>(
        name: &'static str,
        stated: &'static Stated,
        has_fallback: bool,
    ) -> Self {
        Self {
            name,
            stated,
            plan: Plan::of(stated).with_fallback(has_fallback),
            location: Location::caller(),
            #[cfg(feature = "admin")]
            inner_path: std::any::type_name::<Inner>,
            #[cfg(feature = "admin")]
            has_fallback,
            breaker: OnceCell::new(),
        }
    }

    /// The function's breaker.
    #[cfg(not(feature = "test-util"))]
    #[inline]
    pub fn breaker(&self) -> &Breaker {
        self.shared_breaker()
    }

    /// The function's breaker, or the one that an isolated test has in its place.
    #[cfg(feature = "test-util")]
    #[inline]
    pub fn breaker(&self) -> Cow<'_, Breaker> {
        match crate::registry::isolation::current() {
            Some(isolated) => {
                Cow::Owned(isolated.of_site(std::ptr::from_ref(self).addr(), |it| self.find_in(it)))
            }
            None => Cow::Borrowed(self.shared_breaker()),
        }
    }

    /// One key of the function's breaker. Admission notes its use.
    #[inline]
    pub fn key(&self, breaker: &Breaker, key: impl Display) -> Breaker {
        breaker.hold_key(&key)
    }

    /// A call of the function through `breaker`, which is its own or one key of that. The caller
    /// tunes it where it stands, which spares a copy.
    #[inline]
    pub fn call<'a>(&self, breaker: &'a Breaker) -> Call<&'a Breaker> {
        Call::new(breaker, self.plan)
    }

    #[inline]
    fn shared_breaker(&self) -> &Breaker {
        self.breaker.get().unwrap_or_else(|| self.first_use())
    }

    pub(crate) fn declaration(&self) -> Declaration {
        Declaration { location: self.location, stated: Cow::Borrowed(self.stated) }
    }

    #[cold]
    fn first_use(&self) -> &Breaker {
        // Found outside the cell, because finding it can log, and a log subscriber can call us.
        let breaker = self.find_in(&Registry::current());
        self.breaker.get_or_init(|| breaker)
    }

    /// Declares the site as well, in case the linker dropped its listing.
    fn find_in(&self, registry: &Registry) -> Breaker {
        let Ok(breaker) =
            registry.declare(self.name, self.declaration(), |_| Ok::<_, Infallible>(()));
        if let Err(error) = ConfigError::check(breaker.dependency.sources().problems(self.name)) {
            if cfg!(debug_assertions) {
                panic!("{error}");
            }
            shielded(|| tracing::error!("{error}; the first by file and line is in force"));
        }
        breaker
    }
}
