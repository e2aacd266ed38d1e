//! A real server that runs the scripts of shared rates by the simulation's clock.
//!
//! Each command blocks the thread, so no simulated time passes meanwhile.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use redis::{Client, Cmd, Connection, RedisResult, Value, cmd};

use super::super::store::DIGEST;

pub(super) struct Scripts {
    process: Child,
    socket: PathBuf,
    connection: Mutex<Connection>,
}

impl Scripts {
    /// Starts the program in `FLEET_SERVER`, or else `redis-server`.
    pub(super) fn start() -> Self {
        // Tests seed the thread's own generator, which would give two of them the same name.
        let name = format!("circuit-{}-{:?}", std::process::id(), std::time::Instant::now());
        let socket = std::env::temp_dir().join(name.replace(|it: char| !it.is_alphanumeric(), ""));
        let program = std::env::var("FLEET_SERVER").unwrap_or("redis-server".to_owned());
        let mut command = Command::new(program);
        command.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&socket);
        let process = command.stdout(Stdio::null()).spawn().expect("needs redis-server");
        let client = Client::open(format!("unix://{}", socket.display())).unwrap();
        let connect = |_| {
            std::thread::sleep(Duration::from_millis(10));
            client.get_connection().ok()
        };
        let connection = (0..3_000).find_map(connect).expect("the server did not start");
        Self { process, socket, connection: Mutex::new(connection) }
    }

    /// The time goes to the script as two further arguments.
    pub(super) fn run(&self, words: &[&[u8]], millis: i64) -> RedisResult<Value> {
        let by_our_clock = |script: &[u8]| {
            let script = str::from_utf8(script).unwrap();
            script.replace("redis.call('TIME')", "{ARGV[#ARGV - 1], ARGV[#ARGV]}")
        };
        let time = (millis / 1_000, millis % 1_000 * 1_000);
        match words {
            [b"EVAL", script, .., text] if *script == DIGEST.as_bytes() => {
                self.query(cmd("SCRIPT").arg("LOAD").arg(by_our_clock(text)))
            }
            [b"EVAL", script, rest @ ..] => {
                self.query(cmd("EVAL").arg(by_our_clock(script)).arg(rest).arg(time))
            }
            _ => self.query(Cmd::new().arg(words).arg(time)),
        }
    }

    pub(super) fn query(&self, command: &Cmd) -> RedisResult<Value> {
        command.query(&mut *self.connection.lock().unwrap())
    }
}

impl Drop for Scripts {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait(), std::fs::remove_file(&self.socket));
    }
}
