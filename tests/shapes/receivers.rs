//! Methods of every kind.

use std::pin::Pin;
use std::sync::Arc;

use circuit_runtime::CallError;
use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use circuit_tests::{Answer, Fault, counts, named, pending_once};

#[derive(Clone, Debug, Default)]
struct Client {
    calls: u32,
}

impl Client {
    #[circuit_breaker(name = "receivers", fallback = self.by_ref_fallback)]
    async fn by_ref(&self, add: u32) -> Answer<u32> {
        pending_once().await;
        self.calls.checked_sub(add).ok_or(Fault::Down)
    }

    fn by_ref_fallback(&self, add: u32, why: CallError<Fault>) -> Answer<u32> {
        self.calls.checked_add(add).ok_or(why.into_error())
    }

    #[circuit_breaker(name = "receivers", retries = 2, timeout = "1s", fallback = Self::by_mut_fallback)]
    async fn by_mut(&mut self) -> Answer<u32> {
        self.calls += 1;
        pending_once().await;
        Err(Fault::Down)
    }

    async fn by_mut_fallback(&mut self, _why: CallError<Fault>) -> Answer<u32> {
        pending_once().await;
        self.calls += 100;
        Ok(self.calls)
    }

    #[circuit_breaker(name = "receivers", retries = 1, fallback = |_| Ok(format!("{self:?}")))]
    async fn moves_mut(&mut self) -> Answer<String> {
        use std::fmt::{self, Display};
        struct Inner(u32);
        impl Display for Inner {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
        assert_eq!(
            format!("{self:?} {{self}}"),
            format!("Client {{ calls: {} }} {{self}}", Inner(self.calls))
        );
        let data: Vec<&str> = vec!["{self}"; 2];
        assert_eq!(data.concat(), "{self}".repeat(2));
        assert_eq!("{self}", ["{", "self}"].concat());
        let this = self;
        async move { this.calls += 1 }.await;
        Err(Fault::Down)
    }

    #[circuit_breaker(name = "receivers", retries = 2, fallback = Self::by_value_fallback)]
    async fn by_value(mut self) -> Answer<u32> {
        self.calls += 1;
        assert_eq!(self.calls, 8, "each attempt starts from the original");
        pending_once().await;
        Err(Fault::Down)
    }

    fn by_value_fallback(self, why: CallError<Fault>) -> Answer<u32> {
        self.calls.checked_add(1).ok_or(why.into_error())
    }

    #[circuit_breaker(name = "receivers")]
    async fn consume(mut self) -> Answer<Self> {
        pending_once().await;
        self.calls += 1;
        Ok(self)
    }

    #[circuit_breaker(name = "receivers", retries = 1, fallback = |_| Ok(Arc::strong_count(&self)))]
    async fn by_arc(self: Arc<Self>) -> Answer<usize> {
        tokio::spawn(async move { drop(self) }).await.unwrap();
        Err(Fault::Down)
    }

    #[circuit_breaker(name = "receivers")]
    async fn pinned(mut self: Pin<&mut Self>) -> Answer<u32> {
        pending_once().await;
        self.calls += 1;
        Ok(self.calls)
    }

    #[circuit_breaker(name = "receivers", retries = 2, backoff = "0s")]
    fn blocking(&mut self) -> Answer<u32> {
        self.calls += 1;
        if self.calls < 3 { Err(Fault::Down) } else { Ok(self.calls) }
    }
}

trait Store {
    fn base(&self) -> u32;

    async fn load(&self) -> Answer<u32>;

    #[circuit_breaker(name = "receivers", fallback = |_| Ok(self.base()))]
    async fn by_default(&self) -> Answer<u32> {
        self.load().await
    }
}

impl Store for Client {
    fn base(&self) -> u32 {
        self.calls
    }

    #[circuit_breaker(name = "receivers")]
    async fn load(&self) -> Answer<u32> {
        pending_once().await;
        Err(Fault::Down)
    }
}

#[tokio::test(start_paused = true)]
async fn every_receiver_works_inside_spawn() {
    let _guard = isolate();
    let task = tokio::spawn(async {
        assert_eq!(Client { calls: 1 }.by_ref(2).await, Ok(3));
        assert_eq!(Client::default().by_mut().await, Ok(103));
        assert_eq!(Client::default().moves_mut().await.unwrap(), "Client { calls: 2 }");
        assert_eq!(Client { calls: 7 }.by_value().await, Ok(8));
        assert_eq!(Client::default().consume().await.unwrap().calls, 1);
        assert_eq!(Arc::new(Client::default()).by_arc().await, Ok(1));
        assert_eq!(Pin::new(&mut Client::default()).pinned().await, Ok(1));
    });
    task.await.unwrap();
    assert_eq!(counts(&named("receivers")), (7, 5, 0));
}

#[tokio::test]
async fn trait_and_default_methods_are_guarded() {
    let _guard = isolate();
    let task = tokio::spawn(async { Client { calls: 5 }.by_default().await });
    assert_eq!(task.await.unwrap(), Ok(5));
    assert_eq!(counts(&named("receivers")), (1, 1, 0));
}

#[test]
fn a_blocking_method_retries_without_a_runtime() {
    let _guard = isolate();
    assert_eq!(Client::default().blocking(), Ok(3));
}
