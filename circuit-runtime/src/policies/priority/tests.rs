use super::*;
use crate::base::time::{at, span};

/// A breaker's first low-priority call comes at the start, when no other call has come yet.
struct Scene {
    breaker: Machine,
    priority: Priority,
    now: i64,
}

impl Scene {
    fn new() -> Self {
        let breaker = Machine::new(Default::default(), at(0));
        Self { priority: Priority::new(&breaker, at(0)), breaker, now: 0 }
    }

    /// So many other calls of 10 ms, one after another.
    fn others(&mut self, calls: u32) {
        for _ in 0..calls {
            let began = at(self.now);
            self.priority.note_other(Needs::of_a_watcher(1, true), &self.breaker, began);
            self.priority.begin(Rank::Normal, 1, None, began);
            self.now += 10;
            self.priority.end(Rank::Normal, began, Grade::Success, span(10), at(self.now));
        }
    }

    fn begin_low(&mut self) {
        self.priority.note_low(None, at(self.now));
        self.priority.begin(Rank::Low, 1, None, at(self.now));
    }

    fn limit(&mut self) -> Option<f32> {
        self.priority.advance(at(self.now));
        self.priority.report(at(self.now)).limit
    }
}

#[test]
fn a_pool_that_began_with_the_other_calls_starts_again_at_one() {
    let mut scene = Scene::new();
    (0..20).for_each(|_| scene.begin_low());
    scene.others(100);
    assert_eq!(scene.limit(), Some(44.0));
    for _ in 0..16 {
        scene.priority.end(Rank::Low, at(0), Grade::Success, span(1_000), at(scene.now));
        scene.begin_low();
    }
    scene.others(1);
    assert_eq!(scene.limit(), Some(1.0));
}

#[test]
fn the_limit_grows_in_the_gaps_between_the_other_calls() {
    let mut scene = Scene::new();
    (0..20).for_each(|_| scene.begin_low());
    scene.others(100);
    scene.priority.limit = Some(Limit::of(3.0, at(scene.now)));
    let limits = [900, 100, 1_000, 58_000].map(|gap| {
        scene.now += gap;
        scene.limit()
    });
    assert_eq!(limits, [Some(3.0), Some(6.0), Some(12.0), None]);
}
