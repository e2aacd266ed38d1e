//! Beside other attributes, and on functions that return a future. In each, it is the awaited
//! work that fails, so a failure in the window shows that the work was guarded.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use circuit_runtime::CallError;
use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use circuit_tests::{Answer, Fault, counts, finish, named, pending_once};
use tracing::instrument;

async fn down<T>() -> Answer<T> {
    pending_once().await;
    Err(Fault::Down)
}

#[derive(Debug, Default)]
struct Service {
    calls: usize,
}

#[async_trait]
trait Api: Send + Sync {
    async fn get(&self, id: String) -> Answer<String>;
    async fn put(&mut self, mut id: String, pair: (u32, u32)) -> Answer<usize>;
    async fn traced(&mut self, id: u32) -> Answer<usize>;

    #[circuit_breaker(name = "others")]
    async fn by_default(&self) -> Result<(), Box<dyn std::error::Error>> {
        Ok(down().await?)
    }
}

#[async_trait]
impl Api for Service {
    #[circuit_breaker(name = "others", fallback = |_| Ok(id))]
    async fn get(&self, id: String) -> Answer<String> {
        assert_eq!((id.len(), self.calls), (1, 0));
        down().await
    }

    #[circuit_breaker(name = "others", timeout = "1s", retries = 1, fallback = Self::queue)]
    async fn put(&mut self, mut id: String, (a, b): (u32, u32)) -> Answer<usize> {
        id.push_str(&(a + b).to_string());
        self.calls += id.len();
        down().await
    }

    #[instrument]
    #[circuit_breaker(name = "others", retries = 1, fallback = |_| Ok(self.calls))]
    async fn traced(&mut self, id: u32) -> Answer<usize> {
        self.calls += id as usize;
        down().await
    }
}

impl Service {
    async fn queue(&mut self, id: String, _: (u32, u32), _: CallError<Fault>) -> Answer<usize> {
        pending_once().await;
        Ok(self.calls + id.len())
    }

    #[instrument(err)]
    #[circuit_breaker(name = "others", retries = 1)]
    async fn above(&mut self, id: String) -> Answer {
        self.calls += id.len();
        down().await
    }

    #[circuit_breaker(name = "others", retries = 1)]
    #[instrument(skip(self), fields(length = id.len()))]
    async fn below(&mut self, id: String) -> Answer {
        self.calls += id.len();
        down().await
    }

    #[circuit_breaker(name = "others", retries = 1)]
    #[instrument(skip(b))]
    async fn below_with_a_pattern(&mut self, (a, b): (usize, usize)) -> Answer {
        self.calls += a + b;
        down().await
    }
}

#[tokio::test(start_paused = true)]
async fn async_trait_methods_are_guarded() {
    let _guard = isolate();
    let mut api: Box<dyn Api> = Box::new(Service::default());
    assert_eq!(api.get("a".into()).await.unwrap(), "a");
    assert_eq!(api.put("a".into(), (1, 2)).await, Ok(5));
    assert_eq!(api.traced(3).await, Ok(10));
    assert!(api.by_default().await.is_err());
    assert_eq!(counts(&named("others")), (4, 4, 0));
}

#[tokio::test(start_paused = true)]
async fn instrument_works_above_and_below() {
    let _guard = isolate();
    let task = tokio::spawn(async {
        let mut service = Service::default();
        assert_eq!(service.above("a".into()).await, Err(Fault::Down));
        assert_eq!(service.below("a".into()).await, Err(Fault::Down));
        assert_eq!(service.below_with_a_pattern((1, 2)).await, Err(Fault::Down));
        service.calls
    });
    assert_eq!(task.await.unwrap(), 10);
    assert_eq!(counts(&named("others")), (3, 3, 0));
}

#[test]
fn a_returned_future_is_guarded_when_it_is_awaited() {
    type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    #[circuit_breaker(name = "others", fallback = |_| Ok(id))]
    #[allow(clippy::manual_async_fn)]
    fn opaque(id: u32) -> impl Future<Output = Answer<u32>> + Send {
        async move { down().await.map(|more: u32| id + more) }
    }

    #[circuit_breaker(name = "others")]
    fn boxed(id: u32, _unused: &mut u32) -> BoxFuture<'static, Answer<u32>> {
        Box::pin(async move { Ok(id + down::<u32>().await?) })
    }

    let _guard = isolate();
    let (first, second) = (opaque(1), boxed(2, &mut 0));
    assert_eq!(counts(&named("others")), (0, 0, 0));
    assert_eq!((finish(first), finish(second)), (Ok(1), Err(Fault::Down)));
    assert_eq!(counts(&named("others")), (2, 2, 0));
}

#[async_trait]
trait Shared {
    async fn by_arc(self: Arc<Self>, _guard: Arc<()>, mut left: usize) -> Answer<usize>;
    async fn unclonable(&self, _guard: Guard, held: &Arc<()>) -> Answer<usize>;
}

struct Guard {
    _held: Arc<()>,
}

#[async_trait]
impl Shared for Service {
    #[circuit_breaker(name = "others", fallback = |_| Ok(self.calls + left))]
    async fn by_arc(self: Arc<Self>, _guard: Arc<()>, mut left: usize) -> Answer<usize> {
        left -= 1;
        assert_eq!(self.calls, left);
        down().await
    }

    #[circuit_breaker(name = "others", retries = 1)]
    async fn unclonable(&self, _guard: Guard, held: &Arc<()>) -> Answer<usize> {
        Ok(Arc::strong_count(held))
    }
}

#[test]
fn async_trait_parameters_behave_as_any_others() {
    let (_guard, held) = (isolate(), Arc::new(()));
    assert_eq!(finish(Arc::new(Service::default()).by_arc(held.clone(), 1)), Ok(1));
    assert_eq!(finish(Service::default().unclonable(Guard { _held: held.clone() }, &held)), Ok(2));
}

#[test]
fn a_closure_sees_an_owned_argument_under_instrument() {
    #[instrument(err)]
    #[circuit_breaker(name = "others", fallback = |_| Ok(sku))]
    async fn traced(sku: String) -> Answer<String> {
        assert!(!sku.is_empty());
        down().await
    }

    let _guard = isolate();
    assert_eq!(finish(traced("tea".into())).unwrap(), "tea");
}

#[test]
fn a_future_alias_may_add_the_result_itself() {
    type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = Answer<T>> + Send + 'a>>;

    #[circuit_breaker(name = "others")]
    fn aliased(text: &str) -> BoxFuture<'_, usize> {
        Box::pin(async move { Ok(text.len() + down::<usize>().await?) })
    }

    let _guard = isolate();
    assert_eq!(finish(aliased("a")), Err(Fault::Down));
}

#[test]
fn under_tokio_main_the_async_work_is_guarded() {
    #[tokio::main(flavor = "current_thread", start_paused = true)]
    #[circuit_breaker(name = "others", timeout = "1s", retries = 1, fallback = async |_| Ok(number))]
    async fn run(number: u32) -> Answer<u32> {
        std::future::pending().await
    }

    let _guard = isolate();
    assert_eq!((run(7), counts(&named("others"))), (Ok(7), (1, 1, 0)));
}
