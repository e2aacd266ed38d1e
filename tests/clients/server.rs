//! An HTTP server that does what the path says.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{future, io};

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum::routing::any;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

pub struct Server {
    pub address: SocketAddr,
    hits: Arc<AtomicU32>,
    /// Bound but not listening, so the port is ours and refuses connections.
    closed: TcpSocket,
}

pub async fn serve(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Sends a first chunk, and then what `rest` gives.
fn begin(rest: impl Future<Output = io::Result<&'static str>> + Send + 'static) -> Body {
    Body::from_stream(stream::iter([Ok("first")]).chain(stream::once(rest)))
}

impl Server {
    pub async fn start() -> Self {
        let (hits, closed) = (Arc::new(AtomicU32::new(0)), TcpSocket::new_v4().unwrap());
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (counter, nowhere) =
            (Arc::clone(&hits), format!("http://{}/", closed.local_addr().unwrap()));
        let status = async |Path(code): Path<u16>| {
            (StatusCode::from_u16(code).unwrap(), if code == 204 { "" } else { "text" })
        };
        let busy = async |Path(wait): Path<String>| {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)])
        };
        // The yield lets the headers and the first chunk go out before the connection breaks.
        let reset = async || {
            tokio::task::yield_now().await;
            Err(io::Error::other("reset"))
        };
        let app = Router::new()
            .route("/status/{code}", any(status))
            .route("/busy/{wait}", any(busy))
            .route("/hang", any(future::pending::<()>))
            .route("/stall", any(async || begin(future::pending())))
            .route(
                "/stall/{code}",
                any(async |Path(code): Path<u16>| {
                    (StatusCode::from_u16(code).unwrap(), begin(future::pending()))
                }),
            )
            .route(
                "/silent",
                any(async || Body::from_stream(stream::pending::<io::Result<&str>>())),
            )
            .route(
                "/events",
                any(async || ([("content-type", "text/event-stream")], begin(future::pending()))),
            )
            .route("/upload", any(async |_: axum::body::Bytes| "stored"))
            .route("/moved", any(async || Redirect::to("/status/200")))
            .route("/loop", any(async || Redirect::to("/loop")))
            .route("/reset", any(move || async move { begin(reset()) }))
            .route("/away", any(move || async move { Redirect::to(&nowhere).into_response() }))
            .layer(axum::middleware::map_request(move |request: Request| {
                counter.fetch_add(1, Relaxed);
                future::ready(request)
            }));
        Self { address: serve(app).await, hits, closed }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    pub fn closed_url(&self) -> String {
        format!("http://{}/", self.closed.local_addr().unwrap())
    }

    /// The requests since this was last asked.
    pub fn hits(&self) -> u32 {
        self.hits.swap(0, Relaxed)
    }
}

/// Reads each request, counts it, and closes the connection after writing `answer`.
pub async fn breaks_off(answer: &'static str) -> (String, Arc<AtomicU32>) {
    let (listener, hits) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicU32::new(0)));
    let (url, counter) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::clone(&hits));
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            if socket.read(&mut [0; 4_096]).await.is_ok_and(|read| read > 0) {
                counter.fetch_add(1, Relaxed);
                let _ = socket.write_all(answer.as_bytes()).await;
            }
        }
    });
    (url, hits)
}
