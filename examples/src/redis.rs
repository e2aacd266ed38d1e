//! A local Redis or Valkey, for examples, benchmarks and tests.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

const STARTING: Duration = Duration::from_secs(30);

/// A server on a free loopback port. Dropping it stops it.
#[derive(Debug)]
pub struct Redis {
    process: Child,
    address: SocketAddr,
    options: Vec<String>,
}

impl Redis {
    /// Starts the program in `FLEET_SERVER`, or else `redis-server` or `valkey-server`, and blocks
    /// until it answers. It keeps nothing on disk.
    pub fn start() -> io::Result<Self> {
        Self::start_with(&[])
    }

    /// The same, with further arguments for the server.
    pub fn start_with(options: &[&str]) -> io::Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let options: Vec<String> = options.iter().map(|it| it.to_string()).collect();
        let mut server = Self { process: spawn(address.port(), &options)?, address, options };
        server.await_an_answer().map(|()| server)
    }

    /// Kills the server if it is running, and starts another on the same port.
    pub fn restart(&mut self) -> io::Result<()> {
        let _ = (self.process.kill(), self.process.wait());
        self.process = spawn(self.address.port(), &self.options)?;
        self.await_an_answer()
    }

    /// Sends the server a signal, such as `KILL`, `STOP` or `CONT`.
    pub fn signal(&self, name: &str) -> io::Result<()> {
        let line = format!("kill -s {name} {}", self.process.id());
        let has_worked = Command::new("sh").args(["-c", &line]).status()?.success();
        has_worked.then_some(()).ok_or_else(|| io::Error::other(format!("`{line}` failed")))
    }

    fn await_an_answer(&mut self) -> io::Result<()> {
        let end = Instant::now() + STARTING;
        while !self.command("PING").is_ok_and(|answer| answer.starts_with("+PONG")) {
            if self.process.try_wait()?.is_some() || Instant::now() > end {
                return Err(io::Error::other(format!(
                    "the store did not start on {}",
                    self.address
                )));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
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

fn spawn(port: u16, more: &[String]) -> io::Result<Child> {
    let options = ["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""];
    let start = |program: &str| {
        Command::new(program).args(options).args(more).stdout(Stdio::null()).spawn()
    };
    let started = match env::var("FLEET_SERVER") {
        Ok(program) => start(&program),
        Err(_) => start("redis-server").or_else(|_| start("valkey-server")),
    };
    started.map_err(|error| {
        let remedy = "try `apt install redis-server` or `brew install valkey`";
        io::Error::new(error.kind(), format!("cannot run Redis or Valkey ({error}): {remedy}"))
    })
}
