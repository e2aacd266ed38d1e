//! gRPC, with tonic's health service, whose code comes generated.

use std::convert::Infallible;
use std::task::Poll;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, BreakerLayer, CircuitError, Config, Guarded, circuit_breaker};
use circuit_tests::*;
use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest as Ask, HealthCheckResponse as Reply};
use tower::Layer;

/// Answers with the code that the request names. A stream first sends one message.
struct Scripted;

fn reply(request: &Request<Ask>) -> Option<Result<Reply, Status>> {
    let code = Code::from_i32(request.get_ref().service.parse().ok()?);
    Some(if code == Code::Ok { Ok(Reply::default()) } else { Err(Status::new(code, "scripted")) })
}

#[async_trait::async_trait]
impl Health for Scripted {
    type WatchStream = BoxStream<'static, Result<Reply, Status>>;

    async fn check(&self, request: Request<Ask>) -> Result<Response<Reply>, Status> {
        let Some(reply) = reply(&request) else { return std::future::pending().await };
        reply.map(Response::new)
    }

    async fn watch(&self, request: Request<Ask>) -> Result<Response<Self::WatchStream>, Status> {
        let rest =
            reply(&request).map_or(stream::pending().boxed(), |it| stream::iter([it]).boxed());
        Ok(Response::new(stream::iter([Ok(Reply::default())]).chain(rest).boxed()))
    }
}

fn bind() -> (TcpIncoming, String) {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    (incoming, url)
}

async fn connect(serving: Breaker) -> Channel {
    let (incoming, url) = bind();
    let mut server = Server::builder().layer(BreakerLayer::grpc(serving).serving());
    tokio::spawn(server.add_service(HealthServer::new(Scripted)).serve_with_incoming(incoming));
    Channel::from_shared(url).unwrap().connect().await.unwrap()
}

async fn channel() -> Channel {
    let bypassed = Breaker::new("server", Config::default());
    bypassed.bypass();
    connect(bypassed).await
}

fn ask(code: impl ToString) -> Ask {
    Ask { service: code.to_string() }
}

const FAILURES: [Code; 6] = [
    Code::Unknown,
    Code::DeadlineExceeded,
    Code::ResourceExhausted,
    Code::Internal,
    Code::Unavailable,
    Code::DataLoss,
];

#[tokio::test]
async fn the_status_is_read_from_the_headers_and_from_the_trailers() {
    let channel = channel().await;
    for code in (0..=16).filter(|code| *code != Code::Cancelled as i32) {
        let breaker = build(Config::builder());
        let mut client =
            HealthClient::new(BreakerLayer::grpc(breaker.clone()).layer(channel.clone()));
        assert_eq!(client.check(ask(code)).await.map_or_else(|it| it.code() as i32, |_| 0), code);
        let messages: Vec<_> = client.watch(ask(code)).await.unwrap().into_inner().collect().await;
        assert_eq!((messages.len(), messages[0].is_ok()), (2, true));
        assert_eq!(
            counts(&breaker),
            (2, 2 * u64::from(FAILURES.contains(&Code::from_i32(code))), 0),
            "{code}"
        );
    }
}

#[tokio::test]
async fn a_refusal_is_unavailable_on_either_side_and_the_server_names_nothing() {
    let (serving, calling) = (Breaker::new("secret", Config::default()), build(Config::builder()));
    let layer = BreakerLayer::grpc(calling.clone());
    let mut client = HealthClient::new(layer.layer(connect(serving.clone()).await));
    serving.force_open();
    let status = client.check(ask(0)).await.unwrap_err();
    assert!(
        status.code() == Code::Unavailable && !format!("{status:?}").contains("secret"),
        "{status:?}"
    );
    calling.force_open();
    let status = client.check(ask(0)).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert_eq!(CircuitError::find(&status).map(CircuitError::name), Some("test"));
    assert_eq!(counts(&serving).0, 0);
}

#[tokio::test]
async fn a_timeout_and_a_silent_stream_are_deadline_exceeded() {
    let (breaker, channel) = (build(Config::builder()), channel().await);
    let layer = || BreakerLayer::grpc(breaker.clone());
    let status =
        HealthClient::new(layer().timeout(ms(20)).layer(channel.clone())).check(ask("hang")).await;
    assert_eq!(status.unwrap_err().code(), Code::DeadlineExceeded);
    let stream =
        HealthClient::new(layer().idle_timeout(ms(20)).layer(channel)).watch(ask("hang")).await;
    let last = stream.unwrap().into_inner().filter_map(async |it| it.err()).boxed().next().await;
    assert_eq!((last.unwrap().code(), counts(&breaker)), (Code::DeadlineExceeded, (2, 2, 0)));
}

