use super::*;
use crate::base::time::{at, span};

fn call(waits_for: WaitsFor) -> Needs {
    Needs { is_call: true, waits_for, ..Needs::of_a_watcher(3, true) }
}

fn join(queue: &mut Queue, tier: Tier) -> Place {
    queue.join(tier, None, call(WaitsFor::Outage), at(0)).unwrap()
}

fn next(queue: &Queue) -> Option<Place> {
    queue.next(at(0)).map(|it| it.0)
}

#[test]
fn waiters_are_served_by_tier_and_then_in_order_and_keep_their_places() {
    let mut queue = Queue::default();
    let [low, first, second, retry] =
        [Tier::Low, Tier::Normal, Tier::Normal, Tier::Retry].map(|tier| join(&mut queue, tier));
    queue.leave(first, at(0));
    queue.join(Tier::Normal, Some(first), call(WaitsFor::Outage), at(0));
    let served = std::iter::from_fn(|| next(&queue).inspect(|it| _ = queue.wake(*it)));
    assert_eq!(Vec::from_iter(served), [retry, first, second, low]);
}

#[test]
fn an_offer_is_kept_from_newcomers_until_it_lapses() {
    let mut queue = Queue::default();
    let place = join(&mut queue, Tier::Normal);
    queue.offer(place, at(0));
    let kept = [49, 50].map(|now| {
        queue.advance(false, at(now));
        let Demand { slots, cost, .. } = queue.ahead_of_a_newcomer();
        (slots, cost)
    });
    assert_eq!(kept, [(1, 3), (0, 0)]);
}

#[test]
fn the_newest_goes_first_once_the_oldest_keep_leaving() {
    let mut queue = Queue::default();
    let places = [(); 6].map(|()| join(&mut queue, Tier::Normal));
    let served = [0, 1, 2].map(|nth| {
        queue.note_departure(places[nth], span(1_000), at(0));
        queue.leave(places[nth], at(0));
        next(&queue)
    });
    assert_eq!(served, [1, 2, 5].map(|nth| Some(places[nth])));
}

#[test]
fn only_so_many_wait_for_the_limits_and_an_outage_dismisses_them() {
    let mut queue = Queue::default();
    let joined =
        std::iter::from_fn(|| queue.join(Tier::Normal, None, call(WaitsFor::Limits), at(0)));
    assert_eq!(joined.count(), MOST_FOR_LIMITS as usize);
    let patient = join(&mut queue, Tier::Normal);
    queue.dismiss(WaitsFor::Outage);
    assert_eq!((queue.calls(), next(&queue)), (1, Some(patient)));
}

#[test]
fn only_a_large_backlog_drains() {
    for (waiters, room) in [(SMALL_BACKLOG, u32::MAX), (SMALL_BACKLOG + 1, 2)] {
        let mut queue = Queue::default();
        (0..waiters).for_each(|_| _ = join(&mut queue, Tier::Normal));
        queue.advance(true, at(0));
        queue.advance(false, at(1));
        assert_eq!(queue.room_to_drain(), room);
    }
}
