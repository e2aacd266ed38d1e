//! How arguments reach the body and the fallback, and when they are cloned and dropped.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;

use circuit_runtime::CallError;
use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use circuit_tests::{Answer, Fault, finish, named, pending_once};

#[derive(Clone, Debug)]
struct Point {
    x: u32,
    y: u32,
}

#[circuit_breaker(name = "parameters", key = x, fallback = describe)]
async fn patterns(
    (mut left, _): (u32, u32),
    Point { x, .. }: Point,
    _: char,
    mut text: String,
    #[cfg(any())] absent: Missing,
    #[cfg(test)] r#type: u32,
    &number: &u32,
) -> Answer<String> {
    left += x + r#type + number;
    text.push_str(&left.to_string());
    pending_once().await;
    Err(Fault::Down)
}

async fn describe(
    pair: (u32, u32),
    point: Point,
    letter: char,
    text: String,
    kind: u32,
    number: &u32,
    _why: CallError<Fault>,
) -> Answer<String> {
    pending_once().await;
    Ok(format!("{pair:?} {} {letter} {text} {kind} {number}", point.y))
}

#[test]
fn every_kind_of_parameter_reaches_the_fallback_with_its_original_value() {
    let _guard = isolate();
    let answer = finish(patterns((1, 2), Point { x: 3, y: 4 }, 'c', "text".into(), 5, &6));
    assert_eq!(answer.unwrap(), "(1, 2) 4 c text 5 6");
    assert_eq!(named("parameters").keys()[0].key(), Some("3"));
}

#[tokio::test(start_paused = true)]
async fn changes_through_mut_are_kept_and_closures_see_patterns() {
    #[circuit_breaker(name = "parameters", retries = 2, fallback = |_| Ok(log.len() + first))]
    async fn append(log: &mut Vec<usize>, (first, second): (usize, usize)) -> Answer<usize> {
        let moved = log;
        moved.push(first + second);
        pending_once().await;
        Err(Fault::Down)
    }

    let _guard = isolate();
    let mut log: Vec<usize> = Vec::new();
    assert_eq!(append(&mut log, (10, 1)).await, Ok(13));
    assert_eq!(log, [11, 11, 11]);
}

/// Writes its clones and its drop in a log.
struct Noisy<'a>(&'static str, &'a RefCell<Vec<String>>);

impl Noisy<'_> {
    fn say(&self, what: &str) {
        self.1.borrow_mut().push(format!("{what} {}", self.0));
    }
}

impl Clone for Noisy<'_> {
    fn clone(&self) -> Self {
        self.say("clone");
        Self("copy", self.1)
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.say("drop");
    }
}

fn log_of(run: impl FnOnce(&RefCell<Vec<String>>)) -> Vec<String> {
    let log = RefCell::default();
    run(&log);
    log.into_inner()
}

#[test]
fn unused_arguments_outlive_the_body_and_drop_in_the_usual_order() {
    #[circuit_breaker(name = "parameters")]
    async fn guarded(_: Noisy<'_>, b: Noisy<'_>, _guard: Noisy<'_>, d: Noisy<'_>) -> Answer {
        d.say("use");
        pending_once().await;
        b.say("use");
        Ok(())
    }

    #[circuit_breaker(name = "parameters")]
    #[allow(clippy::needless_pass_by_value)]
    fn blocking(_: Noisy<'_>, b: Noisy<'_>, _guard: Noisy<'_>, d: Noisy<'_>) -> Answer {
        d.say("use");
        b.say("use");
        Ok(())
    }

    let _guard = isolate();
    let usual = ["use d", "use b", "drop d", "drop guard", "drop b", "drop a"];
    let log = log_of(|log| {
        let [a, b, guard, d] = ["a", "b", "guard", "d"].map(|name| Noisy(name, log));
        finish(guarded(a, b, guard, d)).unwrap();
    });
    assert_eq!(log, usual);
    let log = log_of(|log| {
        let [a, b, guard, d] = ["a", "b", "guard", "d"].map(|name| Noisy(name, log));
        blocking(a, b, guard, d).unwrap();
    });
    assert_eq!(log, usual);
}