#[derive(Debug, thiserror::Error)]
enum Wrapped {
    #[error(transparent)]
    Rpc(#[from] Status),
    #[error(transparent)]
    Circuit(#[from] CircuitError),
}

#[tokio::test]
async fn a_function_that_returns_a_status_needs_one_option_and_no_fallback() {
    #[circuit_breaker(name = "rpc", protocol = grpc)]
    async fn check(channel: &Channel, code: Code) -> Result<Response<Reply>, Status> {
        HealthClient::new(channel.clone()).check(ask(code as i32)).await
    }

    #[circuit_breaker(name = "rpc", protocol = grpc)]
    async fn wrapped(channel: &Channel, code: Code) -> Result<(), Wrapped> {
        Ok(HealthClient::new(channel.clone()).check(ask(code as i32)).await.map(drop)?)
    }

    #[circuit_breaker(name = "rpc", protocol = grpc)]
    async fn watch(
        channel: &Channel,
        code: Code,
    ) -> Result<Response<Guarded<Streaming<Reply>>>, Status> {
        Ok(HealthClient::new(channel.clone()).watch(ask(code as i32)).await?.map(Guarded::new))
    }

    let (_guard, channel) = (isolate(), channel().await);
    for code in [Code::NotFound, Code::Unavailable] {
        assert!(check(&channel, code).await.is_err() && wrapped(&channel, code).await.is_err());
        assert_eq!(watch(&channel, code).await.unwrap().into_inner().count().await, 2);
    }
    assert_eq!(counts(&named("rpc")), (6, 3, 0));
    named("rpc").force_open();
    let refusal = check(&channel, Code::Ok).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.message()), (Code::Unavailable, "try again later"));
}

#[circuit_breaker(name = "both", protocol = grpc)]
async fn annotated(channel: Channel, request: Request<Ask>) -> Result<(), Wrapped> {
    Ok(HealthClient::new(channel).check(request).await.map(drop)?)
}

/// The failures that one call is under the attribute, and under the layer.
async fn both(url: String, request: impl Fn() -> Request<Ask>, usual: Option<u64>) -> [u64; 2] {
    let (_guard, channel) = (isolate(), Channel::from_shared(url).unwrap().connect_lazy());
    let breakers = [named("both"), build(Config::builder())];
    tokio::time::pause();
    for (breaker, usual) in breakers.iter().flat_map(|it| Some(it).zip(usual)) {
        accustom(breaker, usual).await;
    }
    tokio::time::resume();
    assert!(annotated(channel.clone(), request()).await.is_err());
    let layered = BreakerLayer::grpc(breakers[1].clone()).layer(channel);
    assert!(HealthClient::new(layered).check(request()).await.is_err());
    breakers.map(|it| counts(&it).1)
}

fn listen<S>(mut server: Server, service: S) -> String
where
    S: tower::Service<
            axum::http::Request<tonic::body::Body>,
            Error = Infallible,
            Future: Send,
            Response: axum::response::IntoResponse,
        > + tonic::server::NamedService
        + Clone
        + Send
        + Sync
        + 'static,
{
    let (incoming, url) = bind();
    tokio::spawn(server.add_service(service).serve_with_incoming(incoming));
    url
}

/// Answers 200, with no body and no `grpc-status`.
#[derive(Clone)]
struct Blank;

impl tonic::server::NamedService for Blank {
    const NAME: &str = "grpc.health.v1.Health";
}

impl<R> tower::Service<R> for Blank {
    type Response = ();
    type Error = Infallible;
    type Future = std::future::Ready<Result<(), Infallible>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: R) -> Self::Future {
        std::future::ready(Ok(()))
    }
}

#[tokio::test]
async fn the_attribute_and_the_layer_give_the_same_verdict() {
    let scripted = |server| listen(server, HealthServer::new(Scripted));
    let hang = || Request::new(ask("hang"));
    let hurried = || {
        let mut request = hang();
        request.set_timeout(ms(20));
        request
    };
    assert_eq!(both(scripted(Server::builder().timeout(ms(20))), hang, None).await, [1, 1]);
    assert_eq!(both(scripted(Server::builder()), hurried, Some(1)).await, [1, 1]);
    assert_eq!(both(scripted(Server::builder()), hurried, Some(60_000)).await, [0, 0]);
    assert_eq!(both(scripted(Server::builder()), || Request::new(ask(1)), None).await, [0, 0]);
    assert_eq!(both(listen(Server::builder(), Blank), hang, None).await, [1, 1]);
    for _ in 0..10 {
        assert_eq!(both(crate::server::breaks_off("").await.0, hang, None).await, [1, 1]);
    }
}
