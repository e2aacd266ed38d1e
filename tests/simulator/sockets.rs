//! The dependency as an HTTP server on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::http::StatusCode;
use tokio::net::TcpSocket;

use crate::dependency::Call;
use crate::protection::{Answer, Error};
use crate::simulation::Simulation;

pub struct Sockets {
    client: reqwest::Client,
    server: SocketAddr,
    /// Bound but not listening, so the port is ours and refuses connections.
    closed: TcpSocket,
}

impl Sockets {
    pub async fn start(simulation: Arc<Simulation>) -> anyhow::Result<Self> {
        let answer = move || async move {
            let call = Call { seed: fastrand::u64(..), work: None, fails_after: None };
            simulation.answer(call).await.or(Err(StatusCode::SERVICE_UNAVAILABLE))
        };
        let server = circuit_examples::serve(axum::Router::new().fallback(answer), 0).await?;
        let closed = TcpSocket::new_v4()?;
        closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { client: circuit_examples::client()?, server, closed })
    }

    pub async fn get(&self, is_listening: bool) -> Answer {
        let address = if is_listening {
            self.server
        } else {
            self.closed.local_addr().or(Err(Error::Failed))?
        };
        let response = self.client.get(format!("http://{address}/")).send().await;
        response.and_then(reqwest::Response::error_for_status).map(drop).or(Err(Error::Failed))
    }
}
