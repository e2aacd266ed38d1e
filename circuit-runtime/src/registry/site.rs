//! The static that an attribute leaves in its function.

use std::borrow::{Borrow, Cow};
use std::convert::Infallible;
use std::fmt::Display;
use std::iter::successors;
use std::panic::Location;

use once_cell::sync::OnceCell;

use crate::base::sync::shielded;
use crate::dependency::Breaker;
use crate::execution::{Call, Owner, Plan};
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
    /// The next of the sites that [`Self::instance`] has made.
    instance: OnceCell<Box<Self>>,
}

/// A function's own breaker, as its calls hold it.
///
/// It has no lifetime, so the compiler proves only once that a call is `Send`. With a reference in its place, it
/// would go through all of a call's fields again for each guarded function.
#[derive(Clone, Debug)]
pub struct OwnBreaker(
    #[cfg(not(feature = "test-util"))] &'static Breaker,
    #[cfg(feature = "test-util")] Cow<'static, Breaker>,
);

impl Borrow<Breaker> for OwnBreaker {
    #[inline]
    fn borrow(&self) -> &Breaker {
        std::ops::Deref::deref(&self.0)
    }
}

/// Makes a site known before its first call.
#[derive(Debug)]
pub struct Listing(pub &'static Site);

inventory::collect!(Listing);

/// Every annotated function. One that has instances is listed as those.
pub(super) fn all_sites() -> impl Iterator<Item = &'static Site> {
    let next = |site: &&'static Site| site.instance.get().map(Box::as_ref);
    let sites = inventory::iter::<Listing>()
        .flat_map(move |Listing(site)| successors(next(site).or(Some(site)), next));
    sites.filter(|site| !site.name.is_empty())
}

/// The names in every attribute of the program. It takes no lock, and makes no breaker.
#[cfg(feature = "settings")]
pub(crate) fn annotated_names() -> impl Iterator<Item = &'static str> {
    all_sites().map(|site| site.name)
}

/// The annotated functions of one breaker, in order of file and line.
#[cfg(feature = "admin")]
pub(crate) fn sites_of(name: &str) -> Vec<&'static Site> {
    let mut sites: Vec<&Site> = all_sites().filter(|site| site.name == name).collect();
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
            instance: OnceCell::new(),
        }
    }

    /// The site of a function whose options use `Self`, which a static cannot. This one only stands in for it until
    /// its first call, and has an empty name if that uses `Self` too. Generic code has an instance for each set of
    /// values.
    pub fn instance(&'static self, name: &'static str, stated: &'static Stated) -> &'static Self {
        let make = || {
            let plan = Plan::of(stated).with_fallback(self.plan.has_fallback());
            let (breaker, instance) = Default::default();
            Box::new(Self { name, stated, plan, breaker, instance, ..*self })
        };
        let mut site = self;
        loop {
            site = site.instance.get_or_init(make);
            if site.name == name && site.stated == stated {
                return site;
            }
        }
    }

    /// The function's breaker.
    #[cfg(not(feature = "test-util"))]
    #[inline]
    pub fn breaker(&'static self) -> OwnBreaker {
        OwnBreaker(self.shared_breaker())
    }

    /// The function's breaker, or the one that an isolated test has in its place.
    #[cfg(feature = "test-util")]
    #[inline]
    pub fn breaker(&'static self) -> OwnBreaker {
        OwnBreaker(match crate::registry::isolation::current() {
            Some(isolated) => {
                Cow::Owned(isolated.of_site(std::ptr::from_ref(self).addr(), |it| self.find_in(it)))
            }
            None => Cow::Borrowed(self.shared_breaker()),
        })
    }

    /// One key of the function's breaker. Admission notes its use.
    #[inline]
    pub fn key(&'static self, key: &dyn Display) -> Breaker {
        Borrow::<Breaker>::borrow(&self.breaker()).hold_key(key)
    }

    /// A call of the function through `breaker`, which is its own or one key of that. The caller
    /// tunes it where it stands, which spares a copy.
    #[inline]
    pub fn call<B: Owner>(&self, breaker: B) -> Call<B> {
        Call::new(breaker, self.plan)
    }

    /// Like [`Self::call`], for a function with options that are expressions. It needs no tuning.
    pub fn call_with<B: Owner>(&self, breaker: B, stated: &Stated) -> Call<B> {
        let plan = self.plan.for_one_call(breaker.borrow(), stated, self.stated);
        Call::new(breaker, plan)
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
