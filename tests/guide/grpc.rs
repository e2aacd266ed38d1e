//! A real gRPC backend whose speed a test sets, and a caller with a deadline.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::Empty;
use tokio::sync::watch::Sender;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest as Ask, HealthCheckResponse as Reply};

pub struct Backend {
    pub url: String,
    /// How long each answer takes.
    pub millis: Sender<u64>,
    /// The `grpc-timeout` of the latest request.
    pub allowed: Sender<Option<String>>,
}

impl Backend {
    pub fn start() -> Arc<Self> {
        let incoming = bind();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let backend = Arc::new(Self { url, millis: Sender::new(0), allowed: Sender::new(None) });
        let service = HealthServer::from_arc(Arc::clone(&backend));
        tokio::spawn(Server::builder().add_service(service).serve_with_incoming(incoming));
        backend
    }
}

#[tonic::async_trait]
impl Health for Backend {
    type WatchStream = Empty<Result<Reply, Status>>;

    async fn check(&self, request: Request<Ask>) -> Result<Response<Reply>, Status> {
        let allowed = request.metadata().get("grpc-timeout");
        self.allowed.send_replace(allowed.map(|it| it.to_str().unwrap().to_owned()));
        let millis = *self.millis.borrow();
        tokio::time::sleep(Duration::from_millis(millis)).await;
        Ok(Response::new(Reply::default()))
    }

    async fn watch(&self, _: Request<Ask>) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented("the tests only check"))
    }
}

pub fn bind() -> TcpIncoming {
    TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true))
}

pub fn client(address: &str) -> HealthClient<Channel> {
    HealthClient::new(Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy())
}

/// The code of a call that allows this many milliseconds.
pub async fn check(mut client: HealthClient<Channel>, millis: u64) -> Code {
    let mut request = Request::new(Ask::default());
    request.set_timeout(Duration::from_millis(millis));
    client.check(request).await.map_or_else(|it| it.code(), |_| Code::Ok)
}
