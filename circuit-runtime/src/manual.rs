//! The manual. Start from the [`guide`].

macro_rules! pages {
    ($($module:ident)*) => {$(
        #[doc = circuit_macros::manual_page!($module)]
        pub mod $module {}
    )*};
}

pages! {
    guide attribute states calls keys_and_limits priority clients settings metrics opentelemetry operating fleet
    resilience4j benchmarks guarantees
}
