//! The attribute on an `impl` block.

use std::future::Future;
use std::time::Duration;

use async_trait::async_trait;
use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, circuit_breaker};
use circuit_tests::{Answer, Fault, finish, kind, ms, named, pending_once, timed};

async fn up() -> Answer {
    pending_once().await;
    Ok(())
}

/// Whether a call is refused, which only a guarded one is while its breaker is open.
fn is_guarded(call: impl Future<Output = Answer>) -> bool {
    kind(&finish(call)) == Some(CircuitErrorKind::Open)
}

struct Client {
    host: &'static str,
    timeout: Duration,
}

#[circuit_breaker(name = Self::NAME, key = self.host, timeout = self.timeout, max_concurrent = Self::LIMIT)]
impl Client {
    const NAME: &str = "block";
    const LIMIT: u32 = 7;

    pub(crate) async fn new(host: &'static str) -> Answer<Self> {
        up().await.map(|()| Self { host, timeout: ms(50) })
    }

    pub(crate) async fn get(&self) -> Answer {
        up().await
    }

    #[allow(clippy::manual_async_fn)]
    pub(crate) fn later(&self) -> impl Future<Output = Answer> + '_ {
        async move { self.private().await }
    }

    #[circuit_breaker(timeout = "2s", fallback = |_| Err(Fault::Declined))]
    pub(crate) async fn overridden(&self) -> Answer {
        std::future::pending().await
    }

    #[circuit_breaker(skip)]
    pub(crate) async fn skipped(&self) -> usize {
        pending_once().await;
        self.host.len()
    }

    #[cfg_attr(test, circuit_breaker(skip))]
    pub(crate) async fn skipped_in_tests(&self) -> Answer {
        up().await
    }

    pub(crate) async fn returns_nothing(&self) {
        pending_once().await;
    }

    pub(crate) fn blocking(&self) -> Answer {
        self.host.chars().next().map(drop).ok_or(Fault::Down)
    }

    async fn private(&self) -> Answer {
        up().await
    }

    #[circuit_breaker]
    fn opted_in(&self) -> Answer {
        self.blocking()
    }

    #[cfg_attr(not(test), circuit_breaker)]
    async fn opted_in_elsewhere(&self) -> Answer {
        up().await
    }
}

#[test]
fn a_block_guards_its_public_async_methods_and_those_with_an_attribute() {
    let _guard = isolate();
    named("block").force_open();
    let client = finish(Client::new("a")).unwrap();
    assert!(is_guarded(client.get()) && is_guarded(client.later()));
    assert_eq!(kind(&client.opted_in()), Some(CircuitErrorKind::Open));
    assert!(!is_guarded(client.private()) && !is_guarded(client.skipped_in_tests()));
    assert!(!is_guarded(client.opted_in_elsewhere()));
    assert_eq!((finish(client.skipped()), client.blocking()), (1, Ok(())));
    finish(client.returns_nothing());
}

#[test]
fn each_method_is_listed_at_its_own_line_before_any_call() {
    let _guard = isolate();
    let lines: Vec<&str> = include_str!("blocks.rs").lines().collect();
    let listed = named("block").locations().into_iter().map(|it| lines[it.line() as usize - 1]);
    let listed: Vec<&str> = listed.collect();
    assert_eq!((listed.len(), named("block").config().max_concurrent()), (4, Some(7)));
    for (line, expected) in
        listed.iter().zip(["fn get", "fn later", "\"2s\"", "#[circuit_breaker]"])
    {
        assert!(line.contains(expected), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_adds_to_the_blocks_options_and_each_instance_has_its_own_key() {
    let _guard = isolate();
    let (first, second) = (Client::new("a").await.unwrap(), Client::new("b").await.unwrap());
    assert_eq!(timed(first.overridden()).await, (Err(Fault::Declined), ms(2_000)));
    named("block").for_key("a").force_open();
    assert_eq!(
        (kind(&first.get().await), second.get().await),
        (Some(CircuitErrorKind::Open), Ok(()))
    );
}

trait Native<T> {
    type Item;

    async fn load(&mut self, item: T) -> Answer<Self::Item>;
}

#[async_trait]
trait Boxed {
    async fn fetch(&self, id: String) -> Answer;
    async fn close(&mut self);
    async fn count(&self) -> usize;
}

struct Store<T>(T);
struct Above;
struct Below;

#[circuit_breaker(name = "block-traits", retries = 1)]
impl<T, const N: usize> Native<[T; N]> for Store<T>
where
    T: PartialEq,
{
    type Item = ();

    async fn load(&mut self, item: [T; N]) -> Answer<Self::Item> {
        assert!(item.contains(&self.0));
        up().await
    }
}

macro_rules! boxed {
    ($(#[$attribute:meta])* $type:ty) => {
        $(#[$attribute])*
        impl Boxed for $type {
            #[circuit_breaker(key = id)]
            async fn fetch(&self, id: String) -> Answer {
                drop(id);
                up().await
            }

            async fn close(&mut self) {}

            #[circuit_breaker(skip)]
            async fn count(&self) -> usize {
                1
            }
        }
    };
}

boxed!(
    #[circuit_breaker(name = "block-traits", retries = 1)]
    #[async_trait]
    Above
);
boxed!(
    #[async_trait]
    #[circuit_breaker(name = "block-traits", retries = 1)]
    Below
);

#[test]
fn a_traits_methods_are_all_guarded_with_generics_and_with_async_trait_in_either_order() {
    let _guard = isolate();
    for is_open in [false, true] {
        assert_eq!(is_guarded(Store(1).load([1, 2])), is_open);
        for mut it in [Box::new(Above) as Box<dyn Boxed>, Box::new(Below)] {
            assert_eq!(is_guarded(it.fetch("tea".into())), is_open);
            finish(it.close());
            assert_eq!(finish(it.count()), 1);
        }
        named("block-traits").force_open();
    }
}

#[test]
fn a_method_that_switches_retries_off_may_move_what_is_not_clone() {
    struct Upload;

    #[circuit_breaker(name = "block-off", retries = 2, hedge_after = "auto")]
    impl Upload {
        #[circuit_breaker(retries = 0, hedge_after = "off")]
        async fn send(self, sent: &mut Vec<Self>) -> Answer {
            sent.push(self);
            up().await.and(Err(Fault::Down))
        }
    }

    let (_guard, mut sent) = (isolate(), Vec::new());
    assert_eq!((finish(Upload.send(&mut sent)), sent.len()), (Err(Fault::Down), 1));
}
