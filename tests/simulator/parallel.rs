//! Runs simulations on all cores.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// What `run` gives for each input, in order.
pub fn map<I: Sync, O: Send + Sync>(inputs: &[I], run: impl Fn(&I) -> O + Sync) -> Vec<O> {
    let outputs: Vec<OnceLock<O>> = inputs.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        let mut index = next.fetch_add(1, Relaxed);
        while let Some(input) = inputs.get(index) {
            outputs[index].get_or_init(|| run(input));
            index = next.fetch_add(1, Relaxed);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    outputs.into_iter().filter_map(OnceLock::into_inner).collect()
}
