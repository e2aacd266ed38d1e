//! A chain of guarded functions under rustc's default depth limit. One more level of nesting in a
//! guarded function's future would stop this file from compiling.

use circuit_runtime::circuit_breaker;
use circuit_tests::{Answer, finish};
use tracing::instrument;

/// Writes a function for each name, which calls the next.
macro_rules! chain {
    ($last:ident) => {
        #[instrument]
        #[circuit_breaker(name = "chain", retries = 2)]
        async fn $last(depth: u32) -> Answer<u32> {
            std::future::ready(Ok(depth + 1)).await
        }
    };
    ($first:ident $next:ident $($rest:ident)*) => {
        #[instrument]
        #[circuit_breaker(name = "chain", retries = 2)]
        async fn $first(depth: u32) -> Answer<u32> {
            $next(depth + 1).await
        }

        chain!($next $($rest)*);
    };
}

chain!(first second third fourth fifth sixth seventh eighth);

#[test]
fn eight_instrumented_functions_with_retries_can_be_chained() {
    assert_eq!(finish(crate::assert_send(first(0))), Ok(8));
}