#[test]
fn arguments_are_cloned_only_for_an_attempt_that_a_path_fallback_follows() {
    #[circuit_breaker(name = "parameters", fallback = |_| { value.say("fall back on"); Ok(()) })]
    async fn with_closure(value: Noisy<'_>) -> Answer {
        pending_once().await;
        value.say("use");
        Err(Fault::Down)
    }

    #[circuit_breaker(name = "parameters", fallback = by_path)]
    async fn with_path(value: Noisy<'_>) -> Answer {
        pending_once().await;
        value.say("use");
        Err(Fault::Down)
    }

    async fn by_path(value: Noisy<'_>, _why: CallError<Fault>) -> Answer {
        pending_once().await;
        value.say("fall back on");
        Ok(())
    }

    let _guard = isolate();
    let log = log_of(|log| finish(with_closure(Noisy("a", log))).unwrap());
    assert_eq!(log, ["use a", "fall back on a", "drop a"]);
    let log = log_of(|log| finish(with_path(Noisy("a", log))).unwrap());
    assert_eq!(log, ["clone a", "use copy", "drop copy", "fall back on a", "drop a"]);
    named("parameters").force_open();
    let log = log_of(|log| finish(with_path(Noisy("a", log))).unwrap());
    assert_eq!(log, ["fall back on a", "drop a"]);
}

#[test]
fn a_predicate_can_use_a_parameter() {
    #[circuit_breaker(
        name = "parameters",
        failure_if = |result| result.as_ref().is_ok_and(|text| !text.contains(&wanted)),
        fallback = async |_| Ok(format!("no {wanted}")),
    )]
    async fn search(text: String, wanted: String) -> Answer<String> {
        pending_once().await;
        assert!(!wanted.is_empty());
        Ok(text)
    }

    let _guard = isolate();
    assert_eq!(finish(search("tea".into(), "e".into())).unwrap(), "tea");
    assert_eq!(finish(search("tea".into(), "x".into())).unwrap(), "no x");
}

#[test]
fn a_closure_sees_the_original_of_what_the_body_changed() {
    #[circuit_breaker(name = "parameters", fallback = |_| Ok(format!("{text} {count} {host}")))]
    async fn changes(
        mut text: &str,
        mut count: u16,
        (host, port): &(String, u16),
    ) -> Answer<String> {
        (text, count) = (&text[1..], count + port);
        pending_once().await;
        assert_eq!((text, count, host.len()), ("bc", 81, 1));
        Err(Fault::Down)
    }

    let _guard = isolate();
    assert_eq!(finish(changes("abc", 1, &("h".into(), 80))).unwrap(), "abc 1 h");
}

#[test]
fn wrapped_references_are_reborrowed() {
    #[circuit_breaker(name = "parameters", retries = 2, backoff = "0s")]
    fn count(mut pinned: Pin<&mut u32>, optional: Option<&mut u32>) -> Answer {
        *pinned += 1;
        *optional.unwrap() += 2;
        Err(Fault::Down)
    }

    let (_guard, mut first, mut second) = (isolate(), 0, 0);
    assert_eq!(count(Pin::new(&mut first), Some(&mut second)), Err(Fault::Down));
    assert_eq!((first, second), (3, 6));
}

#[test]
fn lint_attributes_and_names_that_only_look_like_parameters_are_left_alone() {
    #[circuit_breaker(name = "parameters", ignore = |e| e.kind() == io::ErrorKind::NotFound)]
    async fn lints(
        kind: &mut String,
        #[expect(unused_variables)] expected: u32,
        #[cfg_attr(test, allow(unused_variables))] allowed: u32,
    ) -> io::Result<&str> {
        pending_once().await;
        kind.push('!');
        Ok(kind.as_str())
    }

    #[circuit_breaker(name = "parameters", key = host)]
    #[forbid(unused_variables)]
    async fn only_in_the_key(host: String) -> Answer {
        pending_once().await;
        Ok(())
    }

    let _guard = isolate();
    assert_eq!(finish(lints(&mut String::new(), 1, 2)).unwrap(), "!");
    assert_eq!(finish(only_in_the_key("host".into())), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_extractor_that_is_not_clone_works_with_retries_and_a_fallback() {
    struct Path<T>(T);

    #[circuit_breaker(name = "extractor", key = id, retries = 1, fallback = spare)]
    async fn handler(
        Path((id, mut name)): Path<(u32, String)>,
        seen: &mut Vec<String>,
    ) -> Answer<String> {
        name.push('!');
        seen.push(format!("{id} {name}"));
        Err(Fault::Down)
    }

    fn spare(
        Path((_, name)): Path<(u32, String)>,
        _: &mut Vec<String>,
        _: CallError<Fault>,
    ) -> Answer<String> {
        if name.is_empty() { Err(Fault::Down) } else { Ok(name) }
    }

    let (_guard, mut seen) = (isolate(), Vec::new());
    assert_eq!(handler(Path((7, "tea".to_owned())), &mut seen).await.unwrap(), "tea");
    assert_eq!(seen, ["7 tea!"; 2]);
}
