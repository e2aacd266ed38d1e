//! The manual. Start from the [`promises`] and the [`guide`].

macro_rules! pages {
    ($($module:ident)*) => {$(
        #[doc = circuit_macros::manual_page!($module)]
        pub mod $module {}
    )*};
}

pages! {
    promises guide attribute states calls keys_and_limits priority clients settings metrics opentelemetry operating fleet
    resilience4j benchmarks
}
