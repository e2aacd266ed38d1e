//! A server on loopback, and the call to it. A connection carries one request and its answer, of a byte each.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use crate::traffic::CALLS_A_SECOND;
use crate::troubles::Trouble;

const WORKERS: u32 = 4;
/// How long a worker takes over a call.
const WORK: Duration = Duration::from_millis(25);
/// The client's own limit. It is inside the guarded call, so every breaker sees a hang as errors.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Request {
    pub server: SocketAddr,
    /// The server fails such a request at once, however well it is.
    pub is_bad: bool,
}

/// The call that each breaker guards.
pub async fn send(request: Request) -> io::Result<()> {
    let exchange = async {
        let mut connection = TcpStream::connect(request.server).await?;
        connection.write_u8(request.is_bad.into()).await?;
        connection.read_u8().await.map(drop)
    };
    timeout(TIMEOUT, exchange).await?
}

/// Starts a server that will have this trouble.
pub async fn start(trouble: Trouble, start: Instant) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let workers = Semaphore::new(WORKERS as usize);
    let server = Arc::new(Server { trouble, start, workers });
    tokio::spawn(async move {
        loop {
            let (connection, _) = listener.accept().await.expect("room for another open file");
            tokio::spawn(Arc::clone(&server).serve(connection));
        }
    });
    Ok(address)
}

struct Server {
    trouble: Trouble,
    start: Instant,
    workers: Semaphore,
}

impl Server {
    fn present_trouble(&self) -> Option<Trouble> {
        self.trouble.span().contains(&self.start.elapsed()).then_some(self.trouble)
    }

    /// It fails a request by closing the connection.
    async fn serve(self: Arc<Self>, mut connection: TcpStream) -> io::Result<()> {
        let is_bad = connection.read_u8().await? != 0;
        match self.present_trouble() {
            _ if is_bad => Ok(()),
            Some(Trouble::Blip | Trouble::Job) => Ok(()),
            // The client sends nothing more, so this lasts until it gives up.
            Some(Trouble::Hang) => connection.read_u8().await.map(drop),
            Some(Trouble::BadClient | Trouble::Overload) | None => {
                self.work().await;
                connection.write_u8(0).await
            }
        }
    }

    /// Requests wait for a worker in order, and are worked on even if their client has left.
    async fn work(&self) {
        let _worker = self.workers.acquire().await;
        let at_half_the_demand = Duration::from_secs(2) * WORKERS / CALLS_A_SECOND;
        let is_overloaded = self.present_trouble() == Some(Trouble::Overload);
        sleep(if is_overloaded { at_half_the_demand } else { WORK }).await;
    }
}
