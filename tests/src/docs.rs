//! Compiles and runs the Rust in the README and the docs, as doctests.

macro_rules! pages {
    ($($module:ident $path:literal)*) => {$(
        #[doc = include_str!($path)]
        mod $module {}
    )*};
}

pages! {
    readme "../../README.md"
    packaged "../../circuit-runtime/README.md"
    architecture "../../docs/architecture.md"
    attribute "../../docs/attribute.md"
    benchmarks "../../docs/benchmarks.md"
    clients "../../docs/clients.md"
    fleet "../../docs/fleet.md"
    keys_and_limits "../../docs/keys-and-limits.md"
    metrics "../../docs/metrics.md"
    operating "../../docs/operating.md"
    priority "../../docs/priority.md"
    promises "../../docs/promises.md"
    resilience4j "../../docs/resilience4j.md"
    settings "../../docs/settings.md"
    states "../../docs/states.md"
    calls "../../docs/calls.md"
}
