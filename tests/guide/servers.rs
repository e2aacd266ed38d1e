//! Real servers for the guide's programs to meet their faults behind. All of them are on loopback.

use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use circuit_examples::redis::Redis;
use sqlx::postgres::PgConnectOptions;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::until;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Up,
    /// Every connection is closed at once.
    Cut,
    /// Connections stay open and carry nothing, for good, as after a failover.
    Silent,
}

/// A TCP proxy. A change of its link ends or silences the connections that it has.
pub struct Relay {
    pub address: SocketAddr,
    pub link: watch::Sender<Link>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay =
            Self { address: listener.local_addr().unwrap(), link: watch::Sender::new(Link::Up) };
        let link = relay.link.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, link.subscribe()));
            }
        });
        relay
    }
}

async fn carry(mut client: TcpStream, server: SocketAddr, mut link: watch::Receiver<Link>) {
    let Ok(mut server) = TcpStream::connect(server).await else { return };
    let is_silent = tokio::select! {
        biased;
        link = link.wait_for(|it| *it != Link::Up) => link.is_ok_and(|it| *it == Link::Silent),
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => false,
    };
    drop(server);
    if is_silent {
        std::future::pending::<()>().await;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Down,
    Hang,
    /// A 302 to a maintenance page, which answers 200.
    Redirect,
}

pub const TROUBLES: [Trouble; 3] = [Trouble::Down, Trouble::Hang, Trouble::Redirect];

/// nginx or Varnish in front of a backend. While that is well, it keeps each request's body and answers "real".
pub struct Site {
    pub url: String,
    pub bodies: Arc<Mutex<Vec<String>>>,
    trouble: Arc<Mutex<Option<Trouble>>>,
    relay: Relay,
    _proxy: Proxy,
}

impl Site {
    pub async fn behind(proxy: &str) -> Self {
        let (trouble, bodies) = (Arc::new(Mutex::new(None)), Arc::new(Mutex::new(Vec::new())));
        let (present, kept) = (Arc::clone(&trouble), Arc::clone(&bodies));
        let answer = async move |uri: Uri, body: String| {
            let trouble = *present.lock().unwrap();
            match trouble {
                _ if uri.path() == "/maintenance" => "back soon".into_response(),
                Some(Trouble::Redirect) => {
                    (StatusCode::FOUND, [("location", "/maintenance")]).into_response()
                }
                Some(_) => std::future::pending().await,
                None => {
                    kept.lock().unwrap().push(body);
                    "real".into_response()
                }
            }
        };
        let backend =
            circuit_examples::serve(axum::Router::new().fallback(answer), 0).await.unwrap();
        let relay = Relay::to(backend).await;
        let proxy = Proxy::start(proxy, relay.address);
        let site = Self { url: proxy.url.clone(), bodies, trouble, relay, _proxy: proxy };
        let client = circuit_examples::client().unwrap();
        until(async || client.get(format!("{}/maintenance", site.url)).send().await.is_ok()).await;
        site
    }

    pub fn set(&self, trouble: Option<Trouble>) {
        *self.trouble.lock().unwrap() = trouble;
        self.relay.link.send_replace(if trouble == Some(Trouble::Down) {
            Link::Cut
        } else {
            Link::Up
        });
    }
}

/// nginx or Varnish.
pub struct Proxy {
    pub url: String,
    process: Child,
    _folder: TempDir,
}

impl Proxy {
    pub fn start(program: &str, backend: SocketAddr) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (mut command, path) = (Command::new(program), folder.path().display().to_string());
        if program == "nginx" {
            let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|it| format!("{it}_temp_path {path};"));
            let location = format!("location / {{ proxy_pass http://{backend}; }}");
            let http = format!(
                "access_log off; {} server {{ listen {address}; {location} }}",
                temporary.concat()
            );
            let settings = format!(
                "daemon off; worker_shutdown_timeout 1s; pid {path}/pid; events {{}} http {{ {http} }}"
            );
            std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();
            command.args(["-p", &path, "-c", "nginx.conf", "-e", "stderr"]);
        } else {
            command.args(["-F", "-j", "none", "-n", &path, "-t", "0", "-p", "default_grace=0"]);
            command.args(["-a", &address.to_string(), "-b", &backend.to_string()]);
        }
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let process = process.expect("the proxy is not installed");
        Self { url: format!("http://{address}"), process, _folder: folder }
    }

    /// Has nginx start a new worker. A second later, the old one cuts the connections that it still has.
    pub fn reload(&self) {
        self.signal("HUP");
    }

    fn signal(&self, name: &str) {
        let _ = Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", self.process.id()))
            .status();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.signal("TERM");
        let _ = self.process.wait();
    }
}

/// A Redis that keeps what it has acknowledged through a kill.
pub fn durable_redis() -> (Redis, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let options = ["--appendonly", "yes", "--dir", folder.path().to_str().unwrap()];
    (Redis::start_with(&options).unwrap(), folder)
}

/// An empty database on the PostgreSQL of `pg_virtualenv`, which one test has at a time.
pub struct Database {
    pub address: SocketAddr,
    pub options: PgConnectOptions,
    _turn: tokio::sync::MutexGuard<'static, ()>,
}

pub async fn postgres(name: &'static str) -> Database {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let port: u16 = std::env::var("PGPORT").expect("run it under pg_virtualenv").parse().unwrap();
    let turn = TURN.lock().await;
    let server = sqlx::PgPool::connect_with(PgConnectOptions::new()).await.unwrap();
    let create = sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}"));
    sqlx::raw_sql(create).execute(&server).await.unwrap();
    let options = PgConnectOptions::new().database(name);
    Database { address: ([127, 0, 0, 1], port).into(), options, _turn: turn }
}

/// `action` is `stop` or `start`.
pub fn control_postgres(action: &str) {
    let version = std::env::var("PGVERSION").unwrap();
    assert!(
        Command::new("pg_ctlcluster")
            .args([&version, "regress", action])
            .status()
            .unwrap()
            .success()
    );
}
