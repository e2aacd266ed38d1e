//! A local Redis or Valkey, for examples, benchmarks and tests.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

const STARTING: Duration = Duration::from_secs(30);

/// A server on a free loopback port that keeps nothing on disk. Dropping it stops it.
#[derive(Debug)]
pub struct Redis {
    process: Child,
    address: SocketAddr,
}

impl Redis {
    /// Starts the program in `FLEET_SERVER`, or else `redis-server` or `valkey-server`, and blocks
    /// until it answers.
    pub fn start() -> io::Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut server = Self { process: spawn(address.port())?, address };
        let end = Instant::now() + STARTING;
        while !server.command("PING").is_ok_and(|answer| answer.starts_with("+PONG")) {
            if server.process.try_wait()?.is_some() || Instant::now() > end {
                return Err(io::Error::other(format!("the store did not start on {address}")));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    /// Its address as a `redis://` URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Sends one inline command, such as `INFO stats`, and returns the raw reply.
    pub fn command(&self, line: &str) -> io::Result<String> {
        let (mut socket, mut reply) = (TcpStream::connect(self.address)?, String::new());
        socket.set_read_timeout(Some(STARTING))?;
        socket.write_all(format!("{line}\r\n").as_bytes())?;
        socket.shutdown(Shutdown::Write)?;
        socket.read_to_string(&mut reply)?;
        Ok(reply)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn spawn(port: u16) -> io::Result<Child> {
    let options = ["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""];
    let start = |program: &str| Command::new(program).args(options).stdout(Stdio::null()).spawn();
    let started = match env::var("FLEET_SERVER") {
        Ok(program) => start(&program),
        Err(_) => start("redis-server").or_else(|_| start("valkey-server")),
    };
    started.map_err(|error| {
        let remedy = "try `apt install redis-server` or `brew install valkey`";
        io::Error::new(error.kind(), format!("cannot run Redis or Valkey ({error}): {remedy}"))
    })
}
